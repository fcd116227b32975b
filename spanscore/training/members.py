"""Training a recipe's members into a model folder: skipping finished ones, resuming, and reusing other folders'."""

import logging
import os
import shutil
import statistics
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from spanscore.errors import Paused, SpanscoreError, UsageError, bullets
from spanscore.hardware.cores import within_quota
from spanscore.hardware.devices import choose_device, load_on, origin
from spanscore.hardware.processes import joined
from spanscore.io.files import content_hash
from spanscore.model import lora
from spanscore.model.cost import work_per_token
from spanscore.model.heads import GradedHead
from spanscore.model.network import SpanModel
from spanscore.plan import MemberSpec, Plan
from spanscore.recipe import Recipe
from spanscore.seeding import derive, shuffled
from spanscore.store import hub, probes
from spanscore.store.folders import open_model, read_manifest
from spanscore.store.lineage import starting_member
from spanscore.store.manifest import MANIFEST, TOKENIZER, Member
from spanscore.store.networks import load_members, network_files, restore_member, save_member
from spanscore.store.seen import HELD_OUT, TRAINED_ON, Seen, seen_by, trained_on
from spanscore.training import checkpoints, int8
from spanscore.training.jobs import Job
from spanscore.training.loop import CHECKPOINT, METRICS, Fitting
from spanscore.training.objectives.bce import masked_bce
from spanscore.training.objectives.custom import CustomLoss
from spanscore.training.pretrained import Pretrained
from spanscore.training.reuse import Found, Source, find_member
from spanscore.training.stages import Training
from spanscore.training.tracking import require_tracker
from spanscore.training.workspace import differences

log = logging.getLogger(__name__)

# How many examples set the head's first bias in a contrast model, and the ranges of 8-bit training.
_CONTRAST_EXAMPLES = 32
_INT8_EXAMPLES = 8


class Members:
    """The first stage of a training. Building it checks everything that can fail before training.

    Args:
        training: What is being trained.
        jobs: One for each member of `plan_members`. They get their keys, and what they have seen, here.
        later: The names of the stages after it. The folder is unfinished until they are done.
    """

    def __init__(self, training: Training[Any, Any], jobs: Sequence[Job[Any]], later: Sequence[str] = ()) -> None:
        self.workspace = workspace = training.workspace
        self.recipe: Recipe = training.recipe
        self.options = options = training.options
        self.data = training.hashes
        self.code = training.code
        self.later = later
        self.jobs = {job.name: job for job in jobs}
        # Before any encoder is downloaded.
        workspace.require_compatible(self.recipe, self.data, {})
        require_tracker(options.track)
        self.losses = {key: CustomLoss(key) for key in {job.recipe.loss for job in jobs} if key}

        self.parent = Source(options.parent, open_model(options.parent, workspace.task)) if options.parent else None
        # For each member, by its name, the parent's member that it starts from.
        self.starts: dict[str, Member] = {}
        if self.parent:
            begun = workspace.manifest()
            self.starts = {job.name: starting_member(self.parent.manifest, job.spec, begun) for job in jobs}
        self.encoders = self._find_encoders()
        for job in jobs:
            self._resolve(job)
        self.keys = {job.name: job.spec.key for job in jobs}
        workspace.require_compatible(self.recipe, self.data, self.keys)
        self.reusable = [self._source(folder) for folder in options.reuse]
        self.earlier = self._earlier_members(options.start_from) if options.start_from else {}

        device = choose_device(options.device)
        distributed = int(os.environ.get("WORLD_SIZE", "1")) > 1
        self.accelerator = joined(cpu=distributed and device.type == "cpu")
        self.device = self.accelerator.device if distributed else device
        self.is_main: bool = self.accelerator.is_main_process

    def _find_encoders(self) -> dict[str, Pretrained]:
        """The pretrained encoder of each member, by its name."""
        encoders: dict[str, Pretrained] = {}
        distinct: dict[object, Pretrained] = {}
        for name, job in self.jobs.items():
            if self.parent:
                member = self.starts[job.name]
                if member.name not in distinct:
                    distinct[member.name] = Pretrained.under(*self.parent, member)
                encoders[name] = distinct[member.name]
            else:
                named = job.recipe.encoder, job.recipe.encoder_revision
                if named not in distinct:
                    distinct[named] = Pretrained.named(*named)
                encoders[name] = distinct[named]
        for encoder in distinct.values():
            encoder.require_outside(self.workspace.folder)
        # A parent's fingerprint stands for its encoders.
        if not self.parent:
            self.data["encoder"] = content_hash(
                d for encoder in distinct.values() for d in encoder.base.hashes.values()
            )
        return encoders

    def _resolve(self, job: Job[Any]) -> None:
        """Give `job` its key and what it has seen, both of which depend on where it starts."""
        starts_from = None
        inherited = Seen()
        if self.parent:
            member = self.starts[job.name]
            starts_from = content_hash(self.parent.manifest.weights_of(member))
            inherited = seen_by(*self.parent, [member])
        elif job.spec.replaces:
            start = self.jobs[job.spec.replaces]
            starts_from = start.spec.key
            inherited = start.seen
        job.spec = self._with_key(job, job.spec, starts_from)
        job.seen = job.training_data() | inherited

    def _with_key(self, job: Job[Any], spec: MemberSpec[Any], starts_from: str | None) -> MemberSpec[Any]:
        loss = self.losses[job.recipe.loss].digest if job.recipe.loss else ""
        return spec.with_key(job.data_hash(), self.encoders[job.name].identity, starts_from, loss)

    def _with_fewer_epochs(self, job: Job[Any]) -> list[MemberSpec[Any]]:
        """The members that `job` passes through on its way, those with the most extra epochs first."""
        specs = [
            replace(job.spec, recipe=job.recipe.changed(extra_epochs=done))
            for done in reversed(range(job.recipe.extra_epochs))
        ]
        return [self._with_key(job, spec, spec.starts_from) for spec in specs]

    def _source(self, folder: Path) -> Source:
        candidates = [
            (spec, self.encoders[job.name].base.hashes)
            for job in self.jobs.values()
            for spec in (job.spec, *self._with_fewer_epochs(job))
        ]
        return Source(folder, read_manifest(folder, self.workspace.task, Plan(self.recipe, self.data, candidates)))

    def _earlier_members(self, folder: Path) -> dict[str, Found]:
        """For `--from`: the member of `folder` that each job goes on from, by the job's name."""
        source = self._source(folder)
        earlier = {}
        lacking = []
        if source.manifest.recipe is None:
            raise SpanscoreError(f"{folder}: a blend cannot be trained further. Give one of its models to --from.")
        # A specialist begins anew, since the member that it starts from has moved on.
        for job in (job for job in self.jobs.values() if self.parent or not job.spec.replaces):
            found = (find_member([source], spec.key) for spec in self._with_fewer_epochs(job))
            if member := next(filter(None, found), None):
                earlier[job.name] = member
            else:
                lacking.append(job.name)
        if lacking:
            done = source.manifest.recipe.get("extra_epochs", 0)
            faults = differences(folder, source.manifest, self.recipe.changed(extra_epochs=done), self.data)
            if self.recipe.extra_epochs <= done:
                faults.append(f"extra_epochs: {done} there, so use --set extra_epochs={done + 1} or more")
            faults = faults or [f"{name}: not trained there" for name in lacking]
            raise SpanscoreError(f"{folder}: --from needs a model of the same recipe and data.{bullets(faults)}")
        return earlier

    def run(self) -> None:
        """Train the members that the folder lacks, or only those of `options.only`. Raises `Paused` when time is up."""
        wanted = [job for job in self.jobs.values() if not self.options.only or job.name in self.options.only]
        has_worked = False
        # Training seeds torch at every step, which must not change the caller's random state.
        with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []), within_quota():
            for place, job in enumerate(wanted):
                with self.workspace.lock(job.name) if self.is_main else nullcontext():
                    self.accelerator.wait_for_everyone()
                    self.workspace.require_compatible(self.recipe, self.data, self.keys)
                    if finished := self.workspace.finished(job.name):
                        self._require_todays_edits(job, finished.training)
                        self.code.warn_if_other(job.name, finished.training)
                        log.info("%s: already trained.", job.name)
                        continue
                    # With several processes, only the loop's steps can agree on the time.
                    if has_worked and self.accelerator.num_processes == 1 and self.options.time_is_up():
                        raise Paused(f"{job.name}: not started.")
                    has_worked = True
                    self._make_member(job, wanted[place + 1 :])
        self.accelerator.wait_for_everyone()

    def _make_member(self, job: Job[Any], later: Sequence[Job[Any]]) -> None:
        start = None if self.parent else job.spec.replaces
        if start and not self.workspace.finished(start):
            raise UsageError(f"{job.name} starts from {start}, which is not trained. Add --member {start}.")
        found = find_member(self.reusable, job.spec.key)
        if found and not self.code.outdates(found.member.training):
            log.info("%s: taken from %s.", job.name, found.folder / found.member.name)
            self.code.warn_if_other(job.name, found.member.training)
            if self.is_main:
                self._claim()
                self._copy(job, found)
            return
        if found:
            log.warning(
                "%s: its twin in %s lacks %s, so it is trained.", job.name, found.folder, self.code.describe_edits()
            )
        elif self.reusable:
            log.warning(
                "%s: no model of --reuse has this member's recipe, data and encoder, so it is trained.", job.name
            )
        model = self._starting_model(job)
        # Only now, so that a recipe that cannot start does not take the folder.
        if self.is_main:
            self._claim()
        self.accelerator.wait_for_everyone()
        if begun := checkpoints.record_of(self.workspace.work(job.name) / CHECKPOINT, job.spec.key):
            self._require_todays_edits(job, begun)
        self._train(job, model, later)

    def _require_todays_edits(self, job: Job[Any], training: Mapping[str, Any]) -> None:
        if self.code.outdates(training):
            raise SpanscoreError(
                f"{self.workspace.folder}: {job.name} was trained without {self.code.describe_edits()}. "
                "To try them, choose another folder. To go on here, commit or stash them."
            )

    def _claim(self) -> None:
        self.workspace.claim(self.recipe, self.data, self.keys, self.later)

    def _starting_model(self, job: Job[Any]) -> SpanModel:
        """The network with the weights that its training starts from."""
        recipe = job.recipe
        encoder = self.encoders[job.name]
        torch.manual_seed(derive(recipe.seed, job.spec.group, "weights"))
        examples = job.examples(encoder.tokenizer, 1)
        mean_label = statistics.fmean(span.label for example in examples for span in example.spans)
        model = SpanModel.pretrained(encoder.weights, encoder.tokenizer, recipe, mean_label, encoder.config)
        # With several processes, one cannot go to the CPU alone.
        asked_for = self.options.device if self.accelerator.num_processes == 1 else str(self.device)
        _, self.device = load_on(self.device, asked_for, model.to)
        if self.device.type != "cpu":
            lora.merge_each_step(model.encoder)
        if recipe.compares:
            model.start_contrast(shuffled(examples, recipe.seed, "contrast")[:_CONTRAST_EXAMPLES])
        if self.parent:
            member = self.starts[job.name]
            saved = type(recipe).from_dict(member.recipe, str(self.parent.folder / MANIFEST))
            restore_member(model, self.parent.folder / member.name, saved)
        elif job.spec.replaces:
            restore_member(model, self.workspace.folder / job.spec.replaces)
        if recipe.grade_weight and not isinstance(model.head, GradedHead):
            grades = (span.grade for example in examples for span in example.spans if span.grade)
            model.head = GradedHead.replacing(model.head, grades)
        if recipe.int8_training and int8.is_fast_on(self.device):
            int8.attach(model, shuffled(examples, recipe.seed, "int8")[:_INT8_EXAMPLES])
        elif recipe.int8_training:
            log.warning("int8_training pays only on an x86 CPU with AVX2 and no AMX, so it is not used here.")
        if model.unpadded:
            log.warning("%s gives vectors that depend on their padding, so it reads texts one by one.", recipe.encoder)
        return model

    def _size(self, job: Job[Any]) -> float:
        """The work of training `job`, in a unit that is only good for comparing members."""
        recipe = job.recipe
        epochs = recipe.epochs + recipe.extra_epochs
        if recipe.awp_rate:
            epochs += max(epochs - recipe.awp_from_epoch + 1, 0)
        passes = 2 * epochs if recipe.rdrop_alpha else epochs
        return float(job.characters() * passes * work_per_token(self.encoders[job.name].config))

    def _train(self, job: Job[Any], model: SpanModel, later: Sequence[Job[Any]]) -> None:
        work = self.workspace.work(job.name)
        here = origin(self.device, self.accelerator.num_processes) | {"code": self.code.digest}
        manifest = read_manifest(self.workspace.folder, self.workspace.task)
        to_train = [j for j in later if j.name in manifest.pending and not find_member(self.reusable, j.spec.key)]
        fitting = Fitting(
            model, job, work, self.accelerator, self.options, here, self.losses.get(job.recipe.loss, masked_bce)
        )
        if earlier := self.earlier.get(job.name):
            restore_member(model, earlier.folder / earlier.member.name)
            fitting.state = earlier.final_state()
        state = fitting.fit(later_work=sum(map(self._size, to_train)) / max(self._size(job), 1))
        if not self.is_main:
            return
        training = {"steps": state.step, "kept_epoch": state.kept_epoch, "seconds": round(state.seconds), **here}
        if len(state.legs) > 1:
            training["legs"] = state.legs
        if state.earlier:
            training["earlier"] = state.earlier
        staged = self.workspace.stage(job.name)
        save_member(model, staged, self.encoders[job.name].config)
        shutil.copyfile(work / METRICS, staged / METRICS)
        self._add(job, model, state.kept_score, training, staged)

    def _copy(self, job: Job[Any], found: Found) -> None:
        staged = self.workspace.stage(job.name)
        member = found.member
        for name in (*network_files(member), METRICS):
            shutil.copyfile(found.folder / member.name / name, staged / name)
        shutil.copyfile(hub.locate_tokenizer(found.folder, found.manifest, member), staged / TOKENIZER)
        (model,) = load_members(found.folder, found.manifest, [(member, job.recipe)], self.device)
        # A score that was recorded with less knowledge of what the member had seen may have counted some of that.
        has_same_record = trained_on(found.folder, found.manifest, member) == job.seen
        score = member.scores[job.measure] if has_same_record else job.validate(model)
        self._add(job, model, score, member.training, staged)

    def _add(
        self, job: Job[Any], model: SpanModel, score: float | None, training: dict[str, Any], staged: Path
    ) -> None:
        encoder = self.encoders[job.name]
        if loss := self.losses.get(job.recipe.loss):
            (staged / loss.code.path.name).write_bytes(loss.source)
        job.seen.write(staged / TRAINED_ON)
        Seen.of(job.held_out_units()).write(staged / HELD_OUT)
        member = Member(
            **vars(job.spec) | {"recipe": job.recipe.stored()},
            base=encoder.base if job.recipe.lora_rank else None,
            probes=probes.record(model),
            scores=job.finish(model, score, staged),
            training=training,
            seen_complete=job.seen.complete,
            tuned_on_held_out=job.recipe.keep == "best" and job.recipe.epochs > 1,
        )
        self.workspace.add(member, staged, encoder.weights)
