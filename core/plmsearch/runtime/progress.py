"""Progress and time left, on standard error."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def progress(
    items: Iterable[T],
    doing: str,
    total: int,
    size: Callable[[T], int] = lambda _: 1,
    *,
    unit: str = "residues",
    done: int = 0,
) -> Iterator[T]:
    """The items, counted towards `total`. A log file gets an update every 10 s, and a quiet logger none."""
    bar = tqdm(
        desc=doing,
        total=total,
        initial=done,
        unit=f" {unit}",
        unit_scale=True,
        mininterval=0.2 if sys.stderr.isatty() else 10,
        miniters=1,
        smoothing=0,  # work arrives in batches, so only the mean rate gives a steady time left
        disable=not logging.getLogger(__name__).isEnabledFor(logging.INFO),
    )
    with bar:
        for item in items:
            bar.update(size(item))
            yield item
