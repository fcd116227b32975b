"""Adding a stacker to a model folder whose members are trained."""

import logging
import statistics
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from evaluator.pan.corpus import Document, corpus_hash
from pan24.recipe import STACKER_KEYS, TASK, Recipe
from pan24.stacker.features import describe, inverse_document_frequencies
from pan24.stacker.fitting import fit_mixing, fit_networks
from pan24.stacker.model import Stacker
from pan24.stacker.prediction import Scorer, encoder_scores
from pan24.stacker.storage import load_stacker, save_stacker
from pan24.stacker.topics import saved_topics
from spanscore.errors import SpanscoreError
from spanscore.inference.embedding import Embedder
from spanscore.inference.runtime import Runtime
from spanscore.io.files import content_hash
from spanscore.store.manifest import MANIFEST, Manifest, Member, Stage
from spanscore.store.tensors import read_tensors, write_tensors
from spanscore.training.jobs import RunOptions
from spanscore.training.pretrained import Pretrained
from spanscore.training.runs import origin
from spanscore.training.workspace import Summarise, Workspace

log = logging.getLogger(__name__)

NAME = "stacker"
# With these equal, and the data, a model's networks are those that fitting them again would give.
_NETWORK_KEYS = (STACKER_KEYS - {"topic_encoder_revision"}) | {"seed", "documents", "held_out_share"}


class StackerRun:
    """A fine-tuned model keeps its parent's networks, which a few documents could not fit."""

    def __init__(self, folder: Path, recipe: Recipe, options: RunOptions) -> None:
        self.workspace, self.recipe, self.options = Workspace(folder, TASK), recipe, options
        self.runtime = Runtime(options.device)
        self.inherited = options.parent and self._stage_of(options.parent, STACKER_KEYS - {"topic_encoder_revision"})
        if self.inherited:
            self.source = Pretrained.under(*self.inherited)
        else:
            self.source = Pretrained.named(recipe.topic_encoder, recipe.topic_encoder_revision)
        self.encoder_hash = content_hash(self.source.base.hashes.values())
        with self.runtime.loading():
            self.topics = Embedder(self.source.weights, self.source.config, self.source.tokenizer, recipe.topic_length)
        if recipe.topic_length > self.topics.window:
            raise SpanscoreError(
                f"topic_length is {recipe.topic_length}, but {recipe.topic_encoder} reads {self.topics.window} tokens "
                f"at most. Use --set topic_length={self.topics.window}."
            )

    def _stage_of(self, folder: Path, keys: frozenset[str]) -> tuple[Path, Manifest, Stage] | None:
        manifest, own = Manifest.read(folder, TASK), self.recipe.stored()
        for stage in manifest.stages:
            theirs = Recipe.from_dict(stage.recipe or manifest.recipe or {}, str(folder / MANIFEST)).stored()
            if all(theirs[key] == own[key] for key in keys):
                return folder, manifest, stage
        return None

    def _donor(self, data: dict[str, str]) -> tuple[Path, Manifest, Stage] | None:
        for folder in filter(None, [self.options.start_from, *self.options.reuse]):
            found, keys = (
                self._stage_of(folder, _NETWORK_KEYS),
                [k for k in data if "/" in k or k in ("levels", "parent")],
            )
            if (
                found
                and all(found[1].data.get(key) == data[key] for key in keys)
                and ("parent" in found[1].data) == ("parent" in data)
            ):
                return found
        return None

    def prepare(self, training: Sequence[Document]) -> None:
        """Fit the networks, which need no member, so that this can run beside the members' training."""
        with self.workspace.member_lock(NAME), self.runtime.loading():
            self._networks(training)

    def add(
        self, training: Sequence[Document], held_out: Sequence[Document], score: Scorer, summarise: Summarise
    ) -> None:
        with self.workspace.member_lock(NAME), self.runtime.loading():
            if self.workspace.has(NAME):
                log.info("%s: already trained.", NAME)
                return
            manifest = Manifest.read(self.workspace.folder, TASK)
            donor = self._donor(manifest.data)
            if donor and donor[1].fingerprint() == manifest.fingerprint():
                log.info("%s: taken from %s.", NAME, donor[0])
                stacker, scores, record = load_stacker(*donor, self.recipe)[0], donor[2].scores, donor[2].training
            else:
                if taken := self.inherited or donor:
                    # The networks do not depend on the members, so only the mixing is fitted again.
                    stacker, seconds = (
                        load_stacker(*taken, self.recipe)[0],
                        0 if self.inherited else taken[2].training["seconds"],
                    )
                    stacker.mixing *= bool(self.inherited)
                else:
                    stacker, seconds = self._networks(training)
                started = time.monotonic()
                self.topics.model.to(self.runtime.device)
                scores = mix(stacker, self.topics, held_out, manifest.members, score, self.recipe)
                record = {"seconds": round(seconds + time.monotonic() - started), **origin(self.runtime.device, 1)}
            staged = self.workspace.stage(NAME)
            save_stacker(stacker, self.topics, staged)
            self.workspace.add(Stage(NAME, self.source.base, scores, record), staged, self.source, summarise)

    def _networks(self, documents: Sequence[Document]) -> tuple[Stacker, float]:
        """A stacker with its networks fitted, and the seconds that took. It is kept for a resumed run."""
        work, texts = self.workspace.work(NAME), [text for document in documents for text in document.paragraphs]
        stacker = Stacker(self.topics.size, sorted({d.level for d in documents}, key=str), self.recipe)
        path = work / f"networks-{content_hash([self.recipe.stored(), corpus_hash(documents)])[:16]}.safetensors"
        if not path.exists():
            self.topics.model.to(self.runtime.device)
            topics, seconds = saved_topics(self.topics, texts, work, f"{self.encoder_hash} {self.recipe.topic_length}")
            started = time.monotonic()
            stacker.idf = inverse_document_frequencies(texts)
            features = describe([document.paragraphs for document in documents], topics, stacker.idf)
            fit_networks(stacker, features, documents, self.recipe)
            write_tensors(path, stacker.state_dict(), str(seconds + time.monotonic() - started))
        weights, note = read_tensors(path)
        stacker.load_state_dict(weights)
        return stacker, float(note)


def mix(
    stacker: Stacker,
    topics: Embedder,
    held_out: Sequence[Document],
    members: Sequence[Member],
    score: Scorer,
    recipe: Recipe,
) -> dict[str, Any]:
    """Fit the stacker's mixing to `members`, and return the scores that the manifest records."""
    documents = [document.paragraphs for document in held_out]
    features = describe(documents, topics.of([text for document in documents for text in document]), stacker.idf)
    levels = stacker.likeliest(features, [document.level for document in held_out])
    by_level = fit_mixing(stacker, features, encoder_scores(documents, levels, members, score), held_out, recipe)
    known = [value for value in by_level.values() if value is not None]
    return {
        "macro_f1": statistics.fmean(known) if known else None,
        "by_level": by_level,
        "on": "held-out training documents",
        "chose_the_epoch": any(member.scores["chose_the_epoch"] for member in members),
        "pairs": sum(len(document.changes) for document in held_out),
    }
