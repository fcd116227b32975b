"""The encoder that a member starts from."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from spanscore.io.files import atomic, sha256
from spanscore.model import encoders
from spanscore.model.tokenizer import Tokenizer
from spanscore.recipe import without_path
from spanscore.store import hub
from spanscore.store.manifest import Base, Manifest, Member, Stage, carried_name


@dataclass
class Pretrained:
    weights: Path
    config: Path
    tokenizer: Tokenizer
    base: Base

    def __post_init__(self) -> None:
        self.tokenizer.memory = {}

    @classmethod
    def named(cls, encoder: str, revision: str = "") -> "Pretrained":
        folder = hub.locate(encoder, revision)
        encoders.read_config(folder / "config.json")
        hashes = hub.weight_hashes(folder)
        # Nobody else could fetch a local encoder, so the model folder carries it.
        local = Base(without_path(encoder), None, hashes, carried_name(hashes))
        base = local if hub.is_local(encoder) else Base(encoder, folder.name, hashes)
        return cls(folder, folder / "config.json", encoders.load_tokenizer(folder), base)

    @classmethod
    def under(cls, folder: Path, manifest: Manifest, part: Member | Stage) -> "Pretrained":
        """The encoder of a finished model's `part`: its base or, with no adapter, its own weights."""
        own = folder / part.name
        manifest.require_intact(folder, manifest.files_of(part))
        tokenizer = Tokenizer.from_file(own / "tokenizer.json")
        if part.base:
            return cls(hub.locate_base(folder, part.base), own / "config.json", tokenizer, replace(part.base))
        hashes = hub.weight_hashes(own)
        return cls(own, own / "config.json", tokenizer, Base(part.name, None, hashes, carried_name(hashes)))

    def carry_into(self, folder: Path) -> None:
        for name, digest in self.base.hashes.items() if self.base.folder else ():
            copy = folder / str(self.base.folder) / name
            if not copy.exists() or sha256(copy) != digest:
                with atomic(copy) as scratch:
                    shutil.copyfile(self.weights / name, scratch)
