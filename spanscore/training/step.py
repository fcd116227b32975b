"""One optimiser step: accumulation, R-Drop, AWP, mixed precision, clipping and the schedule."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from accelerate import Accelerator

from spanscore.errors import SpanscoreError
from spanscore.hardware.devices import DTYPES, TokenBudget, choose_precision
from spanscore.model.batching import shard_by_tokens, under_budget
from spanscore.model.examples import Example
from spanscore.model.heads import GradedHead
from spanscore.model.network import SpanModel
from spanscore.recipe import Recipe
from spanscore.seeding import derive
from spanscore.training import frozen, int8
from spanscore.training.objectives.awp import perturbed
from spanscore.training.objectives.bce import Loss, masked_bce
from spanscore.training.objectives.correlation import correlation_loss
from spanscore.training.objectives.grades import grade_loss
from spanscore.training.objectives.rdrop import rdrop_loss

_BUCKET_NUMBERS = 2**22
# A CPU that runs out of memory is killed, with no chance to halve a budget that was sized for a GPU.
_CPU_MOST_TOKENS, _CPU_TOKENS = 4096, 1024


def rate_factor(recipe: Recipe, step: int, steps: int) -> float:
    """The share of the peak learning rate at `step`, counted from 0. No step gets a rate of 0."""
    warmup = int(recipe.warmup * steps)
    if step < warmup:
        return (step + 1) / warmup
    done = (step - warmup) / (steps - warmup)
    return {"constant": 1.0, "linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2}[recipe.schedule]


@dataclass(frozen=True)
class StepResult:
    """The mean loss, and this process's spans as (score, label), before the update."""

    loss: float
    spans: list[tuple[float, float]]


class TrainStep:
    """Gradients are summed over micro-batches and ranks, and divided by the whole update's labels.

    So an update does not depend on how it was cut up, and a process may have nothing to do.
    """

    def __init__(self, model: SpanModel, accelerator: Accelerator, loss: Loss = masked_bce) -> None:
        self.model = model
        self.loss = loss
        self.accelerator = accelerator
        self.recipe = recipe = model.recipe
        self.parameters = model.trainable()
        for_a_gpu = model.device.type == "cpu" and recipe.micro_batch_tokens > _CPU_MOST_TOKENS
        self.budget = TokenBudget(_CPU_TOKENS if for_a_gpu else recipe.micro_batch_tokens)
        # accelerate fixes its precision once a process, which a notebook with two recipes cannot use.
        precision = "fp32" if recipe.int8_training and int8.is_fast_on(model.device) else recipe.precision
        self.dtype = DTYPES[choose_precision(precision, model.device, model.encoder.config.hidden_size, training=True)]
        if self.dtype == torch.bfloat16 and model.device.type == "cpu":
            frozen.attach_bf16(model.encoder)
        groups: dict[tuple[float, float], list[torch.Tensor]] = defaultdict(list)
        for name, parameter in self.parameters.items():
            peak = recipe.learning_rate * (recipe.head_rate_factor if name.startswith("head.") else 1)
            groups[peak, recipe.weight_decay if parameter.ndim > 1 else 0.0].append(parameter)
        self.adam = torch.optim.AdamW(
            [{"params": group, "peak": peak, "weight_decay": decay} for (peak, decay), group in groups.items()],
            betas=(recipe.adam_beta1, recipe.adam_beta2),
            eps=recipe.adam_epsilon,
            fused=True,
        )
        model.train()
        self.restart()

    def restart(self) -> None:
        """Forget all but the weights, which are all that a finished model keeps."""
        self.adam.state.clear()
        self.scaler = torch.amp.GradScaler(self.model.device.type, enabled=self.dtype == torch.float16)

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.model.device.type, self.dtype, enabled=self.dtype != torch.float32)

    def step(self, examples: Sequence[Example], seed: int, factor: float, *, adversarial: bool) -> StepResult:
        """Update the weights from `examples`, which every process is given whole."""
        if not self.model.training:
            self.model.train()
        loss, scored = self._gradient(examples, derive(seed, "clean"))
        if adversarial:
            with perturbed(self.parameters, self.recipe.awp_rate, self.recipe.awp_epsilon):
                self._gradient(examples, derive(seed, "perturbed"))
        self.scaler.unscale_(self.adam)
        norm = torch.nn.utils.clip_grad_norm_(self.parameters.values(), self.recipe.max_grad_norm or math.inf)
        for group in self.adam.param_groups:
            group["lr"] = group["peak"] * factor
        self.scaler.step(self.adam)
        self.scaler.update()

        # The step's one read from the device, after all of its work is queued.
        mean, size, *values = torch.cat([torch.stack([loss, norm]), *(part.flatten() for part in scored)]).tolist()
        _require_finite(mean, "loss")
        # In fp16 an overflow is routine: the scaler skips the step and lowers its scale.
        if not self.scaler.is_enabled():
            _require_finite(size, "gradient")
        return StepResult(mean, [pair for pair in zip(values[::2], values[1::2], strict=True) if pair[1] >= 0])

    def _gradient(self, examples: Sequence[Example], seed: int) -> tuple[torch.Tensor, list[torch.Tensor]]:
        """The mean loss, and [B, S, 2] scores and labels for each of this rank's micro-batches."""
        rank, ranks = self.accelerator.process_index, self.accelerator.num_processes
        mine = shard_by_tokens(examples, ranks)[rank]
        labelled = self.model.labelled(examples)

        def accumulate(tokens: int) -> list[tuple[torch.Tensor, torch.Tensor]]:
            self.adam.zero_grad()
            torch.manual_seed(derive(seed, rank))
            micro_batches = under_budget(mine, tokens // (2 if self.recipe.rdrop_alpha else 1))
            return [self._backward(micro_batch, labelled) for micro_batch in micro_batches]

        results = self.budget.run(accumulate, max(len(example.ids) for example in examples))
        loss = sum((part for part, _ in results), torch.zeros((), device=self.model.device))
        if ranks > 1:
            self._sum_gradients()
            loss = self.accelerator.reduce(loss, "sum")
        return loss, [scored for _, scored in results]

    def _sum_gradients(self) -> None:
        """Small tensors travel together, since every exchange waits for all processes."""
        bucket: list[torch.Tensor] = []
        for number, parameter in enumerate(self.parameters.values(), 1):
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
            bucket.append(parameter.grad)
            sizes = [gradient.numel() for gradient in bucket]
            if sum(sizes) >= _BUCKET_NUMBERS or number == len(self.parameters):
                summed = self.accelerator.reduce(torch.cat([gradient.flatten() for gradient in bucket]), "sum")
                for gradient, part in zip(bucket, summed.split(sizes), strict=True):
                    gradient.copy_(part.view(gradient.shape))
                bucket.clear()

    def _backward(self, examples: Sequence[Example], labelled: int) -> tuple[torch.Tensor, torch.Tensor]:
        model = self.model
        alpha = self.recipe.rdrop_alpha
        batch = model.collate(examples)
        passed = batch.doubled() if alpha else batch
        grade_logits = None
        with self.autocast():
            if self.recipe.grade_weight:
                logits, grade_logits = model.logits_with_grades(passed)
            else:
                logits = model(passed)
        if alpha:
            logits, second = logits.chunk(2)
            loss = rdrop_loss(logits, second, model.labels(batch), alpha, self.loss)
        else:
            loss = self.loss(logits, model.labels(batch))
        if grade_logits is not None:
            assert isinstance(model.head, GradedHead)
            right = model.head.right_grades([*examples, *examples] if alpha else examples)
            # With `tokens` pooling, the sum is divided by the number of tokens and not by that of spans.
            labels_per_span = model.labelled(examples) / sum(len(example.spans) for example in examples)
            loss = loss + self.recipe.grade_weight * labels_per_span * grade_loss(grade_logits, right)
        scores = model.span_scores(batch, logits)
        if weight := self.recipe.correlation_weight:
            loss = loss + weight * model.labelled(examples) * correlation_loss(scores, batch.labels)
        loss = loss / labelled
        self.accelerator.backward(self.scaler.scale(loss))
        return loss.detach(), torch.stack([scores.detach(), batch.labels], -1)


class NotFiniteError(SpanscoreError):
    """Training has diverged."""


def _require_finite(value: float, what: str) -> None:
    if not math.isfinite(value):
        raise NotFiniteError(f"the {what} is {value}")
