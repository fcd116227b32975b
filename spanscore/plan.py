"""From a recipe to the flat list of members that it trains, and from an input's level to the members that score it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar

from spanscore.io.files import content_hash
from spanscore.recipe import R, Recipe, without_weight


class Group(NamedTuple):
    """One split of the data, on which each of the recipe's tables trains one member.

    Attributes:
        name: Goes into the members' names, and seeds their random draws.
        fold: The number of the fold that the members hold out, in a task that has folds.
        level: The only level that the members serve. None is every input.
    """

    name: str
    fold: int | None = None
    level: str | None = None


@dataclass(frozen=True)
class MemberSpec(Generic[R]):
    """One network of an ensemble, before it is trained.

    Attributes:
        name: For people and folders. It is never parsed.
        table: The name of its `[members.NAME]` table, or "" for the recipe's own member.
        group: As in `Group`, and so are `fold` and `level`.
        weight: Its share of the ensemble's weighted mean.
        replaces: For a specialist, the name of the member whose place it takes on its level.
        recipe: Its own settings, with no tables inside.
        starts_from: The key of the member, or the hash of the parent's weights, that its training starts from.
        key: A hash of everything that its weights depend on. `with_key` sets it, once the data and encoder are known.
    """

    name: str
    table: str
    group: str
    fold: int | None
    level: str | None
    weight: float
    replaces: str | None
    recipe: R
    starts_from: str | None = None
    key: str = ""

    def with_key(self, data: str, encoder: str, starts_from: str | None, loss: str = "") -> Self:
        """A copy with its key. Two members with the same key are the same training.

        Args:
            data: A hash of what it trains on and holds out, with any teacher.
            encoder: A hash of the pretrained encoder's weights, config and tokenizer.
            starts_from: As the attribute.
            loss: A hash of the user's own loss, if the recipe has one. It stands in for the file's name.
        """
        settings = sorted((self.recipe.training_keys() | ({"loss": loss} if loss else {})).items())
        return replace(
            self, starts_from=starts_from, key=content_hash([settings, self.group, data, encoder, starts_from])
        )


class StackerInputs(NamedTuple):
    """What a stacker depends on, besides the members and its recipe's mixing: its networks, and the held-out data."""

    networks_key: str
    held_out: str


class Plan(NamedTuple):
    """What a run is about to train, for finding the parts of it that another model already has.

    Attributes:
        recipe: The whole recipe.
        data: The hashes of the run's inputs.
        members: Each after the one that it starts from, with the hashes of its encoder's weights.
    """

    recipe: Recipe
    data: Mapping[str, str]
    members: Sequence[tuple[MemberSpec[Any], Mapping[str, str]]] = ()
    stacker: StackerInputs | None = None


def plan_members(recipe: R, groups: Sequence[Group], levels: Sequence[str] = ()) -> list[MemberSpec[R]]:
    """Every member that `recipe` trains, each after the one that it starts from.

    Args:
        recipe: A whole recipe, with any tables of members and specialists.
        groups: The folds or levels to train, or one group for all of the data.
        levels: The levels that the data has. Specialists for other levels are left out.
    """
    tables = recipe.tables()
    general = [
        MemberSpec(_name(table, group.name), table, group.name, group.fold, group.level, weight, None, settings.flat())
        for group in groups
        for table, (weight, settings) in tables.items()
    ]
    specialists = []
    for level in levels:
        for member in general:
            previous = member
            for stage, keys in enumerate(tables[member.table][1].specialist_tables(level), 1):
                name = _name(member.table, level if stage == 1 else f"{level}-{stage}")
                weight = keys.get("weight", member.weight)
                settings = member.recipe.changed(**without_weight(keys))
                previous = MemberSpec(name, member.table, level, member.fold, level, weight, previous.name, settings)
                specialists.append(previous)
    return general + specialists


def _name(table: str, group: str) -> str:
    return f"{table}-{group}" if table else group


class _Placed(Protocol):
    """A planned or a trained member."""

    @property
    def name(self) -> str: ...
    @property
    def fold(self) -> int | None: ...
    @property
    def level(self) -> str | None: ...
    @property
    def weight(self) -> float: ...
    @property
    def replaces(self) -> str | None: ...


M = TypeVar("M", bound=_Placed)


def serving(members: Sequence[M], level: str | None) -> list[M]:
    """The members of one model that score an input of `level`, which is None if it is not known.

    A specialist takes the place of the member that it started from. Members that were refitted on all of
    the data take the place of the folds.
    """
    able = [member for member in members if member.level in (None, level)]
    replaced = {member.replaces for member in able}
    able = [member for member in able if member.name not in replaced]
    return [member for member in able if member.fold is None] or able


def total_weight(members: Sequence[_Placed], level: str | None) -> float:
    """The sum of the weights of the members that serve `level`."""
    return sum(member.weight for member in serving(members, level))
