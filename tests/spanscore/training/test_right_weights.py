"""A folder never passes off half-trained weights, or those of another run, as its own."""

import json
import shutil

import numpy as np
import pytest
from safetensors.torch import load_file, save_file

import pan24
import uspppm
from spanscore import SpanscoreError

import tiny
from helpers import manifest, tree, weight_hashes

PATENTS = tiny.EXAMPLES / "uspppm"
ROWS = [("hinged lid", "cover", "B65"), ("water pump", "impeller", "F04")]


@pytest.fixture
def train(encoders):
    def run(folder, keys=None, data=PATENTS, **flags):
        own = tiny.settings(encoders["bert"], folds=2, batch_size=16, lora_rank=2, learning_rate=0.01)
        return uspppm.train("quick", data, folder, overrides=own | (keys or {}), **flags)

    return run


@pytest.mark.parametrize("flags", [{"members": ["fold-0"]}, {"hours": 0}], ids=str)
def test_an_unfinished_model_is_used_for_nothing(train, patent_model, tmp_path, flags):
    model, keys = tmp_path / "model", {"batch_size": 1000}
    train(model, keys, **flags)
    assert [member["name"] for member in manifest(model)["members"]] == ["fold-0"]
    for use in (
        lambda: uspppm.score(ROWS, model),
        lambda: uspppm.bundle(model, tmp_path / "out"),
        lambda: uspppm.kaggle(tmp_path / "out", "owner", model),
        lambda: uspppm.blend([model, patent_model], tmp_path / "out", weights=[1, 1]),
        lambda: train(tmp_path / "out", init=model),
        lambda: train(tmp_path / "out", teacher=model),
    ):
        with pytest.raises(SpanscoreError, match="training has not finished; it lacks fold-1"):
            use()
    assert not uspppm.audit(model)["passed"]
    assert "cannot predict" in (model / "README.md").read_text()
    train(tmp_path / "part", keys, folds=[0], reuse=[model])
    assert uspppm.audit(tmp_path / "part")["passed"]
    train(model, keys)
    assert uspppm.audit(model)["passed"]


def test_a_pan_model_is_unfinished_until_it_is_calibrated(encoders, tmp_path, monkeypatch):
    keys = tiny.settings(encoders["bert"], per_level=False, calibrate=True, held_out_share=0.4)

    def interrupt(stage):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("pan24.documents.CalibrationStage.run", interrupt)
        with pytest.raises(KeyboardInterrupt):
            pan24.train("quick", tiny.PAN, tmp_path, overrides=keys)
    with pytest.raises(SpanscoreError, match="it lacks calibration"):
        pan24.load(tmp_path)
    pan24.train("quick", tiny.PAN, tmp_path, overrides=keys)
    assert pan24.load(tmp_path).manifest.calibration


def test_a_checkpoint_of_other_data_is_not_resumed(train, tmp_path):
    (tmp_path / "less.csv").write_text((PATENTS / "train.csv").read_text().rsplit("\n", 2)[0])
    train(tmp_path / "model", hours=0)
    (tmp_path / "model/manifest.json").unlink()
    for name in ("model", "fresh"):
        train(tmp_path / name, data=tmp_path / "less.csv")
    assert weight_hashes(tmp_path / "model") == weight_hashes(tmp_path / "fresh")


def other_weights(folder):
    tensors = load_file(folder / "model.safetensors")
    save_file({name: 1.1 * tensor for name, tensor in tensors.items()}, folder / "model.safetensors", {"format": "pt"})


def other_tokenizer(folder):
    path = folder / "tokenizer.json"
    path.write_text(path.read_text().replace('"lowercase":true', '"lowercase":false'))


def other_config(folder):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"hidden_act": "relu"}))


@pytest.mark.parametrize("change", [other_weights, other_tokenizer, other_config])
def test_an_encoder_is_known_by_its_files_and_not_by_its_name(train, encoders, tmp_path, caplog, change):
    caplog.set_level("INFO")
    train(tmp_path / "first", folds=[0])
    renamed, changed = (shutil.copytree(encoders["bert"], tmp_path / name) for name in ("copy", "elsewhere/bert"))
    change(changed)
    train(tmp_path / "other", {"encoder": changed}, folds=[0], reuse=[tmp_path / "first"])
    assert "taken from" not in caplog.text
    train(tmp_path / "same", {"encoder": renamed}, folds=[0], reuse=[tmp_path / "first"])
    assert "taken from" in caplog.text
    with pytest.raises(SpanscoreError, match="holds a run of another recipe or other data"):
        train(tmp_path / "first", {"encoder": changed}, folds=[0])


def test_fine_tuning_a_blend_keeps_all_of_its_members_and_their_shares(train, encoders, tmp_path):
    train(tmp_path / "a", {"members": {"b": {"seed": 1, "weight": 2}}}, folds=[0])
    train(tmp_path / "c", {"encoder": encoders["roberta"], "lora_rank": 0}, folds=[0])
    uspppm.blend([tmp_path / "a", tmp_path / "c"], tmp_path / "blend", weights=[1, 3])
    uspppm.train(None, PATENTS, tmp_path / "child", init=tmp_path / "blend", overrides={"learning_rate": 1e-12})
    assert len(manifest(tmp_path / "child")["members"]) == 3
    assert uspppm.score(ROWS, tmp_path / "child") == pytest.approx(uspppm.score(ROWS, tmp_path / "blend"), abs=1e-5)
    assert uspppm.audit(tmp_path / "child", PATENTS)["passed"]


def test_nothing_is_written_into_any_model_or_encoder(train, encoders, patent_model, pan_model, tmp_path):
    model = shutil.copytree(patent_model, tmp_path / "model")
    (tmp_path / "link").symlink_to(model)
    before = tree(model)
    for write in (
        lambda: train(model / "sub", init=model),
        lambda: train(tmp_path / "link/sub"),
        lambda: train(model, seeds=[0]),
        lambda: train(encoders["bert"] / "sub"),
        lambda: uspppm.predict(PATENTS, model / "oof.csv", patent_model, force=True),
        lambda: uspppm.bundle(patent_model, model / "copy"),
        lambda: uspppm.blend([patent_model] * 2, model / "blend", weights=[1, 1]),
        lambda: pan24.baseline(tiny.PAN, model, 0, split="train"),
        lambda: pan24.predict(tiny.PAN, model / "out", pan_model, split="train"),
    ):
        with pytest.raises(SpanscoreError, match="lies inside the"):
            write()
    assert tree(model) == before


def test_a_damaged_int8_cache_is_made_again(patent_model, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path))
    expected = uspppm.score(ROWS, patent_model, backend="int8")
    for path in tmp_path.rglob("*.safetensors"):
        data = bytearray(path.read_bytes())
        data[-200:-100] = np.random.default_rng(0).bytes(100)
        path.write_bytes(data)
    assert uspppm.score(ROWS, patent_model, backend="int8") == expected
