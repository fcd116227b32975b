import re

import pytest
from pydantic import ValidationError

import pan24.recipe
import uspppm.recipe
from authorship.passages.recipe import DetectorRecipe
from spanscore import seeding
from spanscore.errors import SpanscoreError
from spanscore.store.recipe_files import load_recipe
from uspppm.blending import PAPER_WEIGHTS

from tiny import ROOT

PAN, PATENT = pan24.recipe.Recipe, uspppm.recipe.Recipe


@pytest.mark.parametrize("kind", [PAN, PATENT])
def test_every_built_in_recipe_loads_and_every_key_is_documented(kind):
    manual = (ROOT / "docs/recipes.md").read_text(encoding="utf-8")
    names = [path.stem for path in kind.built_in.glob("*.toml")]
    assert {"quick", "best"} <= set(names)
    for name in names:
        recipe = load_recipe(kind, name)
        assert kind.from_dict(recipe.stored(), "stored") == recipe
    assert [name for name in names + list(kind.model_fields) if f"`{name}`" not in manual] == []


def test_the_pan_recipe_is_the_papers():
    r = load_recipe(PAN, "paper")
    assert (r.max_length, r.learning_rate, r.batch_size, r.epochs, r.head_dropout, r.rdrop_alpha) == (
        512,
        1e-5,
        32,
        7,
        0.5,
        5,
    )
    assert (r.encoder, r.per_level, r.keep, r.held_out) == ("FacebookAI/roberta-base", True, "best", "validation")


def test_the_patent_recipes_are_the_papers():
    recipes = {path.stem: load_recipe(PATENT, path) for path in PATENT.built_in.glob("paper-*.toml")}
    for r in recipes.values():
        assert (r.max_length, r.learning_rate, r.adam_epsilon, r.max_grad_norm) == (400, 1e-5, 1e-5, 1000)
        assert (r.awp_rate, r.awp_epsilon, r.folds, r.titles) == (1e-4, 1e-2, 4, "required")
    assert [recipes[f"paper-v{n}"].layout for n in (1, 2, 3)] == ["v1", "v2", "v3"]
    assert {r.encoder for r in recipes.values()} == set(PAPER_WEIGHTS)


def test_a_file_extends_another_and_overrides_win(tmp_path):
    (tmp_path / "a.toml").write_text('extends = "paper"\nepochs = 2\nseed = 3\n', encoding="utf-8-sig")
    (tmp_path / "b.toml").write_text('extends = "a.toml"\nlearning_rate = 1\n')
    r = load_recipe(PAN, tmp_path / "b.toml", {"seed": "4", "per_level": "False", "encoder": "123"})
    assert (r.rdrop_alpha, r.epochs, r.learning_rate, r.seed, r.per_level, r.encoder) == (5, 2, 1.0, 4, False, "123")
    with pytest.raises(ValidationError, match="frozen"):
        r.epochs = 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("learning_rat = 1", "unknown key 'learning_rat'. Did you mean 'learning_rate'?"),
        ("epochs = 0", "epochs must be a whole number, at least 1, not 0"),
        ("epochs = true", "epochs must be a whole number"),
        ('epochs = "3"', "epochs must be a whole number"),
        ("learning_rate = nan", "learning_rate must be a number, above 0"),
        ("head_dropout = 1", "at least 0 and below 1"),
        ('schedule = "cosin"', "one of constant, linear, cosine"),
        ("epochs = ", "not valid TOML"),
        ("epochs = 1", "'encoder' is missing"),
        ('extends = "mine.toml"', "leads back"),
        ('encoder = "x"\nrdrop_alpha = 1\nencoder_dropout = 0', "needs dropout"),
        ('encoder = "x"\n[specialists.Hard]', "named easy, medium, hard, not 'Hard'"),
        (
            'encoder = "x"\nper_level = false\n[specialists.hard]\nmax_repeats = 2\nunique_pairs = true',
            "In specialist 'hard', max_repeats",
        ),
        ('extends = "default"\n[members.own]\nmax_repeats = 2', "In member 'own', max_repeats"),
        ('encoder = "x"\nint8_training = true', "needs a lora_rank"),
        ('encoder = "x"\nkeep = "best"\nscore_epochs = "last"', 'needs score_epochs = "all"'),
    ],
)
def test_a_bad_recipe_names_the_file_and_the_cause(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(SpanscoreError, match=r"mine\.toml: .*" + re.escape(message)):
        load_recipe(PAN, tmp_path / "mine.toml")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--recipe", "quik"], "Did you mean 'quick'?"),
        (["--recipe", "quick", "--set", "epoch=2"], "Did you mean 'epochs'?"),
        (["--recipe", "quick", "--set", "epochs"], "key=value"),
        (["--recipe", "quick", "--fold", "4"], "folds 0 to 3"),
    ],
)
def test_bad_recipe_flags_are_usage_errors(run, tmp_path, flags, message):
    assert (
        message
        in run("uspppm", "train", "--data", ROOT / "examples/uspppm", "-o", tmp_path / "m", *flags, code=2).stderr
    )


def test_a_built_in_member_that_cannot_have_the_users_keys_is_an_error(tmp_path):
    (tmp_path / "mine.toml").write_text('extends = "default"\nlayout = "v1"\n')
    with pytest.raises(SpanscoreError, match=r"In member 'anchor', group_by.*--set members=none"):
        load_recipe(PATENT, tmp_path / "mine.toml")
    assert not load_recipe(PATENT, tmp_path / "mine.toml", {"members": "none"}).members
    assert list(load_recipe(PATENT, "default", {"extra_epochs": 1}).members) == ["roberta", "anchor"]


def test_seeds_are_sha256_of_their_purpose():
    # printf '[0, "a"]' | sha256sum
    assert seeding.derive(0, "a") == 0x4A2978D91C0194C6 >> 1


def test_every_key_of_a_detector_is_documented():
    manual = (ROOT / "docs/recipes.md").read_text(encoding="utf-8")
    assert [key for key in DetectorRecipe.model_fields if f"`{key}`" not in manual] == []
