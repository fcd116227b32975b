"""How much work a prediction is, for its progress bar: its tokens, each weighted by its encoder's size."""

from collections.abc import Sequence

from evaluator.pan.scoring import Documents, Levels
from pan24.layouts import layout_of
from pan24.recipe import Recipe
from spanscore.store.manifest import Member
from spanscore.systems.ensemble import Ensemble, served_by


def work_of_members(model: Ensemble[Recipe], members: Sequence[Member], documents: Documents, levels: Levels) -> int:
    work = 0
    served = served_by(members, levels)
    for member in (member for member in members if member.name in served):
        tokenizer, cost = model.tokenizer_and_cost(member)
        layout = layout_of(tokenizer, model.recipe_of(member))
        work += cost * layout.tokens([documents[place] for place in served[member.name]])
    return work


def work_of_model(model: Ensemble[Recipe], documents: Documents, levels: Levels, *, stacker: bool) -> int:
    """At most: a cascade finds that it needs less."""
    work = 0
    for whole in model.manifest.models:
        work += work_of_members(model, whole.members, documents, levels)
        if stacker and whole.stacker:
            tokenizer, cost = model.tokenizer_and_cost(whole.stacker)
            texts = list({text for document in documents for text in document})
            work += cost * sum(len(ids) for ids, _ in tokenizer.alone(texts, model.recipe_of(whole).topic_length))
    return work
