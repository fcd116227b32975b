"""Adding a stacker to a model folder: its networks, from the training documents, and then its mixing of the members."""

import copy
import logging
import shutil
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch

from evaluator.pan.corpus import Document, corpus_hash
from evaluator.pan.held_out import (
    HELD_OUT_TABLE,
    f1_by_level,
    held_out_scores,
    seen_in_training,
    units_of,
    unseen,
    write_held_out,
)
from evaluator.pan.probabilities import Prediction
from evaluator.pan.splits import Split
from pan24.recipe import STACKER_KEYS, Recipe
from pan24.stacker.cascade import Cascade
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
from spanscore.plan import Plan, StackerInputs
from spanscore.store.folders import open_model, read_manifest
from spanscore.store.manifest import ANCESTORS, MANIFEST, Manifest, StackerRecord, runs_in
from spanscore.store.seen import HELD_OUT, TRAINED_ON, Seen, seen_by, trained_on
from spanscore.store.tensors import read_tensors, write_tensors
from spanscore.training.pretrained import Pretrained
from spanscore.training.stages import Stage, Training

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
    manifest = open_model(parent, Recipe.task)
    ours = recipe.stored()
    for model in sorted(manifest.models, key=lambda model: -model.weight_on(None)):
        theirs = Recipe.from_dict(model.recipe, str(parent / MANIFEST)).stored()
        if model.stacker and all(theirs[key] == ours[key] for key in _SETTINGS):
            return StoredStacker(parent, manifest, model.stacker)
    return None


class StackerStage(Stage):
    """Fits one model's stacker. A fine-tuned model keeps its parent's networks, which a few documents could not fit.

    Building it loads the topic encoder, so that a wrong one is found before the members' hours of training.

    Args:
        training: The model's training.
        documents: Those that its networks train on.
        over_members: Puts a stacker over the trained members.
    """

    name = NAME
    starts_early = True

    def __init__(
        self,
        training: Training[Recipe, Split],
        documents: Sequence[Document],
        over_members: Callable[[LoadedStacker], Cascade],
    ) -> None:
        self.training = training
        self.workspace = training.workspace
        self.recipe = recipe = training.recipe
        self.runtime = Runtime(training.options.device)
        self.held_out = training.data.all_held_out
        self.documents = documents
        self.over_members = over_members
        self.inherited = inherited_stacker(training.options.parent, recipe)
        if self.inherited:
            self.encoder = Pretrained.under(*self.inherited)
            self.networks_key = content_hash(self.inherited.manifest.weights_of(self.inherited.record))
        else:
            self.encoder = Pretrained.named(recipe.topic_encoder, recipe.topic_encoder_revision)
            settings = recipe.model_dump(include=set(_SETTINGS - {"topic_encoder"}), exclude_defaults=True)
            data = corpus_hash(documents), [document.level for document in documents]
            self.networks_key = content_hash([sorted(settings.items()), recipe.seed, data, self.encoder.identity])
        self.encoder.require_outside(self.workspace.folder)
        with self.runtime.loading():
            self.topics = Embedder(
                self.encoder.weights, self.encoder.config, self.encoder.tokenizer, recipe.topic_length
            )
        if recipe.topic_length > self.topics.window:
            raise SpanscoreError(
                f"topic_length is {recipe.topic_length}, but {recipe.topic_encoder} reads {self.topics.window} tokens "
                f"at most. Use --set topic_length={self.topics.window}."
            )

    def inputs(self) -> dict[str, str]:
        hashes = {"topic encoder": content_hash(self.encoder.base.hashes.values())}
        return hashes | ({"parent's stacker": self.networks_key} if self.inherited else {})

    def prepare(self) -> None:
        """Fit the networks, which read no member."""
        with self.workspace.lock(NAME), self.runtime.loading():
            self._fitted_networks()

    def run(self) -> None:
        with self.workspace.lock(NAME), self.runtime.loading():
            if self.workspace.finished(NAME):
                return
            manifest = read_manifest(self.workspace.folder, self.workspace.task)
            inputs = StackerInputs(self.networks_key, corpus_hash(self.held_out))
            key = manifest.stacker_key(*inputs)
            seen = self._seen(manifest)
            source = self._reusable(inputs, key)
            staged = self.workspace.stage(NAME)

            if source and source.record.key == key:
                log.info("%s: taken from %s.", NAME, source.folder)
                stacker = source.load()
                scores = source.record.scores
                record = source.record.training
                table = source.folder / source.record.name / HELD_OUT_TABLE
                if trained_on(*source) == seen and table.is_file():
                    shutil.copyfile(table, staged / HELD_OUT_TABLE)
                else:
                    scores = self._mix(self._unmixed(stacker), manifest, seen, staged)
            else:
                stacker, scores, record = self._fit(source, manifest, seen, staged)

            save_stacker(stacker, self.topics, staged)
            seen.write(staged / TRAINED_ON)
            Seen.of(units_of(self.held_out)).write(staged / HELD_OUT)
            finished = StackerRecord(
                name=NAME,
                networks_key=self.networks_key,
                key=key,
                base=self.encoder.base,
                scores=scores,
                training=record,
                seen_complete=seen.complete,
            )
            self.workspace.add(finished, staged, self.encoder.weights)

    def _seen(self, manifest: Manifest) -> Seen:
        """What its networks and the members have trained on."""
        if self.inherited:
            seen = seen_by(self.inherited.folder, self.inherited.manifest, [self.inherited.record])
        else:
            seen = seen_in_training(self.documents, self.held_out)
        return seen | Seen.union(trained_on(self.workspace.folder, manifest, member) for member in manifest.members)

    def _reusable(self, inputs: StackerInputs, key: str) -> StoredStacker | None:
        """A stacker of `--from` or `--reuse` that has `key`, or else one that has the same networks."""
        options = self.training.options
        found = list[StoredStacker]()
        for folder in filter(None, [options.start_from, *options.reuse]):
            manifest = read_manifest(folder, self.workspace.task, Plan(self.recipe, self.training.hashes, (), inputs))
            found += [StoredStacker(folder, manifest, model.stacker) for model in manifest.models if model.stacker]
        same = [stored for stored in found if stored.record.networks_key == self.networks_key]
        current = [stored for stored in same if not self.training.code.outdates(stored.record.training)]
        if same and not current:
            log.warning("%s: its twin lacks %s, so it is trained.", NAME, self.training.code.describe_edits())
        return max(current, key=lambda stored: stored.record.key == key, default=None)

    def _fit(
        self, source: StoredStacker | None, manifest: Manifest, seen: Seen, staged: Path
    ) -> tuple[Stacker, dict[str, Any], dict[str, Any]]:
        """The stacker, its scores and its record of training. Its networks are the parent's, `source`'s or new."""
        stored = self.inherited or source
        networks, seconds = (stored.load(), 0.0) if stored else self._fitted_networks()
        stacker = self._unmixed(networks)
        started = time.monotonic()
        scores = self._mix(stacker, manifest, seen, staged)
        record = {"seconds": round(seconds + time.monotonic() - started), "code": self.training.code.digest}
        record |= origin(self.runtime.device, 1)
        # A parent's time belongs to the parent.
        if source and stored is source:
            record = _with_earlier_runs(record, source.record.training)
        return stacker, scores, record

    def _unmixed(self, networks: Stacker) -> Stacker:
        """A stacker for this run's members, with the networks of another and the mixing that a fit starts from."""
        stacker = Stacker(self.topics.size, networks.levels, self.recipe)
        stacker.take_networks(networks)
        stacker.reset_mixing(self.inherited.load() if self.inherited else None)
        return stacker

    def _fitted_networks(self) -> tuple[Stacker, float]:
        work = self.workspace.work(NAME)
        texts = [text for document in self.documents for text in document.paragraphs]
        stacker = Stacker(self.topics.size, sorted({d.level for d in self.documents}, key=str), self.recipe)
        edits = f"-{self.training.code.digest}" if self.training.code.edited else ""
        path = work / f"networks-{self.networks_key[:16]}{edits}.safetensors"
        if not path.exists():
            self.topics.model.to(self.runtime.device)
            topics, seconds = saved_topics(
                self.topics, texts, work, f"{self.encoder.identity} {self.recipe.topic_length}"
            )
            started = time.monotonic()
            stacker.idf = inverse_document_frequencies(texts)
            features = describe([document.paragraphs for document in self.documents], topics, stacker.idf)
            fit_networks(stacker, features, self.documents, self.recipe)
            write_tensors(path, stacker.state_dict(), str(seconds + time.monotonic() - started))
        weights, note = read_tensors(path)
        stacker.load_state_dict(weights)
        return stacker, float(note)

    def _mix(self, stacker: Stacker, manifest: Manifest, seen: Seen, staged: Path) -> dict[str, Any]:
        """Fit the mixing, write the held-out predictions into `staged`, and return the scores for the manifest."""
        self.topics.model.to(self.runtime.device)
        scored = unseen(self.held_out, seen)
        # Documents that an ancestor has memorised would make the members look better than they are.
        has_ancestor = any(role in manifest.data for role in ANCESTORS)
        fitted = scored if has_ancestor else self.held_out
        if not fitted and not (self.inherited and self.inherited.load().inputs == stacker.inputs):
            fitted = self.held_out  # with no mixing at all, the stacker would ignore the members
        cascade = self.over_members(LoadedStacker(stacker, self.topics))
        predictions = mix(cascade, fitted, scored, self.recipe) if fitted else []
        write_held_out(staged, scored, predictions)
        by_level = f1_by_level(scored, predictions)
        chose = any(member.tuned_on_held_out for member in manifest.members)
        scores = held_out_scores(
            mean_of(by_level), self.held_out, seen, "held-out training documents", chose_the_epoch=chose
        )
        return scores | {"by_level": by_level}


def _with_earlier_runs(training: dict[str, Any], earlier: Mapping[str, Any]) -> dict[str, Any]:
    """The record of `training` on networks from an `earlier` run, which may have had other hardware."""
    runs = runs_in(earlier) + runs_in(training)
    return training | {"seconds": earlier["seconds"] + training["seconds"], "legs": runs}


def mean_of(by_level: Mapping[str, float | None]) -> float | None:
    """The mean of the levels that have a score."""
    known = [value for value in by_level.values() if value is not None]
    return statistics.fmean(known) if known else None


def mix(cascade: Cascade, fitted: Sequence[Document], scored: Sequence[Document], recipe: Recipe) -> list[Prediction]:
    """Fit a stacker's mixing to its members, and return its cross-validated predictions.

    Args:
        cascade: The stacker, over its members.
        fitted: The held-out documents to fit it on.
        scored: Those of them to predict, since a score may count them.
        recipe: The whole recipe.
    """
    stacker = cascade.loaded.stacker
    texts = [document.paragraphs for document in fitted]
    reading = cascade.loaded.read(texts)
    inputs = torch.from_numpy(cascade.inputs(reading, texts, [document.level for document in fitted]))
    unfitted = copy.deepcopy(stacker)
    predictions = fit_mixing(stacker, reading, inputs, fitted, recipe)
    if len(scored) == len(fitted):
        return predictions
    if not scored:
        return []
    names = {(document.level, document.problem) for document in scored}
    kept = torch.tensor([place for place, d in enumerate(fitted) if (d.level, d.problem) in names])
    return fit_mixing(unfitted, reading.of(kept), inputs[rows_of(reading.lengths, kept)], scored, recipe)
