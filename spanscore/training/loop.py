"""The one training loop."""

import json
import logging
import math
import statistics
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator

from spanscore.errors import Paused, SpanscoreError
from spanscore.io.files import write_text
from spanscore.io.progress import Progress
from spanscore.model.batching import updates
from spanscore.model.examples import Example
from spanscore.model.network import SpanModel
from spanscore.seeding import derive
from spanscore.training import checkpoints
from spanscore.training.checkpoints import RunState, Weights
from spanscore.training.jobs import RunOptions
from spanscore.training.step import NotFiniteError, TrainStep, rate_factor

log = logging.getLogger(__name__)

CHECKPOINT = "checkpoint.safetensors"
METRICS = "metrics.jsonl"
_LOG_LINES = 200
# One batch's loss says little, so the log also has a correlation over this many recent spans.
_RECENT_SPANS = 2000


def fit(
    model: SpanModel,
    examples: Callable[[int], Sequence[Example]],
    validate: Callable[[SpanModel], float | None],
    *,
    name: str,
    work: Path,
    accelerator: Accelerator,
    options: RunOptions,
    origin: Mapping[str, Any],
    start: RunState | None = None,
    seed_name: str | None = None,
) -> RunState:
    """Train on `examples(epoch)`, resuming from `work` or else `start`, and leave the kept weights in `model`.

    `origin` says where this leg of the run takes place.
    """
    recipe, main, seed_name = model.recipe, accelerator.is_main_process, seed_name or name
    optimiser = TrainStep(model, accelerator)
    state, best = start or RunState(), Weights()

    epochs = range(1, recipe.epochs + recipe.extra_epochs + 1)
    plans = [updates(examples(epoch), recipe, derive(recipe.seed, seed_name, "epoch", epoch)) for epoch in epochs]
    lengths = [len(plan) for plan in plans]
    steps = sum(lengths)
    if (work / CHECKPOINT).exists():
        state, best = checkpoints.restore(work / CHECKPOINT, optimiser)
        log.info("%s: resuming at step %d of %d.", name, state.step, steps)
    accelerator.wait_for_everyone()

    saved = time.monotonic()
    started = saved - state.seconds
    recent: deque[tuple[float, float]] = deque(maxlen=_RECENT_SPANS)
    losses: list[float] = []
    leg, resumed = {"steps": 0, "seconds": 0, **origin}, (state.step, state.seconds)

    def held_out() -> float | None:
        model.accelerator = accelerator
        try:
            return validate(model)
        finally:
            model.accelerator = None

    def time_is_up() -> bool:
        if options.hours is None or accelerator.num_processes == 1:
            return options.time_is_up()
        return bool(accelerator.reduce(torch.tensor(float(options.time_is_up()), device=model.device), "sum"))

    def checkpoint(*, small: bool) -> None:
        state.seconds = time.monotonic() - started
        state.legs += [] if leg["steps"] else [leg]
        leg.update(steps=state.step - resumed[0], seconds=round(state.seconds - resumed[1]))
        if main:
            checkpoints.save(work / CHECKPOINT, optimiser, state, best, small=small)

    def record(**values: float | None) -> None:
        state.log.append({"step": state.step, "seconds": round(time.monotonic() - started, 1), **values})
        if main:
            write_text(work / METRICS, "".join(json.dumps(line) + "\n" for line in state.log), durable=False)

    with Progress(name, steps, "step", state.step, shown=main) as bar:
        for epoch in epochs:
            first, end = sum(lengths[: epoch - 1]), sum(lengths[:epoch])
            if state.step >= end:
                continue
            # The first epochs share one schedule, and each extra one has its own.
            opening, closing = (first, end) if epoch > recipe.epochs else (0, sum(lengths[: recipe.epochs]))
            unaveraged = closing - math.ceil(recipe.average_share * (closing - opening))
            if state.step == opening:
                optimiser.restart()
            for update in plans[epoch - 1][state.step - first :]:
                factor = rate_factor(recipe, state.step - opening, closing - opening)
                try:
                    result = optimiser.step(
                        update,
                        derive(recipe.seed, seed_name, "step", state.step),
                        factor,
                        adversarial=recipe.awp_rate > 0 and epoch >= recipe.awp_from_epoch,
                    )
                except NotFiniteError as error:
                    raise SpanscoreError(
                        f"{name}: training stopped at step {state.step + 1} of {steps} because {error}. "
                        "Train into a new folder with a lower learning_rate, or with precision=fp32."
                    ) from error
                state.step += 1
                bar.advance()
                if state.step > unaveraged:
                    best = _averaged(best, optimiser.parameters, state.step - unaveraged)
                recent.extend(result.spans)
                losses.append(result.loss)
                if state.step % max(1, steps // _LOG_LINES) == 0 or state.step == end:
                    loss, r = statistics.fmean(losses), _correlation(recent)
                    record(epoch=epoch, rate=recipe.learning_rate * factor, loss=loss, running_r=r)
                    bar.note = f"epoch {epoch}, loss {loss:.4f}, running r {r}"
                    losses.clear()
                if state.step == end and (recipe.score_epochs == "all" or end == closing):
                    if end == closing and recipe.average_share:
                        record(epoch=epoch, held_out_unaveraged=held_out())
                        model.load_state_dict(best, strict=False)
                    # An epoch that cannot be kept is scored only for the learning curve.
                    with optimiser.autocast() if recipe.keep == "last" and end < closing else nullcontext():
                        score = held_out()
                    record(epoch=epoch, held_out=score)
                    if score is not None and main:
                        log.info("%s: epoch %d of %d, held-out score %.4f.", name, epoch, len(epochs), score)
                    if recipe.keep == "last" or state.kept_score is None or (score or -1) > state.kept_score:
                        state.kept_epoch, state.kept_score = epoch, score
                        # The last epoch's weights are in the model anyway.
                        if recipe.keep == "best":
                            copied = optimiser.parameters if epoch < recipe.epochs else {}
                            best = {name: value.detach().to("cpu", copy=True) for name, value in copied.items()}
                pausing = state.step < steps and time_is_up()
                if pausing or state.step == end or time.monotonic() - saved >= options.checkpoint_minutes * 60:
                    checkpoint(small=pausing and options.small_checkpoint)
                    saved = time.monotonic()
                if pausing:
                    accelerator.wait_for_everyone()
                    raise Paused(f"{name}: stopped at step {state.step:,} of {steps:,}.")
    model.zero_grad()
    model.load_state_dict(best, strict=False)
    return state


def _averaged(mean: Weights, parameters: Mapping[str, torch.Tensor], count: int) -> Weights:
    """Stochastic weight averaging (Izmailov et al., 2018): the mean of `count` steps, from that of one fewer."""
    if count == 1:
        return {name: value.detach().clone() for name, value in parameters.items()}
    means = {name: mean[name].to(value.device) for name, value in parameters.items()}
    torch._foreach_lerp_(list(means.values()), [value.detach() for value in parameters.values()], 1 / count)
    return means


def _correlation(pairs: Sequence[tuple[float, float]]) -> float | None:
    try:
        return round(statistics.correlation([x for x, _ in pairs], [y for _, y in pairs]), 4)
    except statistics.StatisticsError:
        return None
