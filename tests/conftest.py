import os
import tarfile
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

import evaluator.cli
import pan24.cli
import uspppm.cli

import tiny

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
COMMANDS = {"pan24": pan24.cli.main, "uspppm": uspppm.cli.main, "evaluate": evaluator.cli.main}


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("no CUDA GPU")
    # Threads only slow tiny encoders down, and workers that each take all the cores slow each other.
    share = max(1, os.cpu_count() // int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1")))
    torch.set_num_threads(share if item.get_closest_marker("hub") else 1)


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    cache = str(tmp_path_factory.getbasetemp() / "assets")
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", cache)
    monkeypatch.setenv("HF_ASSETS_CACHE", cache)


@pytest.fixture(autouse=True, scope="session")
def _as_if_committed():
    """Whoever runs the tests may be editing the training code, and stored runs would then rightly not resume."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("spanscore.training.code.uncommitted", lambda paths: [])
        yield


@pytest.fixture(scope="session")
def encoders(tmp_path_factory):
    return {family: tiny.build(family, tmp_path_factory.mktemp("encoder") / family) for family in tiny.FAMILIES}


@pytest.fixture(scope="session")
def pan_model(encoders, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pan") / "model"
    pan24.train("quick", tiny.PAN, folder, overrides=tiny.settings(encoders["bert"]), device="cpu")
    return folder


@pytest.fixture(scope="session")
def patent_model(encoders, tmp_path_factory):
    folder = tmp_path_factory.mktemp("patent") / "model"
    overrides = tiny.settings(encoders["bert"], folds=2)
    uspppm.train("quick", tiny.EXAMPLES / "uspppm", folder, overrides=overrides, device="cpu")
    return folder


@pytest.fixture
def run():
    """Run a command in this process. It must exit with `code`, and never with a traceback."""

    def invoke(command, *arguments, code=0, env=None):
        result = CliRunner().invoke(COMMANDS[command], list(map(str, arguments)), env=env, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return invoke


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("SPANSCORE_TEST_DATA"):
        pytest.skip("SPANSCORE_TEST_DATA does not name the real data; see docs/development.md")
    return Path(os.environ["SPANSCORE_TEST_DATA"])


@pytest.fixture(scope="session")
def real_pan(real_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    with tarfile.open(real_data / "pan24.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder
