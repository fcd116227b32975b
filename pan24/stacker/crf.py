"""A semi-Markov CRF (Sarawagi and Cohen, 2004) over the ways to cut a document into runs by one author.

`cases[b, y, r]` scores the answer `y` at boundary `b`, when the run before it has `r + 1` paragraphs.
`counts[d, c]` scores document `d` having `c` changes. The last `r` and the last `c` stand for all
higher ones. Boundaries are listed document after document, and `lengths` says how many each has.
"""

from collections.abc import Sequence

import torch

RUN = 6
COUNTS = 8


def _one_more(size: int) -> torch.Tensor:
    return torch.eye(size, dtype=torch.float64)[torch.arange(1, size + 1).clamp(max=size - 1)]


def path_of(changes: Sequence[int]) -> list[tuple[int, int]]:
    """The `y` and `r` of each boundary."""
    path = []
    run = 0
    for change in changes:
        path.append((change, run))
        run = 0 if change else min(run + 1, RUN - 1)
    return path


def log_partition(cases: torch.Tensor, counts: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
    """For each document, the log of the sum of exp(score) over all of its possible answers."""
    # Longest first, so that the documents still being read are always a prefix.
    order = lengths.argsort(descending=True, stable=True)
    starts = (lengths.cumsum(0) - lengths)[order]
    lengths = lengths[order]
    steps = [starts[lengths > step] + step for step in range(int(lengths[0]))]
    mass = torch.zeros(len(lengths), RUN, COUNTS, dtype=torch.float64)
    mass[:, 0, 0] = 1
    scale = torch.zeros(len(lengths), dtype=torch.float64)
    longer_run = _one_more(RUN).T
    next_count = _one_more(COUNTS)
    new_run = torch.eye(RUN).double()[:, :1]
    finished = []
    for step, scores in enumerate(cases[torch.cat(steps)].double().split([len(rows) for rows in steps])):
        top = scores.detach().amax((1, 2))
        stay, change = ((scores - top[:, None, None]).exp()[..., None] * mass[:, None]).unbind(1)
        mass = longer_run @ stay + new_run * (change.sum(1, keepdim=True) @ next_count)
        total = mass.detach().sum((1, 2))
        mass, scale = mass / total[:, None, None], scale + top + total.log()
        if (going := int((lengths > step + 1).sum())) < len(mass):
            weights = counts[order[going : len(mass)]].double().exp()
            finished.append((mass[going:].sum(1) * weights).sum(1).log() + scale[going:])
            mass = mass[:going]
            scale = scale[:going]
    return torch.cat(finished[::-1])[order.argsort()]


def log_likelihood(
    cases: torch.Tensor, counts: torch.Tensor, lengths: torch.Tensor, path: torch.Tensor
) -> torch.Tensor:
    """The log probability of all the documents' true answers, given as the `path_of` each."""
    answers, runs = path.T
    changes = torch.bincount(torch.repeat_interleave(lengths)[answers == 1], minlength=len(lengths))
    true = cases[torch.arange(len(path)), answers, runs].sum()
    true = true + counts.gather(1, changes.clamp(max=COUNTS - 1)[:, None]).sum()
    return true - log_partition(cases, counts, lengths).sum()


def change_probabilities(cases: torch.Tensor, counts: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
    """For each boundary. The derivative of the log partition by a case's score is that case's probability."""
    # Copies, since a tensor that was made in inference mode can take no part in a derivative.
    with torch.inference_mode(False), torch.enable_grad():
        cases = cases.detach().double().clone().requires_grad_()
        counts = counts.clone()
        lengths = lengths.clone()
        (probabilities,) = torch.autograd.grad(log_partition(cases, counts.detach(), lengths).sum(), cases)
    return probabilities[:, 1].sum(1).clamp(0, 1)
