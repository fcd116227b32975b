"""Folders that are old, damaged, incomplete or a stranger's."""

import json
import os
import shutil
import socket
import subprocess
import sys

import pytest
from huggingface_hub import constants

import pan24
import uspppm
from spanscore.errors import SpanscoreError
from spanscore.io.files import sha256

import tiny
from helpers import edit_manifest, manifest, tree, write_tree

ROWS = [("hinged lid", "cover", "B65"), ("hinged lid", "eyelid", "B65")]
STORED = tiny.ROOT / "tests/stored"


@pytest.fixture
def model(patent_model, tmp_path):
    return shutil.copytree(patent_model, tmp_path / "model")


def rehash(model, name):
    edit_manifest(model, lambda values: values["files"].update({name: sha256(model / name)}))


def test_the_first_stored_models_score_as_they_did_when_written():
    release = STORED / "format-1"
    expected = json.loads((release / "expected.json").read_text(encoding="utf-8"))
    assert uspppm.score(expected["rows"], release / "uspppm") == pytest.approx(expected["scores"], abs=1e-5)
    assert pan24.score([expected["text"]], release / "pan24")[0] == pytest.approx(expected["probabilities"], abs=1e-5)
    assert uspppm.audit(release / "uspppm")["passed"]
    blended = json.loads((release / "expected-companions.json").read_text(encoding="utf-8"))["scores"]
    assert uspppm.score(expected["rows"], release / "uspppm-companions") == pytest.approx(blended, abs=1e-5)
    stacked = json.loads((release / "expected-stacked.json").read_text(encoding="utf-8"))
    (found,) = pan24.score([stacked["text"]], release / "pan24-stacked", level="hard")
    assert found == pytest.approx(stacked["probabilities"], abs=1e-5)


def test_the_manifest_and_the_card_record_the_run(patent_model):
    values = manifest(patent_model)
    assert (values["format_version"], values["task"], values["seed"]) == (3, "uspppm", 0)
    assert set(values["data"]) == {"train", "titles", "folds", "encoder"}
    assert {"torch", "transformers", "tokenizers"} <= set(values["versions"])
    assert f"| CV | {values['scores']['cv']:.4f} |" in (patent_model / "README.md").read_text()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda m: shutil.rmtree(m), "no such folder"),
        (lambda m: (m / "manifest.json").unlink(), "has no manifest.json"),
        (lambda m: (m / "manifest.json").write_text('{"format_version": 1'), "not valid JSON"),
        (lambda m: (m / "manifest.json").write_text("[]"), "damaged"),
        (lambda m: (m / "fold-1/head.safetensors").unlink(), "fold-1/head.safetensors: missing"),
        (lambda m: (m / "fold-0/model.safetensors").write_bytes(b"half"), "differs from its recorded hash"),
        (lambda m: edit_manifest(m, lambda v: v.update(format_version=4)), "Upgrade spanscore"),
        (lambda m: edit_manifest(m, lambda v: v.pop("files")), "differs from its recorded hash"),
        (lambda m: edit_manifest(m, lambda v: v["members"][0].update(weight=-1)), "positive weight"),
        (lambda m: edit_manifest(m, lambda v: v["members"][0].update(name="../x")), "not a plain path"),
        (lambda m: edit_manifest(m, lambda v: v["files"].update({"/x": ""})), "not a plain path"),
        (lambda m: edit_manifest(m, lambda v: v["members"][0].update(probes=[{}])), "damaged"),
        (lambda m: edit_manifest(m, lambda v: v["members"][0]["probes"][0]["ids"].pop()), "is tokenized as"),
        (lambda m: edit_manifest(m, lambda v: v["members"][0]["probes"][1].update(score=0)), "not 0.0000"),
    ],
)
def test_damage_gets_a_message(run, model, tmp_path, damage, message):
    damage(model)
    result = run("uspppm", "predict", "-i", tiny.EXAMPLES / "uspppm", "-o", tmp_path / "out", "-m", model, code=1)
    assert message in result.stderr
    assert not (tmp_path / "out").exists()


def test_a_strangers_code_does_not_run(model, tmp_path):
    expected = uspppm.score(ROWS, model)
    config = json.loads((model / "fold-0/config.json").read_text())
    config["auto_map"] = {"AutoConfig": "mine.Config", "AutoModel": "mine.Model"}
    config["_attn_implementation_internal"] = config["attn_implementation"] = "mine"
    write_tree(model, {"fold-0/config.json": config, "fold-0/mine.py": f"open({str(tmp_path / 'ran')!r}, 'w')"})
    rehash(model, "fold-0/config.json")
    assert uspppm.score(ROWS, model) == expected
    write_tree(model, {"fold-0/config.json": config | {"model_type": "mine"}})
    rehash(model, "fold-0/config.json")
    with pytest.raises(SpanscoreError, match="without outside code"):
        uspppm.score(ROWS, model)
    assert not (tmp_path / "ran").exists()


@pytest.fixture
def snapshot(encoders, tmp_path, monkeypatch):
    """The folder of the encoder `tiny/bert`, in a cache of the hub."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    repository, revision = tmp_path / "cache/models--tiny--bert", "a" * 40
    write_tree(repository, {"refs/main": revision})
    return shutil.copytree(encoders["bert"], repository / "snapshots" / revision)


def adapter(output, encoder="tiny/bert", **options):
    settings = tiny.settings(encoder, lora_rank=2)
    uspppm.train("quick", tiny.EXAMPLES / "uspppm", output, folds=[0], overrides=settings, **options)
    return output


def test_an_adapter_reads_the_hubs_tokenizer_and_checks_it(snapshot, encoders, tmp_path):
    model = adapter(tmp_path / "model")
    assert not any(name.endswith("tokenizer.json") for name in tree(model))
    scores = uspppm.score(ROWS, model)
    bundled = uspppm.bundle(model, tmp_path / "bundled")
    assert uspppm.load(bundled).fingerprint() == uspppm.load(model).fingerprint()
    reused = adapter(tmp_path / "reused", encoders["bert"], reuse=[model])

    (snapshot / "tokenizer.json").write_text((encoders["bert"] / "tokenizer.json").read_text() + " ")
    with pytest.raises(SpanscoreError, match=r"tokenizer\.json: is not the tokenizer that the model was trained with"):
        uspppm.score(ROWS, model)
    assert uspppm.score(ROWS, bundled) == uspppm.score(ROWS, reused) == scores


def test_a_child_of_a_bundle_needs_no_hub(snapshot, tmp_path):
    bundled = uspppm.bundle(adapter(tmp_path / "model"), tmp_path / "bundled")
    shutil.rmtree(snapshot)
    uspppm.train(None, tiny.EXAMPLES / "uspppm", tmp_path / "child", folds=[0], init=bundled)
    assert uspppm.audit(tmp_path / "child")["passed"]


def test_an_adapter_names_its_base_and_checks_it(snapshot, encoders, tmp_path):
    model = adapter(tmp_path / "model")
    hashes = {"model.safetensors": sha256(snapshot / "model.safetensors")}
    assert manifest(model)["members"][0]["base"] == {
        "name": "tiny/bert",
        "revision": snapshot.name,
        "hashes": hashes,
        "folder": None,
        "tokenizer": sha256(snapshot / "tokenizer.json"),
    }
    assert not any(name.endswith("model.safetensors") for name in tree(model))
    scores = uspppm.score(ROWS, model)
    bundled = uspppm.bundle(model, tmp_path / "bundled")

    shutil.copyfile(encoders["electra"] / "model.safetensors", snapshot / "model.safetensors")
    with pytest.raises(SpanscoreError, match="not the weights of tiny/bert"):
        uspppm.score(ROWS, model)
    shutil.rmtree(snapshot.parents[1])
    with pytest.raises(SpanscoreError, match=r"is not cached and cannot be downloaded.*HF_HOME"):
        uspppm.score(ROWS, model)
    assert {check["name"]: check["status"] for check in uspppm.audit(model)["checks"]}[
        "fold-0: probes"
    ] == "not checked"
    assert uspppm.score(ROWS, bundled) == scores
    assert uspppm.audit(bundled)["passed"]


def test_a_hub_that_does_not_answer_is_not_retried(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        settings = {"HF_ENDPOINT": endpoint, "HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "0", "no_proxy": "*"}
        command = [sys.executable, "-c", "from spanscore.store import hub; hub.fetch('tiny/bert', 'a' * 40)"]
        done = subprocess.run(command, env=os.environ | settings, cwd=tiny.ROOT, capture_output=True, text=True)
    assert "is not cached and cannot be downloaded" in done.stderr
    assert "Retrying" not in done.stderr


def test_a_stored_blend_of_a_stacked_and_a_window_model_scores_as_it_did():
    expected = json.loads((STORED / "format-1/expected-blend.json").read_text(encoding="utf-8"))
    for name in ("pan24-windows", "pan24-blend"):
        assert pan24.score([expected["text"]], STORED / "format-1" / name, level="hard")[0] == pytest.approx(
            expected[name], abs=1e-5
        )
        assert pan24.audit(STORED / "format-1" / name)["passed"]
    found = pan24.load(STORED / "format-1/pan24-windows").detect(expected["text"])
    assert [segment["author"] for segment in found["segments"]] == expected["authors"]
