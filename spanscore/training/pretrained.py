"""The encoder that a member starts from."""

import logging
import shutil
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from spanscore.errors import SpanscoreError
from spanscore.io.files import atomic, content_hash, sha256
from spanscore.model import encoders
from spanscore.model.tokenizer import Tokenizer
from spanscore.settings import without_path
from spanscore.store import hub
from spanscore.store.manifest import TOKENIZER, Base, Manifest, TrainedPart, carried_name

log = logging.getLogger(__name__)


def base_in(folder: Path, name: str) -> Base:
    """What a manifest records of the pretrained model in `folder`, which a recipe calls `name`."""
    hashes = hub.weight_hashes(folder)
    # Nobody else could fetch a local model, so the model folder carries it.
    local = Base(without_path(name), None, hashes, carried_name(hashes))
    return local if hub.is_local(name) else Base(name, folder.name, hashes)


def carry_into(folder: Path, weights: Path, base: Base) -> None:
    """Copy a local encoder's weights into the model `folder`, unless they are there."""
    for name, digest in base.hashes.items() if base.folder else ():
        copy = folder / str(base.folder) / name
        if not copy.exists() or sha256(copy) != digest:
            with atomic(copy) as scratch:
                shutil.copyfile(weights / name, scratch)


def without_own_tokenizer(staged: Path, weights: Path, base: Base) -> Base:
    """Delete a part's `staged` tokenizer if the hub has it beside the `weights`, and return the `base` that says so.

    A tokenizer can be a third of an adapter's size, and whoever has the encoder has it already.
    """
    if base.folder or not (weights / TOKENIZER).is_file():
        return replace(base, tokenizer=None)
    (staged / TOKENIZER).unlink()
    return replace(base, tokenizer=sha256(weights / TOKENIZER))


@dataclass
class Pretrained:
    """A pretrained encoder's files.

    Attributes:
        weights: The folder of its weights.
        config: Its `config.json`.
        settings: That file and its tokenizer's.
        base: What a manifest records of it.
    """

    weights: Path
    config: Path
    settings: list[Path]
    tokenizer: Tokenizer
    base: Base

    def __post_init__(self) -> None:
        self.tokenizer.memory = {}

    @classmethod
    def named(cls, encoder: str, revision: str = "") -> "Pretrained":
        """The encoder of a recipe: a local folder, or a name and perhaps a `revision` on the hub."""
        folder = hub.locate(encoder, revision)
        architectures = encoders.read_config(folder / "config.json").architectures or []
        if hub.is_local(encoder) and any("Classification" in name for name in architectures):
            log.warning(
                "%s is a classifier, whose head is not used in training. To use it as it is, give it to -m.", encoder
            )
        elif any("Classification" in name for name in architectures):
            log.info("%s is a classifier, whose head is not used in training.", encoder)
        tokenizer = encoders.load_tokenizer(folder)
        return cls(folder, folder / "config.json", hub.setting_files(folder), tokenizer, base_in(folder, encoder))

    @classmethod
    def under(cls, folder: Path, manifest: Manifest, part: TrainedPart) -> "Pretrained":
        """The encoder of a finished model's `part`: its base or, with no adapter, its own weights."""
        subfolder = folder / part.name
        manifest.require_intact(folder, manifest.files_of(part))
        config, tokenizer_file = subfolder / "config.json", hub.locate_tokenizer(folder, manifest, part)
        settings, tokenizer = [config, tokenizer_file], Tokenizer.from_file(tokenizer_file)
        if part.base:
            return cls(hub.locate_base(folder, part.base), config, settings, tokenizer, replace(part.base))
        hashes = hub.weight_hashes(subfolder)
        return cls(subfolder, config, settings, tokenizer, Base(part.name, None, hashes, carried_name(hashes)))

    @cached_property
    def identity(self) -> str:
        """A hash of its weights, config and tokenizer, whatever it is called and wherever it lies."""
        return content_hash([*self.base.hashes.values(), *map(sha256, self.settings)])

    def require_outside(self, output: Path) -> None:
        """Refuse to train into this encoder's own folder."""
        if output.resolve().is_relative_to(self.weights.resolve()):
            raise SpanscoreError(f"{output}: lies inside the encoder {self.weights}. Choose another output.")
