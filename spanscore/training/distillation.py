"""Knowledge distillation (Hinton et al., 2015): a finished model whose scores become labels."""

from pathlib import Path

from spanscore.inference.ensemble import open_model
from spanscore.inference.runtime import Runtime


class Teacher:
    def __init__(self, folder: Path, task: str, device: str) -> None:
        self.folder, self.manifest = folder, open_model(folder, task)
        self.runtime = Runtime(device, precision="auto", keep_loaded=True)

    @property
    def hashes(self) -> dict[str, str]:
        """What the student's manifest records of it."""
        return {"teacher": self.manifest.fingerprint()}
