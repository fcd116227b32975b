"""The one training loop."""

import json
import logging
import math
import statistics
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator

from spanscore.errors import Paused, SpanscoreError
from spanscore.hardware.features import foreach
from spanscore.io.files import write_text
from spanscore.io.progress import Progress
from spanscore.model.batching import updates
from spanscore.model.examples import Example
from spanscore.model.network import SpanModel
from spanscore.seeding import derive
from spanscore.training import checkpoints
from spanscore.training.checkpoints import RunState, Weights
from spanscore.training.jobs import Job, RunOptions
from spanscore.training.objectives.bce import Loss, masked_bce
from spanscore.training.step import NotFiniteError, TrainStep, rate_factor
from spanscore.training.tracking import tracker_for

log = logging.getLogger(__name__)

CHECKPOINT = "checkpoint.safetensors"
METRICS = "metrics.jsonl"
_LOG_LINES = 200
# One batch's loss says little, so the log also has a correlation over this many recent spans.
_RECENT_SPANS = 2000


@dataclass(frozen=True)
class Epoch:
    """One pass over the examples. Steps are counted over the whole run.

    Attributes:
        number: Counted from 1.
        updates: The examples of each of its steps.
        steps: Its own steps.
        schedule: The steps of its learning rate schedule. The first `epochs` share one; each extra epoch has its own.
    """

    number: int
    updates: list[list[Example]]
    steps: range
    schedule: range

    @property
    def ends_schedule(self) -> bool:
        return self.steps.stop == self.schedule.stop


def plan_epochs(job: Job[Any], model: SpanModel) -> list[Epoch]:
    """Every step of the run. The plan depends only on the recipe and the data, so a resumed run makes it again."""
    recipe = job.recipe
    planned = []
    first = 0
    for number in range(1, recipe.epochs + recipe.extra_epochs + 1):
        batches = updates(
            job.examples(model.tokenizer, number), recipe, derive(recipe.seed, job.spec.group, "epoch", number)
        )
        planned.append((number, batches, range(first, first + len(batches))))
        first += len(batches)
    shared = range(planned[recipe.epochs - 1][2].stop)
    return [Epoch(n, batches, steps, shared if n <= recipe.epochs else steps) for n, batches, steps in planned]


class Fitting:
    """The training of one member.

    Args:
        model: The network, with its starting weights. `fit` leaves the kept weights in it.
        job: Its data.
        work: The folder for its checkpoint and metrics.
        accelerator: The processes that share each step.
        options: When to write checkpoints and to pause, and where to send metrics.
        origin: The hardware, commit and code of this process, for the record.
        loss: What it minimises.

    Attributes:
        state: Where the run stands. Set it before `fit` to go on from a finished member.
    """

    def __init__(
        self,
        model: SpanModel,
        job: Job[Any],
        work: Path,
        accelerator: Accelerator,
        options: RunOptions,
        origin: Mapping[str, Any],
        loss: Loss = masked_bce,
    ) -> None:
        self.model = model
        self.job = job
        self.recipe = model.recipe
        self.work = work
        self.accelerator = accelerator
        self.options = options
        self.is_main = accelerator.is_main_process
        self.optimiser = TrainStep(model, accelerator, loss)
        self.state = RunState()
        # The best epoch's weights or the running average. Empty while the model's own are the ones to keep.
        self.kept: Weights = {}
        self._this_run = {"steps": 0, "seconds": 0, **{key: origin.get(key) for key in ("hardware", "commit", "code")}}
        self._recent: deque[tuple[float, float]] = deque(maxlen=_RECENT_SPANS)
        self._losses: list[float] = []

    def fit(self, later_work: float = 0) -> RunState:
        """Train to the end, resuming from a checkpoint of the same key. Raises `Paused` when the time is up.

        `later_work` is the training that the command has left after this member, as a multiple of this member's.
        """
        job = self.job
        epochs = plan_epochs(self.job, self.model)
        total = epochs[-1].steps.stop
        if restored := checkpoints.restore(self.work / CHECKPOINT, job.spec.key, self.optimiser):
            self.state, self.kept = restored
            log.info("%s: resuming at step %d of %d.", job.name, self.state.step, total)
        self.accelerator.wait_for_everyone()
        state = self.state
        self._started = self._last_checkpoint = time.monotonic()
        self._step_at_start, self._seconds_at_start = state.step, state.seconds

        track = self.options.track if self.is_main else None
        with (
            Progress(job.name, total, state.step, later_work * total, shown=self.is_main) as progress,
            tracker_for(track, self.work, self.recipe.stored()) as self._tracker,
        ):
            for epoch in epochs:
                while state.step in epoch.steps:
                    rate = self._step(epoch, total)
                    ends_epoch = state.step == epoch.steps.stop
                    if ends_epoch or state.step % max(1, total // _LOG_LINES) == 0:
                        progress.note = self._log_losses(epoch, rate, total)
                    progress.advance()
                    if ends_epoch and (self.recipe.score_epochs == "all" or epoch.ends_schedule):
                        self._score_epoch(epoch, len(epochs))
                    if state.step < total and self._time_is_up():
                        self._save_checkpoint(small=self.options.small_checkpoint)
                        self.accelerator.wait_for_everyone()
                        raise Paused(f"{job.name}: stopped at step {state.step:,} of {total:,}.")
                    if ends_epoch or time.monotonic() - self._last_checkpoint >= self.options.checkpoint_minutes * 60:
                        self._save_checkpoint(small=False)
        self.model.zero_grad()
        self.model.load_state_dict(self.kept, strict=False)
        return state

    def _step(self, epoch: Epoch, total: int) -> float:
        """Make the next update, and return its learning rate."""
        recipe = self.recipe
        step = self.state.step
        schedule = epoch.schedule
        if step == schedule.start:
            self.optimiser.restart()
        factor = rate_factor(recipe, step - schedule.start, len(schedule))
        try:
            result = self.optimiser.step(
                epoch.updates[step - epoch.steps.start],
                derive(recipe.seed, self.job.spec.group, "step", step),
                factor,
                adversarial=recipe.awp_rate > 0 and epoch.number >= recipe.awp_from_epoch,
            )
        except NotFiniteError as error:
            raise SpanscoreError(
                f"{self.job.name}: training stopped at step {step + 1} of {total} because {error}. "
                "Train into a new folder with a lower learning_rate, or with precision=fp32."
            ) from error
        self.state.step += 1
        first_averaged = schedule.stop - math.ceil(recipe.average_share * len(schedule))
        if step >= first_averaged:
            self.kept = _averaged(self.kept, self.optimiser.parameters, step - first_averaged + 1)
        self._recent.extend(result.spans)
        self._losses.append(result.loss)
        return recipe.learning_rate * factor

    def _log_losses(self, epoch: Epoch, rate: float, total: int) -> str:
        """Record the mean loss since the last call, and return it in words."""
        loss = statistics.fmean(self._losses)
        r = _correlation(self._recent)
        self._losses.clear()
        self._record(epoch=epoch.number, rate=rate, loss=loss, running_r=r)
        return f"step {self.state.step:,} of {total:,}, epoch {epoch.number}, loss {loss:.4f}, running r {r}"

    def _score_epoch(self, epoch: Epoch, epochs: int) -> None:
        """Score the held-out data, and keep this epoch's weights if the recipe says so."""
        recipe, state = self.recipe, self.state
        if epoch.ends_schedule and recipe.average_share:
            self._record(epoch=epoch.number, held_out_unaveraged=self._held_out_score())
            self.model.load_state_dict(self.kept, strict=False)
        # An epoch that cannot be kept is scored only for the learning curve, so half precision will do.
        with self.optimiser.autocast() if recipe.keep == "last" and not epoch.ends_schedule else nullcontext():
            score = self._held_out_score()
        self._record(epoch=epoch.number, held_out=score)
        if score is not None and self.is_main:
            log.info("%s: epoch %d of %d, held-out score %.4f.", self.job.name, epoch.number, epochs, score)
        if recipe.keep == "last":
            state.kept_epoch = epoch.number
            state.kept_score = score
        elif state.kept_score is None or (score is not None and score > state.kept_score):
            state.kept_epoch = epoch.number
            state.kept_score = score
            self.kept = {}
            if epoch.number < epochs:
                self.kept = {name: p.detach().to("cpu", copy=True) for name, p in self.optimiser.parameters.items()}

    def _held_out_score(self) -> float | None:
        self.model.accelerator = self.accelerator
        try:
            return self.job.validate(self.model)
        finally:
            self.model.accelerator = None

    def _time_is_up(self) -> bool:
        """Whether the time is up in any process, since all must pause at the same step."""
        if self.options.hours is None or self.accelerator.num_processes == 1:
            return self.options.time_is_up()
        is_up = torch.tensor(float(self.options.time_is_up()), device=self.model.device)
        return bool(self.accelerator.reduce(is_up, "sum"))

    def _seconds(self) -> float:
        """The training time so far, with that of earlier runs."""
        return self._seconds_at_start + time.monotonic() - self._started

    def _save_checkpoint(self, *, small: bool) -> None:
        state = self.state
        state.seconds = self._seconds()
        if not self._this_run["steps"]:
            state.legs.append(self._this_run)
        self._this_run["steps"] = state.step - self._step_at_start
        self._this_run["seconds"] = round(state.seconds - self._seconds_at_start)
        if self.is_main:
            checkpoints.save(self.work / CHECKPOINT, self.job.spec.key, self.optimiser, state, self.kept, small=small)
        self._last_checkpoint = time.monotonic()

    def _record(self, **values: float | None) -> None:
        self.state.log.append({"step": self.state.step, "seconds": round(self._seconds(), 1), **values})
        if self.is_main:
            write_text(self.work / METRICS, "".join(json.dumps(line) + "\n" for line in self.state.log), durable=False)
        if self._tracker:
            self._tracker.log(
                {name: value for name, value in values.items() if value is not None}, step=self.state.step
            )


def _averaged(mean: Weights, parameters: Mapping[str, torch.Tensor], count: int) -> Weights:
    """Stochastic weight averaging (Izmailov et al., 2018): the mean of `count` steps, from the `mean` of one fewer."""
    if count == 1:
        return {name: value.detach().clone() for name, value in parameters.items()}
    means = {name: mean[name].to(value.device) for name, value in parameters.items()}
    foreach("lerp_", list(means.values()), [value.detach() for value in parameters.values()], 1 / count)
    return means


def _correlation(pairs: Sequence[tuple[float, float]]) -> float | None:
    try:
        return round(statistics.correlation([x for x, _ in pairs], [y for _, y in pairs]), 4)
    except statistics.StatisticsError:
        return None
