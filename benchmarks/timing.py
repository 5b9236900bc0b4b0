"""Measuring time and memory."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import psutil


def fastest(*jobs: Callable[[], object], rounds: int) -> list[float]:
    """Each job's least seconds. The jobs take turns, so that a slow spell of the machine hits all alike."""

    def seconds(job: Callable[[], object]) -> float:
        start = time.perf_counter()
        job()
        return time.perf_counter() - start

    return [min(column) for column in zip(*([seconds(job) for job in jobs] for _ in range(rounds)), strict=True)]


def private_bytes(process: psutil.Process) -> int:
    """Without the mapped files, which the system takes back when it needs the room."""
    memory = process.memory_info()
    return memory.rss - memory.shared


@contextmanager
def peak_memory() -> Iterator[list[int]]:
    """A list of one number: the most that this process grew by within the block."""
    process, done, peak = psutil.Process(), threading.Event(), [0]

    def watch(before: int) -> None:
        while not done.wait(0.05):
            peak[0] = max(peak[0], private_bytes(process) - before)

    threading.Thread(target=watch, args=[private_bytes(process)]).start()
    try:
        yield peak
    finally:
        done.set()
