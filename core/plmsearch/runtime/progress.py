"""This module shows how far a long task has come, and how much time is left."""

import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from tqdm import tqdm

log = logging.getLogger(__name__)

T = TypeVar("T")

BAR_INTERVAL_SECONDS = 0.2
LOG_INTERVAL_SECONDS = 10  # often enough to show that the task is alive, without filling the log

_LOG_FORMAT = "{desc}: {percentage:.0f}% {n_fmt}/{total_fmt} [{elapsed}<{remaining}, {rate_fmt}]"


def progress(
    items: Iterable[T],
    doing: str,
    total: int,
    size: Callable[[T], int] = lambda _: 1,
    *,
    unit: str = "residues",
    done: int = 0,
) -> Iterator[T]:
    """Yield the items, and show the progress through them.

    A terminal gets a bar on standard error. Anything else gets whole lines through the logger, and
    nothing is shown if the logger is above the level INFO.

    Parameters
    ----------
    items
        The parts of the task. Each counts as done once it has been produced.
    doing
        The name of the task, such as "embedding".
    total
        The size of the whole task.
    size
        Gives the size of an item.
    unit
        What the sizes count.
    done
        The size of what an earlier run has done.
    """
    if not log.isEnabledFor(logging.INFO) or not total:
        return iter(items)
    show = _show_bar if sys.stderr.isatty() else _log_lines
    return show(items, doing, total, size, f" {unit}", done)


def _show_bar(
    items: Iterable[T], doing: str, total: int, size: Callable[[T], int], unit: str, done: int
) -> Iterator[T]:
    bar = tqdm(
        desc=doing,
        total=total,
        initial=done,
        unit=unit,
        unit_scale=True,
        mininterval=BAR_INTERVAL_SECONDS,
        miniters=1,
        smoothing=0,  # work arrives in batches, so only the mean rate gives a steady time left
    )
    with bar:
        for item in items:
            bar.update(size(item))
            yield item


def _log_lines(
    items: Iterable[T], doing: str, total: int, size: Callable[[T], int], unit: str, done: int
) -> Iterator[T]:
    start = time.monotonic()

    def log_line(count: int, elapsed: float) -> None:
        line = tqdm.format_meter(
            count, total, elapsed, prefix=doing, unit=unit, unit_scale=True, bar_format=_LOG_FORMAT, initial=done
        )
        log.info("%s", line)

    log_line(done, 0)
    count = done
    last_logged = start
    for item in items:
        count += size(item)
        now = time.monotonic()
        if count == total or now - last_logged >= LOG_INTERVAL_SECONDS:
            log_line(count, now - start)
            last_logged = now
        yield item
