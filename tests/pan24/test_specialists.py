"""Members that are trained further for one level, and a stacker over members of two layouts."""

import random
import shutil

import numpy as np
import pytest

import pan24
from evaluator.pan.corpus import Document
from evaluator.pan.splits import split_documents
from pan24.jobs import plan_jobs
from pan24.model import Model
from pan24.recipe import Recipe
from spanscore import SpanscoreError
from spanscore.plan import Group, plan_members
from spanscore.store.recipe_files import load_recipe

import tiny
from helpers import manifest, weight_hashes, write_tree

LEVELS = {"easy": 2, "medium": 6, "hard": 12}
HARD = {"hard": {"learning_rate": 0.02}}


def document(generator, level):
    """The levels differ in their paragraphs' length."""
    return [" ".join(generator.choices(tiny.WORDS, k=LEVELS[level])) for _ in range(4)]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    generator, files = random.Random(0), {}
    for level in LEVELS:
        for number in range(20):
            files[f"{level}/train/problem-{number}.txt"] = "\n".join(document(generator, level))
            files[f"{level}/train/truth-problem-{number}.json"] = {"changes": generator.choices([0, 1], k=3)}
    return write_tree(tmp_path_factory.mktemp("levels"), files)


@pytest.fixture(scope="module")
def train(data, encoders):
    def run(folder, keys=None, source=data, **flags):
        own = {"per_level": False, "lora_rank": 2, "keep": "last", "held_out_share": 0.2, "specialists": HARD}
        pan24.train("quick", source, folder, overrides=tiny.settings(encoders["bert"], **own | (keys or {})), **flags)
        return folder

    return run


@pytest.fixture(scope="module")
def trained(train, tmp_path_factory):
    return train(tmp_path_factory.mktemp("specialist") / "model")


@pytest.fixture(scope="module")
def stacked(train, encoders, tmp_path_factory):
    keys = {"topic_encoder": str(encoders["bert"]), "stacker_networks": 1, "stacker_batch": 8, "calibrate": True}
    keys["members"] = {
        "alone": {"layout": "paragraphs", "pooling": "contrast", "truncation": "starts", "specialists": {}}
    }
    return train(tmp_path_factory.mktemp("stacked") / "model", keys)


def alone(folder, name, documents):
    """What one member says, whatever its level."""
    model = Model(folder)
    member = model.manifest.member(name)
    return model.member_scores([member], documents, [member.level] * len(documents))


def test_a_specialist_answers_for_its_level_alone(trained):
    lines = document(random.Random(1), "hard")
    general, special = (alone(trained, name, [lines]) for name in ("all", "hard"))
    assert np.abs(general - special).min() > 1e-3
    for level, expected in (("hard", special), ("easy", general), (None, general)):
        assert pan24.score(["\n".join(lines)], trained, level=level)[0] == pytest.approx(expected, abs=1e-5)


def test_a_blend_is_the_mean_of_whole_models_whatever_their_specialists_weigh(train, trained, tmp_path):
    keys = {"specialists": {"hard": HARD["hard"] | {"weight": 3}}, "members": {"b": {"seed": 1, "specialists": {}}}}
    weighted, texts = train(tmp_path / "model", keys), ["\n".join(document(random.Random(1), "hard"))]
    pan24.blend([weighted, weighted], tmp_path / "twice")
    pan24.blend([weighted, trained], tmp_path / "both", weights=[1, 4])
    pan24.blend([tmp_path / "both", weighted], tmp_path / "nested")
    for level in ("hard", "easy", None):
        first, second = (np.array(pan24.score(texts, model, level=level)[0]) for model in (weighted, trained))
        assert np.abs(first - second).max() > 1e-3
        for name, share in (("twice", 1), ("both", 0.2), ("nested", 0.6)):
            expected = share * first + (1 - share) * second
            assert pan24.score(texts, tmp_path / name, level=level)[0] == pytest.approx(expected, abs=1e-5)


def test_a_chain_of_specialists_goes_on_from_each_and_only_the_last_answers(train, trained, tmp_path):
    lines = [document(random.Random(1), "hard")]
    stages = [HARD["hard"], {"learning_rate": 1e-12}, {"learning_rate": 0.02}]
    folder = train(tmp_path / "model", {"specialists": {"hard": stages}}, reuse=[trained])
    first, second, third = (alone(folder, name, lines) for name in ("hard", "hard-2", "hard-3"))
    assert first == pytest.approx(alone(trained, "hard", lines))
    assert second == pytest.approx(first, abs=1e-5)
    assert np.abs(third - first).min() > 1e-4
    assert pan24.score(["\n".join(lines[0])], folder, level="hard")[0] == pytest.approx(third, abs=1e-5)
    assert pan24.audit(folder)["passed"]


def test_its_weight_holds_on_its_level_alone_and_needs_no_new_training(train, trained, tmp_path):
    keys = {"specialists": {"hard": HARD["hard"] | {"weight": 3}}, "members": {"b": {"seed": 1, "specialists": {}}}}
    folder, lines = train(tmp_path / "model", keys, reuse=[trained]), document(random.Random(1), "hard")
    general, special, other = (alone(folder, name, [lines]) for name in ("all", "hard", "b-all"))
    for level, expected in (("hard", (3 * special + other) / 4), ("easy", (general + other) / 2)):
        assert pan24.score(["\n".join(lines)], folder, level=level)[0] == pytest.approx(expected, abs=1e-5)
    assert special == pytest.approx(alone(trained, "hard", [lines]))
    assert pan24.audit(folder)["passed"]
    with pytest.raises(SpanscoreError, match="specialist 'hard': weight"):
        load_recipe(Recipe, "quick", {"specialists": {"hard": {"weight": 0}}})


def test_it_starts_from_its_member_and_reads_its_level(train, tmp_path):
    folder = train(tmp_path / "model", {"specialists": {"hard": {"learning_rate": 1e-12, "hard_share": 0.5}}})
    lines = [document(random.Random(1), "hard")]
    assert alone(folder, "hard", lines) == pytest.approx(alone(folder, "all", lines), abs=1e-5)
    # Of 20 documents with 3 pairs each, 4 are held out, and 8 read in batches of 16.
    (record,) = (member for member in manifest(folder)["members"] if member["name"] == "hard")
    assert (record["scores"]["pairs"], record["training"]["steps"]) == (12, 2)


def test_it_is_reused_only_over_the_same_start(train, trained, tmp_path, caplog):
    caplog.set_level("INFO")
    assert weight_hashes(train(tmp_path / "same", reuse=[trained])) == weight_hashes(trained)
    assert "hard: taken from" in caplog.text
    caplog.clear()
    train(tmp_path / "other", {"learning_rate": 0.003}, reuse=[trained])
    assert "taken from" not in caplog.text


def test_it_needs_its_member_and_its_level(train, data, tmp_path):
    with pytest.raises(SpanscoreError, match="hard starts from all, which is not trained"):
        train(tmp_path / "early", members=["hard"])
    flat = shutil.copytree(data / "easy/train", tmp_path / "documents")
    assert [member["name"] for member in manifest(train(tmp_path / "flat", source=flat))["members"]] == ["all"]


def test_later_keys_hold_for_it_and_its_network_is_its_members(tmp_path):
    (tmp_path / "a.toml").write_text(
        'encoder = "x"\nper_level = false\n[members.b.specialists.hard]\nepochs = 3\nwarmup = 0.5\n'
    )
    special = plan_members(load_recipe(Recipe, tmp_path / "a.toml", {"epochs": 2}), [Group("all")], ["hard"])[-1]
    assert (special.name, special.recipe.epochs, special.recipe.warmup) == ("b-hard", 2, 0.5)
    assert not load_recipe(Recipe, tmp_path / "a.toml", {"specialists": "none"}).tables()["b"][1].specialists
    with pytest.raises(SpanscoreError, match="specialist 'hard': lora_rank must be as in the member"):
        load_recipe(Recipe, "quick", {"specialists": {"hard": {"lora_rank": 4}}})


@pytest.mark.parametrize(
    ("keys", "names"),
    [
        ({}, {"all", "pairs-all", "pairs-easy", "pairs-medium", "pairs-hard"}),
        ({"easy_share": 0}, {"all", "pairs-all", "pairs-medium", "pairs-hard"}),
        ({"members": "none", "specialists": "none"}, {"all"}),
    ],
)
def test_the_default_recipe_trains_what_the_users_keys_allow(keys, names):
    documents = [Document(level, str(n), ["a", "b"], [1]) for level in LEVELS for n in range(20)]
    recipe = load_recipe(Recipe, "default", keys)
    assert {job.name for job in plan_jobs(split_documents(documents, [], recipe, "data"), recipe)} == names


def test_a_built_in_specialist_or_member_that_cannot_have_the_users_keys_is_an_error():
    with pytest.raises(SpanscoreError, match=r"In member 'pairs', .*members=none"):
        load_recipe(Recipe, "default", {"encoder_dropout": 0})
    assert not load_recipe(Recipe, "default", {"encoder_dropout": 0, "members": "none"}).members
    whole = {"lora_rank": 0, "adapter_precision": "fp32", "members": "none"}
    assert not load_recipe(Recipe, "default", whole).lora_rank
    with pytest.raises(SpanscoreError, match=r"In specialist 'hard', cut_share.*specialists=none"):
        load_recipe(Recipe, "quick", {"per_level": False, "specialists": {"hard": {"cut_share": 0.5}}})


def test_neighbours_get_the_mean_and_further_pairs_the_bi_encoders_score(stacked):
    a, b, c, _ = document(random.Random(1), "hard")
    model = Model(stacked)
    table = model.stacker_of(model.manifest.models[0]).pair_table(
        model.manifest.members, [[a, b, c]] * 2, ["hard", "easy"]
    )
    apart = alone(stacked, "alone-all", [[a, b], [b, c], [a, c]])
    for rows, name in zip(np.split(table, 2), ("hard", "all"), strict=True):
        expected = np.full(rows.shape, 0.5)
        expected[:, 0] = (alone(stacked, name, [[a, b, c]]) + apart[:2]) / 2
        expected[1, 1] = apart[2]
        assert rows == pytest.approx(expected, abs=1e-5)


def test_with_no_level_the_stackers_estimate_picks_the_specialist(stacked, monkeypatch):
    asked, original = [], Model.member_scores

    def noted(self, members, documents, levels):
        asked.append(list(levels))
        return original(self, members, documents, levels)

    monkeypatch.setattr(Model, "member_scores", noted)
    pan24.score(["\n".join(document(random.Random(1), level)) for level in ("hard", "easy")], stacked)
    assert asked[-1] == ["hard", "easy"]


def test_it_passes_the_audit_and_can_be_fine_tuned(stacked, data, encoders, tmp_path):
    assert pan24.audit(stacked, data, retrain=True, encoder=encoders["bert"])["passed"]
    pan24.train(None, data, tmp_path / "tuned", init=stacked, overrides={"learning_rate": 1e-12})
    lines = [document(random.Random(1), "hard")]
    for name in ("all", "hard"):
        assert alone(tmp_path / "tuned", name, lines) == pytest.approx(alone(stacked, name, lines), abs=1e-5)
