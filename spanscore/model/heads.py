"""The head that predicts a class of the label, such as a kind of relation, and gives its expected score."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

import torch
from torch import nn

from spanscore.model.examples import Example, Grade

# Keeps the logarithms of a score of 0 or 1 finite.
_MARGIN = 1e-4
# Between a quarter and three quarters, a sigmoid rises by about this much for each unit of its logit.
_SIGMOID_SLOPE = 0.22
# About how far a trained model's scores lie from the labels.
_TYPICAL_ERROR = 0.15


class GradedHead(nn.Linear):
    """A softmax over `grades`. Its output is the logit of their scores' mean, weighted by their probabilities.

    So it stands wherever a linear head with one logit does, and trains on any label from 0 to 1.
    """

    scores: torch.Tensor

    def __init__(self, inputs: int, grades: Sequence[Grade]) -> None:
        super().__init__(inputs, len(grades))
        self.grades = list(grades)
        scores = torch.tensor([grade.score for grade in grades]).clamp(_MARGIN, 1 - _MARGIN)
        self.register_buffer("scores", scores, persistent=False)

    @classmethod
    def replacing(cls, linear: nn.Linear, labels: Iterable[Grade]) -> "GradedHead":
        """A head for the distinct grades of `labels` that starts out with about the scores of the head `linear`.

        Each grade's logit is the log density of its score, under a normal distribution around what `linear` gives.
        Grades with the same score divide it by how often they occur.
        """
        counts = Counter(labels)
        head = cls(linear.in_features, sorted(counts)).to(linear.weight.device)
        with torch.no_grad():
            for row, grade in enumerate(head.grades):
                share = counts[grade] / sum(count for other, count in counts.items() if other.score == grade.score)
                offset = grade.score - 0.5
                gain = offset * _SIGMOID_SLOPE / _TYPICAL_ERROR**2
                head.weight[row] = gain * linear.weight[0]
                head.bias[row] = gain * linear.bias[0] - offset**2 / (2 * _TYPICAL_ERROR**2) + math.log(share)
        return head

    def grade_logits(self, features: torch.Tensor) -> torch.Tensor:
        return super().forward(features)

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        logits = self.grade_logits(input)
        similar = (logits + self.scores.log()).logsumexp(-1, keepdim=True)
        return similar - (logits + (1 - self.scores).log()).logsumexp(-1, keepdim=True)

    def right_grades(self, examples: Sequence[Example]) -> torch.Tensor:
        """[B, S, K]: which grades are a right answer for each span.

        For a rating that this head does not know, every grade with the same score is. So a model keeps its ratings
        when it is fine-tuned on data that has only scores.
        """
        right = torch.zeros(len(examples), max(len(example.spans) for example in examples), len(self.grades))
        answers = right.numpy()
        for row, example in enumerate(examples):
            for column, span in enumerate(example.spans):
                if span.grade in self.grades:
                    answers[row, column, self.grades.index(span.grade)] = 1
                elif span.grade:
                    answers[row, column] = [grade.score == span.grade.score for grade in self.grades]
        return right.to(self.weight.device, non_blocking=self.weight.is_cuda).bool()
