"""`uspppm kaggle`: its notebook, run offline, and its metadata, read by the `kaggle` package."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

import uspppm
from rehearsals.comparison import same_scores
from rehearsals.notebook import LAYOUTS, run_notebook
from spanscore.errors import SpanscoreError
from uspppm.kaggle_upload.submission import NOTEBOOK

import tiny
from helpers import read_rows, write_tree

TEST = tiny.EXAMPLES / "uspppm/test.csv"
# The real command line, with no credentials and no sockets, down to the requests that it would send.
UPLOAD = """
import json, shlex, socket, sys
from unittest import mock
socket.socket.connect = socket.getaddrinfo = None
import kaggle.cli
from requests import HTTPError

api, client = kaggle.cli.api, mock.MagicMock()
api.config_values["username"] = "owner"
api.authenticate, api.upload_files = mock.Mock(), mock.Mock()
api.dataset_status = mock.Mock(side_effect=HTTPError)
api.build_kaggle_client = lambda: client
services = client.__enter__.return_value
create, save = services.datasets.dataset_api_client.create_dataset, services.kernels.kernels_api_client.save_kernel
create.__name__ = "create"
for line in sys.argv[1:]:
    sys.argv = shlex.split(line)
    kaggle.cli.main()
sent = [call.call_args.args[0].to_dict() for call in (create, save)]
print(json.dumps([*sent, api.upload_files.call_args.args[6]]))
"""


@pytest.fixture(scope="module")
def upload(patent_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("kaggle") / "my upload"
    return folder, uspppm.kaggle(folder, "owner", patent_model)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_notebook_gives_our_scores(upload, patent_model, tmp_path, layout):
    nbformat.validate(nbformat.read(upload[0] / NOTEBOOK, as_version=4))
    submission = run_notebook(Path(sys.executable), upload[0], TEST, layout, tmp_path / "kaggle")
    ours = read_rows(uspppm.predict(TEST, tmp_path / "plain.csv", patent_model))
    theirs = read_rows(submission)
    assert [row["id"] for row in theirs] == [row["id"] for row in ours]
    assert [float(row["score"]) for row in theirs] == pytest.approx([float(row["score"]) for row in ours], abs=1e-4)


def test_the_kaggle_package_accepts_the_commands_and_the_metadata(upload, tmp_path):
    command = [sys.executable, "-c", UPLOAD, *upload[1]]
    done = subprocess.run(command, env={"HOME": str(tmp_path)}, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "does not resolve" not in done.stdout
    dataset, kernel, folders = json.loads(done.stdout.splitlines()[-1])
    assert (dataset["ownerSlug"], dataset["slug"], folders) == ("owner", "spanscore-uspppm", "zip")
    assert kernel["datasetDataSources"] == ["owner/spanscore-uspppm"]
    assert kernel["competitionDataSources"] == ["us-patent-phrase-to-phrase-matching"]
    assert (kernel["enableInternet"], kernel["isPrivate"], kernel["machineShape"]) == (False, True, "NvidiaTeslaT4")


@pytest.mark.parametrize("flags", [["--owner", "a/b"], ["--owner", "a", "--name", "Model"]])
def test_names_that_kaggle_refuses_are_refused_first(run, patent_model, tmp_path, flags):
    run("uspppm", "kaggle", "-o", tmp_path / "out", "-m", patent_model, *flags, code=2)
    assert not (tmp_path / "out").exists()


def test_the_rehearsal_notices_a_different_score(tmp_path):
    files = {
        "test.csv": "id,anchor,target,context\na,b,c,A01",
        "1.csv": "id,score\na,0.5",
        "2.csv": "id,score\na,0.5002",
    }
    write_tree(tmp_path, files)
    with pytest.raises(SpanscoreError, match="differs from a plain run"):
        same_scores(*(tmp_path / name for name in files))


def test_the_notebook_refuses_an_earlier_upload(upload, tmp_path, capfd):
    uspppm.kaggle(tmp_path / "second", "owner", tiny.ROOT / "tests/stored/format-1/uspppm")
    shutil.rmtree(tmp_path / "second/dataset")
    shutil.copytree(upload[0] / "dataset", tmp_path / "second/dataset")
    with pytest.raises(SpanscoreError, match="exited with code 1"):
        run_notebook(Path(sys.executable), tmp_path / "second", TEST, "flat", tmp_path / "kaggle")
    assert "Run `kaggle datasets version`" in capfd.readouterr().err
