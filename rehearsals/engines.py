"""Building and running an image with Docker or, where there is no engine, with buildah."""

import os
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from pan24.tira.submission import working_engine
from rehearsals.comparison import TORCH, Words, run
from spanscore.errors import SpanscoreError

# Nobody that the image knows, so there is no name and no home.
_USER = "54321:54321"
_CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
_CPU_INDEX = "https://download.pytorch.org/whl/cpu"


class Engine(Protocol):
    description: str

    def build(self, context: Path, target: str, model: str) -> None: ...

    def run(self, target: str, command: str, source: Path, output: Path) -> None:
        """Run as TIRA does: through `sh`, with no network and a read-only input."""


def _run_flags(source: Path, output: Path) -> Words:
    variables = ("--env", "inputDataset=/input", "--env", "outputDir=/output")
    return ["--user", _USER, "-v", f"{source}:/input:ro", "-v", f"{output}:/output", *variables]


class Docker:
    def __init__(self, program: str) -> None:
        self.program = program
        self.description = f"{program}, on the Dockerfile's own base image"

    def build(self, context: Path, target: str, model: str) -> None:
        flags = ["--target", target, "--build-arg", f"MODEL={model}", "-t", f"spanscore-{target}"]
        run([self.program, "build", *flags, context])

    def run(self, target: str, command: str, source: Path, output: Path) -> None:
        flags = ["--rm", "--network", "none", "--workdir", "/var", "--entrypoint", "sh", *_run_flags(source, output)]
        # The umask lets us delete what another user wrote.
        run([self.program, "run", *flags, f"spanscore-{target}", "-c", f"umask 0; {command}"])


class Buildah:
    """Needs root, but no daemon and no registry."""

    description = "buildah, on a Debian stand-in base with torch's CPU wheel"

    def __init__(self, work: Path) -> None:
        self.wheels = work / "wheels"
        self.buildah: Words = ["buildah", "--root", work / "store", "--runroot", work / "run", "--storage-driver=vfs"]
        self.environment: Mapping[str, str] = os.environ | {"BUILDAH_ISOLATION": "chroot"}
        torch = f"{TORCH}+cpu"
        download: Words = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "-d", self.wheels, torch]
        try:
            run(download)
        except SpanscoreError:
            run([*download, "--index-url", _CPU_INDEX])
        packages = "--include=python3,python3-venv,ca-certificates"
        run(["debootstrap", "--variant=minbase", packages, "bookworm", work / "rootfs"])
        container = self._call("from", "scratch")
        self._call("add", "--quiet", container, work / "rootfs", "/")
        self._call("commit", "--quiet", "--rm", "--format", "docker", container, "localhost/base")

    def _call(self, *words: str | Path, before: Words = ()) -> str:
        return run([*before, *self.buildah, *words], env=self.environment)

    def build(self, context: Path, target: str, model: str) -> None:
        (wheel,) = self.wheels.glob("torch-*.whl")
        arguments = {
            "BASE_IMAGE": "localhost/base",
            "TORCH": f"/wheels/{wheel.name}",
            "TORCH_INDEX": "",
            "MODEL": model,
        }
        flags = [f"--build-arg={name}={value}" for name, value in arguments.items()]
        flags += ["--pull-never", "--format=docker", "--network=host", f"--volume={self.wheels}:/wheels:ro"]
        # A build behind a proxy or a mirror needs the host's certificates and hub settings; the image does not.
        passed = {name: value for name, value in os.environ.items() if name.startswith("HF_HUB_")}
        if certificates := os.environ.get("PIP_CERT") or os.environ.get("SSL_CERT_FILE"):
            flags.append(f"--volume={certificates}:{_CERTIFICATES}:ro")
            passed |= dict.fromkeys(("PIP_CERT", "SSL_CERT_FILE"), _CERTIFICATES)
        flags += [flag for name, value in passed.items() for flag in (f"--env={name}={value}", f"--unsetenv={name}")]
        self._call("bud", *flags, "--target", target, "-t", f"localhost/{target}", context)

    def run(self, target: str, command: str, source: Path, output: Path) -> None:
        container = self._call("from", "--pull-never", f"localhost/{target}")
        flags = ["--workingdir", "/var", *_run_flags(source, output)]
        # In a chroot, buildah ignores --network none.
        self._call("run", *flags, container, "--", "sh", "-c", command, before=["unshare", "--net"])
        self._call("rm", container)
        self._call("rmi", f"localhost/{target}")


def choose(work: Path) -> Engine:
    if program := working_engine():
        return Docker(program)
    if shutil.which("buildah") and shutil.which("debootstrap") and os.geteuid() == 0:
        return Buildah(work)
    raise SpanscoreError("Start Docker or Podman, or install buildah and debootstrap and run this as root.")
