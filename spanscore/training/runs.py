"""Training members into a model folder: skipping finished ones, resuming, and sharing it with other jobs."""

import logging
import os
import shutil
import statistics
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import torch
from accelerate import Accelerator

from spanscore.hardware import provenance
from spanscore.hardware.devices import choose_device, keep_freed_memory
from spanscore.io.files import atomic, content_hash
from spanscore.model import encoders, lora
from spanscore.model.examples import Example
from spanscore.model.network import SpanModel
from spanscore.model.tokenizer import Tokenizer
from spanscore.recipe import Recipe, without_path
from spanscore.seeding import derive, shuffled
from spanscore.store import hub, probes
from spanscore.store.manifest import Base, Manifest, Member, carried_name
from spanscore.store.members import restore_member, save_member
from spanscore.training import int8 as int8_training
from spanscore.training.loop import METRICS, fit
from spanscore.training.warm_starts import Earlier, find_trained
from spanscore.training.workspace import Workspace

log = logging.getLogger(__name__)

_CONTRAST_EXAMPLES = 32
_INT8_EXAMPLES = 8


class Job(Protocol):
    """A task's side of training one member, such as a fold or a level."""

    @property
    def name(self) -> str: ...

    @property
    def seed_name(self) -> str:
        """What its random draws derive from, beside the recipe's seed."""

    @property
    def route(self) -> str | None: ...

    @property
    def weight(self) -> float: ...

    @property
    def recipe(self) -> Recipe:
        """The member's own, which may differ from the folder's."""

    def examples(self, tokenizer: Tokenizer, epoch: int) -> Sequence[Example]:
        """The labelled examples of an epoch, counted from 1. The same on every call."""

    def validate(self, model: SpanModel) -> float | None:
        """A held-out score, higher being better, or None if there is none."""

    def finish(self, model: SpanModel, kept_score: float | None, folder: Path) -> dict[str, Any]:
        """Write the task's own files into the member's `folder` and return its scores."""


class Pretrained:
    """The files of a pretrained encoder."""

    def __init__(self, encoder: str) -> None:
        self.folder = hub.locate(encoder)
        self.tokenizer = encoders.load_tokenizer(self.folder)
        self.tokenizer.memory = {}
        self.hashes = hub.weight_hashes(self.folder)


def train_members(
    folder: Path,
    task: str,
    recipe: Recipe,
    data: Mapping[str, str],
    jobs: Sequence[Job],
    summarise: Callable[[Path, Manifest], None],
    *,
    device: str,
    checkpoint_minutes: float,
    start_from: Path | None = None,
    reuse: Sequence[Path] = (),
) -> Manifest:
    """Train those of `jobs` that `folder` lacks. `summarise` updates the manifest after each.

    `start_from` is a finished model of fewer extra epochs, whose epochs are not trained again.
    """
    workspace = Workspace(folder, task)
    workspace.require_compatible(recipe, data)
    target = choose_device(device)
    several = int(os.environ.get("WORLD_SIZE", "1")) > 1
    accelerator = Accelerator(cpu=several and target.type == "cpu", mixed_precision="no", gradient_accumulation_steps=1)
    target = accelerator.device if several else target
    main = accelerator.is_main_process
    if target.type == "cpu":
        keep_freed_memory()

    # All of them now, so that a wrong name is found before the hours of training.
    sources = {
        name: Pretrained(name) for name in dict.fromkeys([recipe.encoder, *(job.recipe.encoder for job in jobs)])
    }
    data = {**data, "encoder": content_hash(digest for s in sources.values() for digest in s.hashes.values())}
    earlier = start_from and Earlier(start_from, task, recipe, data, [job.name for job in jobs])
    origin = {"commit": provenance.commit(), "versions": provenance.versions()}

    for job in jobs:
        with workspace.member_lock(job.name) if main else nullcontext():
            accelerator.wait_for_everyone()
            workspace.require_compatible(recipe, data)
            if workspace.has(job.name):
                log.info("%s: already trained.", job.name)
                continue
            own, source = job.recipe, sources[job.recipe.encoder]
            torch.manual_seed(derive(own.seed, job.seed_name, "weights"))
            model = _untrained(source, job, target)
            # Only now, so that a recipe that cannot start does not take the folder.
            if main:
                workspace.claim(recipe, data)
            work = workspace.work(job.name)
            if trained := find_trained(reuse, task, own, job.seed_name, data):
                work, donor = trained
                log.info("%s: taken from %s.", job.name, work)
                restore_member(model, work)
                kept_score, training = donor.scores.get("macro_f1"), donor.training
            else:
                state = fit(
                    model,
                    partial(job.examples, source.tokenizer),
                    job.validate,
                    name=job.name,
                    work=work,
                    accelerator=accelerator,
                    checkpoint_seconds=checkpoint_minutes * 60,
                    start=earlier.restore(model, job.name) if earlier else None,
                    seed_name=job.seed_name,
                )
                kept_score, training = (
                    state.kept_score,
                    {
                        "steps": state.step,
                        "kept_epoch": state.kept_epoch,
                        "seconds": round(state.seconds),
                        "hardware": describe_hardware(target, accelerator.num_processes),
                        **origin,
                        **({"earlier": state.earlier} if state.earlier else {}),
                    },
                )
            if main:
                staged = workspace.stage(job.name)
                save_member(model, staged, source.folder)
                shutil.copyfile(work / METRICS, staged / METRICS)
                member = Member(
                    name=job.name,
                    weight=job.weight,
                    route=job.route,
                    recipe=own.stored(),
                    base=describe_base(own.encoder, source.folder, source.hashes, folder) if own.lora_rank else None,
                    probes=probes.record(model),
                    scores=job.finish(model, kept_score, staged),
                    training=training,
                )
                workspace.add(member, staged, summarise)
            del model
    accelerator.wait_for_everyone()
    return Manifest.read(folder, task)


def _untrained(source: Pretrained, job: Job, device: torch.device) -> SpanModel:
    recipe, examples = job.recipe, job.examples(source.tokenizer, 1)
    mean_label = statistics.fmean(span.label for example in examples for span in example.spans)
    model = SpanModel.pretrained(source.folder, source.tokenizer, recipe, mean_label).to(device)
    if device.type != "cpu":
        lora.merge_each_step(model.encoder)
    if recipe.compares:
        model.start_contrast(shuffled(examples, recipe.seed, "contrast")[:_CONTRAST_EXAMPLES])
    if recipe.int8_training and int8_training.is_fast_on(device):
        int8_training.attach(model, shuffled(examples, recipe.seed, "int8")[:_INT8_EXAMPLES])
    elif recipe.int8_training:
        log.warning("%s: int8_training needs a CPU with AVX-512 VNNI, so this run trains in floating point.", job.name)
    return model


def describe_hardware(device: torch.device, processes: int) -> dict[str, Any]:
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    return provenance.hardware() | {"device": name, "threads": torch.get_num_threads(), "processes": processes}


def describe_base(encoder: str, pretrained: Path, hashes: dict[str, str], folder: Path) -> Base:
    if not hub.is_local(encoder):
        return Base(encoder, pretrained.name, hashes)
    # Nobody else could fetch a local encoder, so the model folder carries it.
    base = Base(without_path(encoder), None, hashes, carried_name(hashes))
    for name in hashes:
        if not (copy := folder / str(base.folder) / name).exists():
            with atomic(copy) as scratch:
                shutil.copyfile(pretrained / name, scratch)
    return base
