"""Training members into a model folder: skipping finished ones, resuming, and sharing it with other jobs."""

import logging
import os
import shutil
import statistics
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator

from spanscore.errors import Paused, UsageError
from spanscore.hardware import provenance
from spanscore.hardware.cores import within_quota
from spanscore.hardware.devices import choose_device
from spanscore.io.files import content_hash
from spanscore.model import lora
from spanscore.model.network import SpanModel
from spanscore.recipe import Recipe
from spanscore.seeding import derive, shuffled
from spanscore.store import probes
from spanscore.store.manifest import MANIFEST, Manifest, Member, open_model
from spanscore.store.networks import restore_member, save_member
from spanscore.training import int8
from spanscore.training.jobs import Job, RunOptions
from spanscore.training.loop import METRICS, fit
from spanscore.training.parents import ancestor_of
from spanscore.training.pretrained import Pretrained
from spanscore.training.reuse import Earlier, find_trained
from spanscore.training.workspace import Summarise, Workspace

log = logging.getLogger(__name__)

_CONTRAST_EXAMPLES = 32
_INT8_EXAMPLES = 8


def train_members(
    folder: Path,
    task: str,
    recipe: Recipe,
    data: Mapping[str, str],
    jobs: Sequence[Job[Any]],
    summarise: Summarise,
    options: RunOptions,
) -> Manifest:
    """Train those of `jobs` that `folder` lacks. `summarise` updates the manifest after each."""
    run = _Run(Workspace(folder, task), recipe, data, jobs, options)
    # The run seeds torch at every step, which is not the caller's business.
    with torch.random.fork_rng([run.device] if run.device.type == "cuda" else []), within_quota():
        for job in jobs:
            if not options.only or job.name in options.only:
                with run.workspace.member_lock(job.name) if run.accelerator.is_main_process else nullcontext():
                    run.train(job, summarise)
    run.accelerator.wait_for_everyone()
    return Manifest.read(folder, task)


class _Run:
    def __init__(
        self,
        workspace: Workspace,
        recipe: Recipe,
        data: Mapping[str, str],
        jobs: Sequence[Job[Any]],
        options: RunOptions,
    ) -> None:
        self.workspace, self.recipe, self.options = workspace, recipe, options
        self.parent = open_model(options.parent, workspace.task) if options.parent else None
        data = {**data, **({"parent": self.parent.fingerprint()} if self.parent else {})}
        workspace.require_compatible(recipe, data)
        device, several = choose_device(options.device), int(os.environ.get("WORLD_SIZE", "1")) > 1
        self.accelerator = Accelerator(
            cpu=several and device.type == "cpu", mixed_precision="no", gradient_accumulation_steps=1
        )
        self.device = self.accelerator.device if several else device
        self.has_trained = False

        # All of them now, so that a wrong name is found before the hours of training.
        self.sources: dict[str, Pretrained] = {}
        named: dict[tuple[str, ...], Pretrained] = {}
        for job in jobs:
            if options.parent and self.parent:
                member = ancestor_of(self.parent, job.part.name, job.group)
                key, find = (member.name,), partial(Pretrained.under, options.parent, self.parent, member)
            else:
                key = job.recipe.encoder, job.recipe.encoder_revision  # type: ignore[assignment]
                find = partial(Pretrained.named, *key)
            self.sources[job.name] = named[key] = named.get(key) or find()
        self.data = data | {
            "encoder": content_hash(d for source in named.values() for d in source.base.hashes.values())
        }
        names = [job.name for job in jobs]
        self.earlier = options.start_from and Earlier(options.start_from, workspace.task, recipe, self.data, names)

    def train(self, job: Job[Any], summarise: Summarise) -> None:
        workspace, source, main = self.workspace, self.sources[job.name], self.accelerator.is_main_process
        self.accelerator.wait_for_everyone()
        workspace.require_compatible(self.recipe, self.data)
        if workspace.has(job.name):
            log.info("%s: already trained.", job.name)
            return
        if self.has_trained and self.accelerator.num_processes == 1 and self.options.time_is_up():
            raise Paused(f"{job.name}: not started.")
        if (start := self._start(job)) and not workspace.has(start):
            raise UsageError(f"{job.name} starts from {start}, which is not trained. Add --member {start}.")
        self.has_trained = True
        torch.manual_seed(derive(job.recipe.seed, job.group, "weights"))
        model = self._untrained(job)
        # Only now, so that a recipe that cannot start does not take the folder.
        if main:
            workspace.claim(self.recipe, self.data)
        work, kept_score, training = self._reuse(job, model) or self._fit(job, model)
        if main:
            staged = workspace.stage(job.name)
            save_member(model, staged, source.config)
            shutil.copyfile(work / METRICS, staged / METRICS)
            member = Member(
                name=job.name,
                weight=job.part.weight,
                route=job.route,
                recipe=job.recipe.stored(),
                base=source.base if job.recipe.lora_rank else None,
                probes=probes.record(model),
                scores=job.finish(model, kept_score, staged),
                training=training,
            )
            workspace.add(member, staged, source, summarise)

    def _start(self, job: Job[Any]) -> str | None:
        """The member of this run that a specialist starts from. When fine-tuned, it starts from its parent's."""
        return None if self.parent else job.start

    def _untrained(self, job: Job[Any]) -> SpanModel:
        recipe, source = job.recipe, self.sources[job.name]
        examples = job.examples(source.tokenizer, 1)
        mean_label = statistics.fmean(span.label for example in examples for span in example.spans)
        model = SpanModel.pretrained(source.weights, source.tokenizer, recipe, mean_label, source.config).to(
            self.device
        )
        if self.device.type != "cpu":
            lora.merge_each_step(model.encoder)
        if recipe.compares:
            model.start_contrast(shuffled(examples, recipe.seed, "contrast")[:_CONTRAST_EXAMPLES])
        if self.options.parent and self.parent:
            member = ancestor_of(self.parent, job.part.name, job.group)
            saved = type(recipe).from_dict(member.recipe, str(self.options.parent / MANIFEST))
            restore_member(model, self.options.parent / member.name, saved)
        elif start := self._start(job):
            restore_member(model, self.workspace.folder / start)
        if recipe.int8_training and int8.is_fast_on(self.device):
            int8.attach(model, shuffled(examples, recipe.seed, "int8")[:_INT8_EXAMPLES])
        elif recipe.int8_training:
            log.warning(
                "%s: int8_training pays only on a CPU with AVX-512 VNNI and no AMX, "
                "so this run trains in floating point.",
                job.name,
            )
        if model.unpadded:
            log.warning("%s: this encoder's vectors depend on their padding, so it reads texts one by one.", job.name)
        return model

    def _reuse(self, job: Job[Any], model: SpanModel) -> tuple[Path, float | None, dict[str, Any]] | None:
        task, name = self.workspace.task, self._start(job)
        start = Manifest.read(self.workspace.folder, task).weights_of(name) if name else None
        found = find_trained(self.options.reuse, task, job.recipe, job.group, self.data, self.recipe.seed, start)
        if found is None:
            if self.options.reuse:
                log.warning("%s: no model of --reuse has this member's recipe and data, so it is trained.", job.name)
            return None
        folder, donor = found
        log.info("%s: taken from %s.", job.name, folder)
        restore_member(model, folder)
        return folder, donor.scores.get(job.measure), donor.training

    def _fit(self, job: Job[Any], model: SpanModel) -> tuple[Path, float | None, dict[str, Any]]:
        work, here = self.workspace.work(job.name), origin(self.device, self.accelerator.num_processes)
        state = fit(
            model,
            partial(job.examples, model.tokenizer),
            job.validate,
            name=job.name,
            work=work,
            accelerator=self.accelerator,
            options=self.options,
            origin={key: here[key] for key in ("hardware", "commit")},
            # A specialist begins anew, since the member that it starts from has moved on.
            start=self.earlier.restore(model, job.name) if self.earlier and not self._start(job) else None,
            seed_name=job.group,
        )
        training = {"steps": state.step, "kept_epoch": state.kept_epoch, "seconds": round(state.seconds), **here}
        training |= {"legs": state.legs} if len(state.legs) > 1 else {}
        return work, state.kept_score, training | ({"earlier": state.earlier} if state.earlier else {})


def origin(device: torch.device, processes: int) -> dict[str, Any]:
    """Where, and with what, a part is being trained."""
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    hardware = provenance.hardware() | {"device": name, "threads": torch.get_num_threads(), "processes": processes}
    return {"hardware": hardware, "commit": provenance.commit(), "versions": provenance.versions()}
