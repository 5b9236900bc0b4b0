"""This module holds the optimisers: L-BFGS for small fits, and stochastic descent for the heads."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice

import torch
from torch import Tensor, nn
from torch.nn import functional

from plmsearch.runtime.progress import progress

NETWORK_LEARNING_RATE = 2e-3
SCALAR_LEARNING_RATE = 1e-2
WARMUP_SHARE = 0.05  # of the steps
WEIGHT_DECAY = 0.05
DROPOUT = 0.3


def minimise(loss: Callable[..., Tensor], *starts: Tensor, iterations: int = 100) -> list[Tensor]:
    """Return the arguments at which `loss` is least, as L-BFGS finds them from `starts`."""
    parameters = [start.clone().requires_grad_() for start in starts]
    optimiser = torch.optim.LBFGS(parameters, max_iter=iterations, line_search_fn="strong_wolfe")

    def evaluate() -> Tensor:
        optimiser.zero_grad()
        value = loss(*parameters)
        value.backward()
        return value

    optimiser.step(evaluate)
    return [parameter.detach() for parameter in parameters]


def descend(losses: Iterator[Tensor], network: nn.Module, scalars: nn.Module, steps: int) -> None:
    """Take a step of AdamW on each loss, at a rate that rises quickly and then falls to nothing.

    `scalars` holds the few numbers that are learned beside the network. They move faster, and do not decay.
    """
    network_group = {"params": network.parameters(), "weight_decay": WEIGHT_DECAY}
    scalar_group = {"params": scalars.parameters(), "weight_decay": 0}
    optimiser = torch.optim.AdamW([network_group, scalar_group], fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser,
        [NETWORK_LEARNING_RATE, SCALAR_LEARNING_RATE],
        steps,
        pct_start=WARMUP_SHARE,
        anneal_strategy="linear",
        cycle_momentum=False,
    )
    for loss in progress(islice(losses, steps), "training", steps, unit="steps"):
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimiser.step()
        schedule.step()


class DropoutMasks:
    """A fixed pool of dropout masks. Drawing fresh ones would take as long as the training step itself."""

    def __init__(self, pool_size: int, width: int, dtype: torch.dtype = torch.float32) -> None:
        self._masks = functional.dropout(torch.ones(pool_size, width), DROPOUT).to(dtype)

    def apply(self, rows: Tensor) -> Tensor:
        """Return the rows with a random mask on each, in the masks' dtype."""
        masks = self._masks.index_select(0, torch.randint(len(self._masks), [len(rows)]))
        return masks.mul_(rows)


@contextmanager
def seeded_torch(seed: int) -> Iterator[None]:
    """Seed torch's random numbers on the CPU within the block, and give the caller's state back after it."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def autocast(dtype: torch.dtype) -> torch.autocast:
    """Return a context in which matrix products on the CPU run in `dtype`, which is float32 or bfloat16."""
    return torch.autocast("cpu", torch.bfloat16, enabled=dtype == torch.bfloat16)
