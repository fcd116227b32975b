"""The models inside the packages."""

import re
import shutil
import tarfile
import zlib

import pytest

import pan24.recipe
import uspppm.recipe
from authorship.model import DetectorModel
from evaluator import evaluate
from spanscore.store.audit import file_checks, recipe_checks
from spanscore.store.folders import open_model
from spanscore.store.recipe_files import load_recipe
from spanscore.training.parents import fitted_to, handed_on
from uspppm.task import Patents

import tiny

PATENTS = tiny.EXAMPLES / "uspppm"


MODELS = [
    *((pan24.Model, name) for name in ("default", "fast", "sentences", "fiction")),
    (DetectorModel, "prose"),
    *((uspppm.Model, name) for name in ("default", "fast")),
]


def manifest_of(kind, name):
    return open_model(kind.shipped / name, kind.recipe_type.task)


@pytest.mark.parametrize(("kind", "name"), MODELS)
def test_the_model_is_listed_with_its_figures(run, kind, name):
    listed = run(kind.recipe_type.task, "models").stdout.split(f"{name}: ")[1].splitlines()[:4]
    assert re.fullmatch(r"  scores  .*(0\.\d{3}|\d%).*", listed[2])
    assert re.fullmatch(r"  speed   [\d,.]+ \w+ a second.*", listed[3])


@pytest.mark.parametrize(("kind", "name"), MODELS)
def test_the_model_is_whole(kind, name):
    folder, manifest = kind.shipped / name, manifest_of(kind, name)
    checks = [*file_checks(folder, manifest), *recipe_checks(folder, manifest, kind.recipe_type)]
    assert [check.status for check in checks] == ["equal", "equal"]


def test_the_models_fit_a_wheel_of_100_mb():
    files = [kind.shipped / name / path for kind, name in MODELS for path in manifest_of(kind, name).files]
    # The code takes under a megabyte.
    assert sum(len(zlib.compress(path.read_bytes())) for path in files) < 99e6


@pytest.mark.parametrize(("kind", "name"), MODELS)
def test_the_model_records_its_origin(kind, name):
    manifest = manifest_of(kind, name)
    assert all(member.key for member in manifest.members)
    assert all(part.seen_complete for part in manifest.parts)
    assert len(manifest.commit) == 40


@pytest.mark.parametrize(("kind", "name"), MODELS)
def test_the_model_is_from_its_recipe(kind, name):
    last_step = "graded" if (kind, name) == (uspppm.Model, "default") else name
    manifest, built_in = manifest_of(kind, name), load_recipe(kind.recipe_type, last_step)
    revisions = {keys.encoder_revision for _, keys in built_in.tables().values()} if manifest.members else set()
    assert {member.base.revision for member in manifest.members} == revisions
    if "parent" in manifest.data:
        # Fine-tuning writes each member's encoder into its table.
        built_in = fitted_to(kind(name), built_in)
    assert kind.recipe_type.from_dict(manifest.recipe, "stored") == built_in


def test_fine_tuning_the_patent_model_takes_the_epochs_of_its_whole_training():
    recipe = handed_on(uspppm.Model("default"), {}, {})
    assert [(keys.epochs, keys.int8_training) for _, keys in recipe.tables().values()] == [(6, False)] * 3


def test_fine_tuning_the_patent_model_takes_a_third_of_the_rate_of_its_whole_training():
    keys = Patents().for_little_data(uspppm.Model("default"), PATENTS / "train.csv")
    assert keys["learning_rate"] == pytest.approx(4e-4 / 3)


@pytest.mark.hub
def test_the_patent_model_needs_no_flag_and_knows_its_task(tmp_path):
    result = evaluate(uspppm.predict(PATENTS, tmp_path), PATENTS / "test-truth.csv")
    assert result["scores"]["pearson"] > 0.8


@pytest.mark.hub
def test_the_small_patent_model_knows_its_task(tmp_path):
    result = evaluate(uspppm.predict(PATENTS, tmp_path, "fast"), PATENTS / "test-truth.csv")
    assert result["scores"]["pearson"] > 0.75


@pytest.mark.hub
@pytest.mark.data
@pytest.mark.parametrize("flags", [{}, {"backend": "int8"}, {"model": "fast"}], ids=str)
def test_the_pan_model_needs_no_flag_and_knows_its_task(real_pan, tmp_path, flags):
    (tmp_path / "hard").mkdir()
    for path in real_pan.glob("*/hard/validation/problem-1?.txt"):
        shutil.copy(path, tmp_path / "hard")
    assert pan24.predict(tmp_path / "hard", tmp_path / "out", **flags) == 10
    result = evaluate(tmp_path / "out", real_pan, split="validation", level="hard", subset=True)
    # Guessing gives about 0.5.
    assert result["scores"]["hard"] > 0.65


@pytest.mark.hub
@pytest.mark.data
def test_the_sentence_model_knows_its_task(real_data, tmp_path):
    if not (real_data / "pan25.tar.xz").exists():
        pytest.skip("SPANSCORE_TEST_DATA has no pan25.tar.xz")
    with tarfile.open(real_data / "pan25.tar.xz") as archive:
        wanted = (member for member in archive if re.search(r"easy/validation/(truth-)?problem-[1-3]\d\.", member.name))
        archive.extractall(tmp_path / "in", wanted, filter="data")
    assert pan24.predict(tmp_path / "in", tmp_path / "out", "sentences") == 30
    # Always answering 0 gives about 0.44.
    assert evaluate(tmp_path / "out", tmp_path / "in")["scores"]["easy"] > 0.65


@pytest.mark.hub
def test_the_fiction_model_hears_a_change_of_story():
    garden = [
        "Old Mrs. Ashby walked slowly down the garden, cutting the last of her roses and laying them in the basket.",
        "The roses in the garden had been poor that year, and Mrs. Ashby cut only those which the rain had spared.",
        "When the basket was full of roses, Mrs. Ashby carried it up the garden path and set it beside the door.",
    ]
    storm = [
        "The captain roared at the crew to reef the topsail, for the gale had come round and the ship took water.",
        "Not a man of the crew could hear the captain above the gale, and the ship heeled until her rail was under.",
    ]
    model = pan24.load("fiction")
    (found,) = model.score(["\n".join(garden + storm)], level="easy")
    assert [probability > model.thresholds["easy"] for probability in found] == [False, False, True, False]
