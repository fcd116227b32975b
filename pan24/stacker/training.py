"""Adding a stacker to a model folder: its networks, from the training documents, and then its mixing of the members."""

import copy
import logging
import statistics
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch

from evaluator.pan.corpus import Document, corpus_hash
from pan24.jobs import LevelJob, held_out_scores, seen_in_training, units_of, unseen
from pan24.model import Model
from pan24.recipe import STACKER_KEYS, TASK, Recipe
from pan24.stacker.features import describe, inverse_document_frequencies, rows_of
from pan24.stacker.fitting import fit_mixing, fit_networks
from pan24.stacker.model import Stacker
from pan24.stacker.prediction import LoadedStacker
from pan24.stacker.storage import load_stacker, save_stacker
from pan24.stacker.topics import saved_topics
from spanscore.errors import SpanscoreError
from spanscore.hardware.devices import origin
from spanscore.inference.embedding import Embedder
from spanscore.inference.runtime import Runtime
from spanscore.io.files import content_hash
from spanscore.store import format1
from spanscore.store.folders import open_model, read_manifest
from spanscore.store.manifest import ANCESTORS, MANIFEST, Manifest, StackerRecord, legs_of
from spanscore.store.seen import HELD_OUT, TRAINED_ON, Seen, seen_by, trained_on
from spanscore.store.tensors import read_tensors, write_tensors
from spanscore.training.jobs import RunOptions
from spanscore.training.pretrained import Pretrained
from spanscore.training.workspace import Workspace

log = logging.getLogger(__name__)

NAME = "stacker"
_SETTINGS = STACKER_KEYS - {"topic_encoder_revision"}


class StoredStacker(NamedTuple):
    """The stacker of another model."""

    folder: Path
    manifest: Manifest
    record: StackerRecord

    def load(self) -> Stacker:
        """The stacker, with the inputs of its own model."""
        model = next(model for model in self.manifest.models if model.stacker is self.record)
        return load_stacker(*self, Recipe.from_dict(model.recipe, str(self.folder / MANIFEST)))[0]


def inherited_stacker(parent: Path | None, recipe: Recipe) -> StoredStacker | None:
    """The stacker that a model of `recipe` takes from its `parent`: the heaviest with the same settings."""
    if parent is None:
        return None
    manifest, ours = open_model(parent, TASK), recipe.stored()
    for model in sorted(manifest.models, key=lambda model: -model.weight_on(None)):
        theirs = Recipe.from_dict(model.recipe, str(parent / MANIFEST)).stored()
        if model.stacker and all(theirs[key] == ours[key] for key in _SETTINGS):
            return StoredStacker(parent, manifest, model.stacker)
    return None


class StackerRun:
    """Fits one model's stacker. A fine-tuned model keeps its parent's networks, which a few documents could not fit.

    Building it loads the topic encoder, so that a wrong one is found before the members' hours of training.

    Args:
        workspace: The model folder.
        recipe: The whole recipe.
        job: The job of the recipe's own member, whose documents the stacker uses.
        options: The run's device, parent and models to reuse.
    """

    def __init__(self, workspace: Workspace, recipe: Recipe, job: LevelJob, options: RunOptions) -> None:
        self.workspace, self.recipe, self.options, self.runtime = workspace, recipe, options, Runtime(options.device)
        self.training, self.held_out = [*job.training, *job.skipped], job.held_out
        self.inherited = inherited_stacker(options.parent, recipe)
        if self.inherited:
            self.encoder = Pretrained.under(*self.inherited)
            self.networks_key = content_hash(self.inherited.manifest.weights_of(self.inherited.record))
        else:
            self.encoder = Pretrained.named(recipe.topic_encoder, recipe.topic_encoder_revision)
            settings = recipe.model_dump(include=set(_SETTINGS - {"topic_encoder"}), exclude_defaults=True)
            documents = corpus_hash(self.training), [document.level for document in self.training]
            self.networks_key = content_hash([sorted(settings.items()), recipe.seed, documents, self.encoder.identity])
        self.encoder.require_outside(workspace.folder)
        self.hashes = {"topic encoder": content_hash(self.encoder.base.hashes.values())}
        with self.runtime.loading():
            self.topics = Embedder(
                self.encoder.weights, self.encoder.config, self.encoder.tokenizer, recipe.topic_length
            )
        if recipe.topic_length > self.topics.window:
            raise SpanscoreError(
                f"topic_length is {recipe.topic_length}, but {recipe.topic_encoder} reads {self.topics.window} tokens "
                f"at most. Use --set topic_length={self.topics.window}."
            )

    def fit_networks_only(self) -> None:
        """Fit the networks and keep them for `add`.

        They need no member, so this can run beside the members' training.
        """
        with self.workspace.lock(NAME), self.runtime.loading():
            self._fitted_networks()

    def add(self, model: Model) -> None:
        """Finish the stacker over the trained members of `model`, and add it to the folder."""
        with self.workspace.lock(NAME), self.runtime.loading():
            if self.workspace.has(NAME):
                log.info("%s: already trained.", NAME)
                return
            manifest = model.manifest
            key = content_hash([self.networks_key, manifest.fingerprint(), corpus_hash(self.held_out)])
            seen = (
                seen_by(*self.inherited[:2], [self.inherited.record])
                if self.inherited
                else seen_in_training([d.paragraphs for d in self.training], self.held_out)
            )
            for member in manifest.members:
                seen |= trained_on(model.folder, manifest, member)

            source = self._with_the_same_networks(manifest)
            if source and self._has_the_same_mixing(source, manifest, key):
                log.info("%s: taken from %s.", NAME, source.folder)
                stacker, scores, training = source.load(), source.record.scores, source.record.training
                if not source.record.seen_complete:
                    scores = self._mix(self._unmixed(stacker), model, seen)
            else:
                stacker, scores, training = self._fit(source, model, seen)

            staged = self.workspace.stage(NAME)
            save_stacker(stacker, self.topics, staged)
            seen.write(staged / TRAINED_ON)
            Seen.of(units_of(self.held_out)).write(staged / HELD_OUT)
            record = StackerRecord(
                name=NAME,
                networks_key=self.networks_key,
                key=key,
                base=self.encoder.base,
                scores=scores,
                training=training,
                seen_complete=seen.complete,
            )
            self.workspace.add(record, staged, self.encoder)

    def _with_the_same_networks(self, own: Manifest) -> StoredStacker | None:
        """A stacker of `--from` or `--reuse` with the networks that this run would fit."""
        for folder in filter(None, [self.options.start_from, *self.options.reuse]):
            manifest = read_manifest(folder, TASK)
            for record in filter(None, (model.stacker for model in manifest.models)):
                same_key = record.networks_key == self.networks_key
                if same_key or format1.has_same_stacker_networks(manifest, self.recipe, own.data):
                    return StoredStacker(folder, manifest, record)
        return None

    def _has_the_same_mixing(self, source: StoredStacker, own: Manifest, key: str) -> bool:
        if source.manifest.fingerprint() != own.fingerprint() or source.record.key not in (key, None):
            return False
        theirs = source.load()
        ours = self._unmixed(theirs)
        return (theirs.inputs, theirs.limits) == (ours.inputs, ours.limits)

    def _fit(
        self, source: StoredStacker | None, model: Model, seen: Seen
    ) -> tuple[Stacker, dict[str, Any], dict[str, Any]]:
        """The stacker, its scores and its record of training. Its networks are the parent's, `source`'s or new."""
        stored = self.inherited or source
        networks, seconds = (stored.load(), 0.0) if stored else self._fitted_networks()
        stacker, started = self._unmixed(networks), time.monotonic()
        scores = self._mix(stacker, model, seen)
        training = {"seconds": round(seconds + time.monotonic() - started), **origin(self.runtime.device, 1)}
        # A parent's time belongs to the parent.
        if source and stored is source:
            training = _with_earlier_legs(training, source.record.training)
        return stacker, scores, training

    def _unmixed(self, networks: Stacker) -> Stacker:
        """A stacker for this run's members, with the networks of another and the mixing that a fit starts from."""
        stacker = Stacker(self.topics.size, networks.levels, self.recipe)
        stacker.take_networks(networks)
        stacker.reset_mixing(self.inherited.load() if self.inherited else None)
        return stacker

    def _fitted_networks(self) -> tuple[Stacker, float]:
        work = self.workspace.work(NAME)
        texts = [text for document in self.training for text in document.paragraphs]
        stacker = Stacker(self.topics.size, sorted({d.level for d in self.training}, key=str), self.recipe)
        path = work / f"networks-{self.networks_key[:16]}.safetensors"
        if not path.exists():
            self.topics.model.to(self.runtime.device)
            topics, seconds = saved_topics(
                self.topics, texts, work, f"{self.encoder.identity} {self.recipe.topic_length}"
            )
            started = time.monotonic()
            stacker.idf = inverse_document_frequencies(texts)
            features = describe([document.paragraphs for document in self.training], topics, stacker.idf)
            fit_networks(stacker, features, self.training, self.recipe)
            write_tensors(path, stacker.state_dict(), str(seconds + time.monotonic() - started))
        weights, note = read_tensors(path)
        stacker.load_state_dict(weights)
        return stacker, float(note)

    def _mix(self, stacker: Stacker, model: Model, seen: Seen) -> dict[str, Any]:
        """Fit the mixing, and return the scores that the manifest records."""
        self.topics.model.to(self.runtime.device)
        scored = unseen(self.held_out, seen)
        # Documents that an ancestor has memorised would make the members look better than they are.
        has_ancestor = any(role in model.manifest.data for role in ANCESTORS)
        fitted = scored if has_ancestor else self.held_out
        if not fitted and not (self.inherited and self.inherited.load().inputs == stacker.inputs):
            fitted = self.held_out  # with no mixing at all, the stacker would ignore the members
        by_level = mix(LoadedStacker(stacker, self.topics), model, fitted, scored, self.recipe) if fitted else {}
        chose = any(member.tuned_on_held_out for member in model.manifest.members)
        scores = held_out_scores(
            mean_of(by_level), self.held_out, seen, "held-out training documents", chose_the_epoch=chose
        )
        return scores | {"by_level": by_level}


def _with_earlier_legs(training: dict[str, Any], earlier: Mapping[str, Any]) -> dict[str, Any]:
    """The record of `training` on networks from an `earlier` run, which may have had other hardware."""
    legs = legs_of(earlier) + legs_of(training)
    return training | {"seconds": earlier["seconds"] + training["seconds"], "legs": legs}


def mean_of(by_level: Mapping[str, float | None]) -> float | None:
    """The mean of the levels that have a score."""
    known = [value for value in by_level.values() if value is not None]
    return statistics.fmean(known) if known else None


def mix(
    loaded: LoadedStacker, model: Model, fitted: Sequence[Document], scored: Sequence[Document], recipe: Recipe
) -> dict[str, float | None]:
    """Fit a stacker's mixing to the members of `model`, and return each level's cross-validated macro-F1.

    Args:
        loaded: The stacker.
        model: The model that it belongs to.
        fitted: The held-out documents to fit it on.
        scored: Those of them that the score may count.
        recipe: The whole recipe.
    """
    stacker, texts = loaded.stacker, [document.paragraphs for document in fitted]
    reading, levels = loaded.read(texts), [document.level for document in fitted]
    inputs = torch.from_numpy(model.stacker_inputs(model.manifest.members, loaded, reading, texts, levels))
    unfitted = copy.deepcopy(stacker)
    by_level = fit_mixing(stacker, reading, inputs, fitted, recipe)
    if len(scored) == len(fitted):
        return by_level
    if not scored:
        return {}
    names = {(document.level, document.problem) for document in scored}
    kept = torch.tensor([place for place, d in enumerate(fitted) if (d.level, d.problem) in names])
    return fit_mixing(unfitted, reading.of(kept), inputs[rows_of(reading.lengths, kept)], scored, recipe)
