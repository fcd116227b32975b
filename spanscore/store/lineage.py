"""Which member of a parent model each member of a fine-tuned child starts from."""

from typing import Any

from spanscore.plan import MemberSpec, serving
from spanscore.store.manifest import Manifest, Member


def members_by_table(manifest: Manifest) -> dict[str, list[Member]]:
    """The parent's members under the names of their tables in a child's recipe.

    A blend's child is one ensemble: the heaviest model keeps its tables' names, and the others' get their number.
    """
    tables: dict[str, list[Member]] = {}
    models = sorted(enumerate(manifest.models, 1), key=lambda pair: -pair[1].weight_on(pair[1].members[0].level))
    for place, (number, model) in enumerate(models):
        for member in model.members:
            name = f"model{number}_{member.table}".rstrip("_") if place else member.table
            tables.setdefault(name, []).append(member)
    return tables


def members_of_table(manifest: Manifest, table: str) -> list[Member]:
    """The parent's members for a child's `table`: those of the same name, or else the heaviest table's."""
    tables = members_by_table(manifest)
    return tables.get(table) or max(tables.values(), key=lambda members: members[0].weight)


def starting_member(parent: Manifest, spec: MemberSpec[Any] | Member, child: Manifest | None) -> Member:
    """The member of `parent` that `spec` starts from: that of the same table and fold or level, or else the nearest.

    A refitted model does not predict with its folds, so a child does not start from them either. `child` is the
    manifest of the run that `spec` belongs to, if that has begun.
    """
    members = members_of_table(parent, spec.table)
    predicting = serving(members, spec.level) or members
    candidates = members if child and child.starts_from_folds else predicting
    same_fold = [member for member in candidates if member.fold is not None and member.fold == spec.fold]
    return (same_fold or predicting)[0]
