"""The hub's busy, gated and half-finished states, against a server of our own."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from pan24.recipe import Recipe
from spanscore import SpanscoreError
from spanscore.store import hub
from spanscore.store.recipe_files import load_recipe

import tiny
from helpers import tree, write_tree

COMMIT = "a" * 40


@pytest.fixture
def snapshot(encoders, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    return shutil.copytree(encoders["bert"], tmp_path / "models--tiny--bert/snapshots" / COMMIT)


def test_a_download_by_commit_is_found_without_one(snapshot):
    assert hub.locate("tiny/bert") == hub.locate("tiny/bert", COMMIT) == snapshot
    with pytest.raises(SpanscoreError, match="is not cached"):
        hub.locate("tiny/bert", "b" * 40)


def test_a_download_that_broke_off_says_what_it_lacks(snapshot):
    (snapshot / "model.safetensors").rename(snapshot / "model-1-of-2.safetensors")
    write_tree(snapshot, {"model.safetensors.index.json": {"weight_map": {"a": "model-2-of-2.safetensors"}}})
    with pytest.raises(SpanscoreError, match=r"cached copy has no model-2-of-2\.safetensors"):
        hub.locate("tiny/bert")


def test_another_encoder_drops_the_pinned_revision():
    assert len(load_recipe(Recipe, "paper").encoder_revision) == 40
    assert load_recipe(Recipe, "paper", {"encoder": "other"}).encoder_revision == ""


def fetched(files, first_answer, cache):
    """Fetch from a hub that gives `first_answer` once and then serves `files`."""
    answers = [first_answer]

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers = answers.pop() if answers and "/resolve/" in self.path else (200, {})
            if "/tree/" in self.path:
                listed = [
                    {"type": "file", "path": n, "size": len(d), "oid": hashlib.sha1(d).hexdigest()}
                    for n, d in files.items()
                ]
                body = json.dumps(listed).encode()
            elif self.path.startswith("/api/"):
                body = json.dumps(
                    {"id": "tiny/bert", "sha": COMMIT, "siblings": [{"rfilename": n} for n in files]}
                ).encode()
            else:
                body = files[self.path.rpartition("/")[2]]
            self.send_response(status)
            known = {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha1(body).hexdigest(), "Content-Length": len(body)}
            for name, value in (known | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body * (self.command == "GET"))

        do_HEAD = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        settings = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HUB_CACHE": str(cache),
            "no_proxy": "*",
        }
        command = [sys.executable, "-c", "from spanscore.store import hub; print(hub.fetch('tiny/bert').name)"]
        done = subprocess.run(
            command, env=os.environ | settings | {"HF_HUB_OFFLINE": "0"}, cwd=tiny.ROOT, capture_output=True, text=True
        )
        server.shutdown()
    assert not answers
    return done


@pytest.mark.parametrize("status", [429, 503])
def test_a_busy_hub_is_asked_again(encoders, tmp_path, status):
    assert fetched(tree(encoders["bert"]), (status, {}), tmp_path).stdout == COMMIT + "\n"


def test_a_gated_encoder_asks_for_a_token(encoders, tmp_path):
    assert "set HF_TOKEN" in fetched(tree(encoders["bert"]), (401, {"X-Error-Code": "GatedRepo"}), tmp_path).stderr
