"""Adding a stacker to a model folder whose encoder is trained."""

import logging
import os
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from evaluator.pan.corpus import Document, corpus_hash
from pan24.recipe import TASK, Recipe
from pan24.stacker.features import describe, inverse_document_frequencies
from pan24.stacker.fitting import fit_mixing, fit_networks
from pan24.stacker.model import Stacker
from pan24.stacker.prediction import encoder_scores
from pan24.stacker.storage import load_stacker, save_stacker
from pan24.stacker.topics import Topics
from spanscore.hardware import provenance
from spanscore.inference.runtime import Runtime
from spanscore.io.files import content_hash
from spanscore.store.manifest import Manifest, Stage
from spanscore.store.tensors import read_tensors, write_tensors
from spanscore.training.runs import Pretrained, describe_base, describe_hardware
from spanscore.training.workspace import Workspace

log = logging.getLogger(__name__)

NAME = "stacker"


class StackerRun:
    def __init__(self, recipe: Recipe, device: str) -> None:
        self.recipe = recipe
        self.runtime = Runtime(device)
        self.source = source = Pretrained(recipe.topic_encoder)
        self.encoder_hash = content_hash(source.hashes.values())
        # It waits on the CPU while the encoder trains.
        self.topics = Topics(
            source.folder, source.folder / "config.json", source.tokenizer, recipe, torch.device("cpu")
        )

    def prepare(self, folder: Path, training: Sequence[Document]) -> None:
        """Fit the networks, which need no member, so that this can run beside the encoder's training."""
        workspace = Workspace(folder, TASK)
        with workspace.member_lock(NAME):
            self.topics.model.to(self.runtime.device)
            self.networks(training, workspace.work(NAME))

    def add_to(
        self,
        folder: Path,
        training: Sequence[Document],
        held_out: Sequence[Document],
        summarise: Callable[[Path, Manifest], None],
        start_from: Path | None = None,
    ) -> None:
        if int(os.environ.get("RANK", "0")):
            return
        workspace = Workspace(folder, TASK)
        with workspace.member_lock(NAME):
            if workspace.has(NAME):
                log.info("%s: already trained.", NAME)
                return
            self.topics.model.to(self.runtime.device)
            work = workspace.work(NAME)
            if start_from and (earlier := Manifest.read(start_from, TASK)).stage:
                # The networks do not depend on the encoder, so only the mixing is fitted again.
                stacker = load_stacker(start_from, earlier, earlier.stage, torch.device("cpu"))[0]
                seconds = earlier.stage.training["seconds"]
            else:
                stacker, seconds = self.networks(training, work)
            topics = self.topics.saved([text for document in held_out for text in document.paragraphs], work)
            started = time.monotonic()
            scores = mix(stacker, topics, held_out, folder, self.runtime)
            staged = workspace.stage(NAME)
            save_stacker(stacker, self.topics, staged)
            record = {
                "seconds": round(seconds + self.topics.seconds + time.monotonic() - started),
                "hardware": describe_hardware(self.runtime.device, 1),
                "commit": provenance.commit(),
                "versions": provenance.versions(),
            }
            base = describe_base(self.recipe.topic_encoder, self.source.folder, self.source.hashes, folder)
            workspace.add(Stage(NAME, base, scores, record), staged, summarise)

    def networks(self, documents: Sequence[Document], work: Path) -> tuple[Stacker, float]:
        """A stacker with its networks fitted, and the seconds that took. `work` keeps it for a resumed run."""
        texts = [text for document in documents for text in document.paragraphs]
        topics = self.topics.saved(texts, work)
        stacker = Stacker(self.topics.size, sorted({d.level for d in documents}, key=str), self.recipe)
        path = work / f"networks-{content_hash([self.recipe.stored(), corpus_hash(documents)])[:16]}.safetensors"
        if not path.exists():
            started = time.monotonic()
            stacker.idf = inverse_document_frequencies(texts)
            features = describe([document.paragraphs for document in documents], topics, stacker.idf)
            fit_networks(stacker, features, documents, self.recipe)
            write_tensors(path, stacker.state_dict(), str(time.monotonic() - started))
        weights, seconds = read_tensors(path)
        stacker.load_state_dict(weights)
        return stacker, float(seconds)


def mix(
    stacker: Stacker, topics: torch.Tensor, held_out: Sequence[Document], folder: Path, runtime: Runtime
) -> dict[str, Any]:
    """Fit the stacker's mixing to the members in `folder`, and return the scores that the manifest records."""
    documents = [document.paragraphs for document in held_out]
    manifest = Manifest.read(folder, TASK)
    encoder = encoder_scores(documents, folder, manifest, runtime)
    by_level = fit_mixing(stacker, describe(documents, topics, stacker.idf), encoder, held_out)
    known = [score for score in by_level.values() if score is not None]
    return {
        "macro_f1": statistics.fmean(known) if known else None,
        "by_level": by_level,
        "on": "held-out training documents",
        "chose_the_epoch": manifest.members[0].scores["chose_the_epoch"],
        "pairs": sum(len(document.changes) for document in held_out),
    }
