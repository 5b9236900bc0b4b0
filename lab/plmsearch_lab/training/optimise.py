"""Small fits by L-BFGS, and large ones by stochastic descent."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import torch
from torch import Tensor, nn

from plmsearch.runtime.progress import progress

RATE, SCALAR_RATE = 2e-3, 1e-2


def minimise(loss: Callable[..., Tensor], *starts: Tensor, iterations: int = 100) -> list[Tensor]:
    """The arguments at which `loss` is least, by L-BFGS."""
    parameters = [start.clone().requires_grad_() for start in starts]
    optimiser = torch.optim.LBFGS(parameters, max_iter=iterations, line_search_fn="strong_wolfe")

    def evaluate() -> Tensor:
        optimiser.zero_grad()
        value = loss(*parameters)
        value.backward()
        return value

    optimiser.step(evaluate)
    return [parameter.detach() for parameter in parameters]


def descend(losses: Iterator[Tensor], network: nn.Module, scalars: nn.Module, steps: int, decay: float) -> None:
    """Take a step of AdamW on each loss, at a rate that rises quickly and then falls to nothing."""
    groups: list[dict[str, Any]] = [
        {"params": network.parameters(), "weight_decay": decay},
        {"params": scalars.parameters(), "weight_decay": 0},
    ]
    optimiser = torch.optim.AdamW(groups, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, [RATE, SCALAR_RATE], steps, pct_start=0.05, anneal_strategy="linear", cycle_momentum=False
    )
    for loss in progress(islice(losses, steps), "training", steps, unit="steps"):
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimiser.step()
        schedule.step()
