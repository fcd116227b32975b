"""A user's own loss, folds and edits of our code: each takes effect, and none is credited to weights that lack it."""

import shutil
import subprocess

import pandas as pd
import pytest

import uspppm
from spanscore import SpanscoreError
from spanscore.hardware import provenance

import tiny
from helpers import count_steps, manifest, read_rows, weight_hashes, write_tree

PATENTS, ROWS = tiny.EXAMPLES / "uspppm", [("hinged lid", "cover", "B65"), ("water pump", "impeller", "F04")]
LOSSES = """
from torch.nn.functional import binary_cross_entropy_with_logits

def bce(logits, labels):
    return binary_cross_entropy_with_logits(logits, labels, reduction="none")

def squared(logits, labels):
    return (logits.sigmoid() - labels) ** 2

def averaged(logits, labels):
    return bce(logits, labels).mean()
"""


@pytest.fixture
def train(encoders, tmp_path):
    write_tree(tmp_path, {"losses.py": LOSSES})

    def run(name, keys=None, data=PATENTS, **flags):
        settings = tiny.settings(encoders["bert"], folds=2, batch_size=16, learning_rate=0.01) | (keys or {})
        uspppm.train("quick", data, tmp_path / name, overrides=settings, **{"folds": [0]} | flags)
        return tmp_path / name

    return run


def test_a_loss_replaces_the_cross_entropy_under_r_drop_and_awp(train, tmp_path):
    keys = {"rdrop_alpha": 1, "head_dropout": 0.1, "awp_rate": 0.01}
    ours = uspppm.score(ROWS, train("ours", keys))
    same, other = (train(name, keys | {"loss": f"{tmp_path}/losses.py:{name}"}) for name in ("bce", "squared"))
    assert uspppm.score(ROWS, same) == pytest.approx(ours, abs=1e-4)
    assert uspppm.score(ROWS, other) != pytest.approx(ours, abs=1e-3)


def test_the_model_keeps_a_copy_of_its_loss_which_only_a_trusting_audit_runs(train, encoders, tmp_path):
    model = train("model", {"loss": f"{tmp_path}/losses.py:squared"})
    (tmp_path / "losses.py").unlink()
    assert (model / "fold-0/losses.py").read_text() == LOSSES
    assert manifest(model)["recipe"]["loss"] == "losses.py:squared"
    for trusted, status in ((False, "not checked"), (True, "equal")):
        report = uspppm.audit(model, PATENTS, retrain=True, encoder=encoders["bert"], trust_code=trusted)
        assert report["checks"][-1]["status"] == status


def test_an_edited_loss_is_another_training(train, tmp_path):
    keys = {"loss": f"{tmp_path}/losses.py:squared"}
    first = train("first", keys)
    write_tree(tmp_path, {"losses.py": LOSSES.replace("** 2", "** 4")})
    assert weight_hashes(train("second", keys, reuse=[first])) != weight_hashes(first)
    with pytest.raises(SpanscoreError, match="its loss differ"):
        train("first", keys)


def test_a_recipe_file_names_its_loss_from_its_own_folder(encoders, tmp_path):
    write_tree(tmp_path, {"idea/losses.py": LOSSES, "idea/a.toml": 'extends = "quick"\nloss = "losses.py:squared"'})
    uspppm.train(
        tmp_path / "idea/a.toml", PATENTS, tmp_path / "model", overrides=tiny.settings(encoders["bert"]), folds=[0]
    )
    assert (tmp_path / "model/fold-0/losses.py").is_file()


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        ("losses.py:averaged", "a loss for each label"),
        ("losses.py:none", "no function `none`"),
        ("gone.py:bce", "no such file"),
        ("losses.py", "FILE.py:FUNCTION"),
    ],
)
def test_a_wrong_loss_fails_before_training(train, tmp_path, loss, message):
    with pytest.raises(SpanscoreError, match=message):
        train("model", {"loss": f"{tmp_path}/{loss}"})
    assert not (tmp_path / "model").exists()


def edit_the_code(monkeypatch, *, committed):
    monkeypatch.setattr("spanscore.training.code.TrainingCode.digest", "edited")
    monkeypatch.setattr("spanscore.training.code.uncommitted", lambda paths: [] if committed else ["objectives/bce.py"])


def test_uncommitted_edits_are_never_skipped(train, monkeypatch):
    finished, paused = train("finished"), train("paused", hours=0)
    edit_the_code(monkeypatch, committed=False)
    for model in (finished, paused):
        with pytest.raises(SpanscoreError, match=r"without the uncommitted changes to objectives/bce\.py"):
            train(model.name)
    steps = count_steps(monkeypatch)
    train("again", reuse=[finished])
    assert steps


def test_a_reused_member_keeps_the_code_that_trained_it_on_record(train, monkeypatch, caplog):
    first = train("first")
    edit_the_code(monkeypatch, committed=True)
    rows = uspppm.models([first, train("reused", reuse=[first]), train("fresh")])
    original, reused, fresh = (row["differences"]["code"] for row in rows)
    assert original == reused != fresh == "edited"
    assert "other training code" in caplog.text


def test_git_tells_which_files_are_new_or_edited(tmp_path, monkeypatch):
    write_tree(tmp_path, {"a/kept.py": "", "a/edited.py": "", "b/elsewhere.py": ""})
    for command in (["init"], ["add", "."], ["-c", "user.name=x", "-c", "user.email=x@example.org", "commit", "-m."]):
        subprocess.run(["git", *command], cwd=tmp_path, check=True, capture_output=True)
    write_tree(tmp_path, {"a/edited.py": "1", "a/new/new.py": "", "b/elsewhere.py": "1"})
    monkeypatch.setattr(provenance, "ROOT", tmp_path)
    assert provenance.uncommitted(["a"]) == ["a/edited.py", "a/new/new.py"]


@pytest.fixture
def with_folds():
    frame = pd.read_csv(PATENTS / "train.csv", dtype=str)
    return frame.assign(fold=pd.factorize(frame["anchor"])[0] % 3 + 9)


def test_a_column_gives_the_folds_in_the_order_of_its_values(train, with_folds, tmp_path):
    with_folds.to_csv(tmp_path / "folds.csv", index=False)
    model = train("model", data=tmp_path / "folds.csv", folds=None)
    assert {row["id"]: int(row["fold"]) + 9 for row in read_rows(model / "oof.csv")} == dict(
        zip(with_folds["id"], with_folds["fold"], strict=True)
    )
    assert uspppm.audit(model, tmp_path / "folds.csv")["passed"]


def test_an_anchor_in_two_folds_is_refused(train, with_folds):
    with_folds.loc[0, "fold"] = 10
    with pytest.raises(
        SpanscoreError, match=f"the anchor '{with_folds['anchor'][0]}' is in fold 10 on row 0 and in fold 9"
    ):
        train("model", data=with_folds)


def test_a_run_that_drew_its_own_folds_keeps_them(train, with_folds):
    train("model", hours=0)
    assert weight_hashes(train("model", data=with_folds)) == weight_hashes(train("whole"))


def test_a_run_resumes_from_its_manifest_with_no_recipe(train, encoders, tmp_path):
    train("model", hours=0)
    uspppm.train(None, PATENTS, tmp_path / "model", folds=[0], overrides={"encoder": encoders["bert"]})
    assert weight_hashes(tmp_path / "model") == weight_hashes(train("whole"))


def test_a_child_of_a_refitted_model_starts_from_the_refit(tmp_path):
    parent = tiny.ROOT / "tests/stored/format-2/uspppm-refit"
    uspppm.train(None, PATENTS, tmp_path, init=parent, overrides={"learning_rate": 1e-12})
    assert uspppm.score(ROWS, tmp_path) == pytest.approx(uspppm.score(ROWS, parent), abs=1e-5)


@pytest.mark.parametrize(
    "change", [{"keys": {"epochs": 2}}, {"data": PATENTS / "test-truth.csv"}], ids=["recipe", "data"]
)
def test_a_seed_does_not_join_the_seeds_of_another_experiment(train, change):
    folder = train("seeds", seeds=[0, 1])
    with pytest.raises(SpanscoreError, match="holds a run of another recipe or other data"):
        train("seeds", seeds=[3], **change)
    train("seeds", seeds=[3])
    assert sorted(path.name for path in folder.iterdir()) == ["seed-0", "seed-1", "seed-3"]


def with_an_adapter(folder):
    write_tree(folder, {"adapter_config.json": {}})


def with_added_tokens(folder):
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.add_tokens(["grommet", "ferrule"])
    tokenizer.save(str(folder / "tokenizer.json"))


def as_a_pointer(folder):
    write_tree(folder, {"model.safetensors": "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"})


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (with_an_adapter, "applied twice"),
        (with_added_tokens, "resize_token_embeddings"),
        (as_a_pointer, "Git LFS pointer"),
    ],
)
def test_an_encoder_that_would_give_a_broken_model_is_refused(train, encoders, tmp_path, spoil, message):
    spoil(encoder := shutil.copytree(encoders["bert"], tmp_path / "encoder"))
    with pytest.raises(SpanscoreError, match=message):
        train("model", {"encoder": encoder, "lora_rank": 2})
    assert not (tmp_path / "model/manifest.json").exists()
