"""This module measures time and memory."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import psutil

MEMORY_POLL_SECONDS = 0.05

Job = Callable[[], object]


def seconds_of(job: Job) -> float:
    """Run a job once, and return how long it took."""
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def fastest(*jobs: Job, rounds: int) -> list[float]:
    """Return each job's shortest time. The jobs take turns, so that a slow spell of the machine hits all alike."""
    seconds_by_round = [[seconds_of(job) for job in jobs] for _ in range(rounds)]
    return [min(seconds) for seconds in zip(*seconds_by_round, strict=True)]


def private_bytes(process: psutil.Process) -> int:
    """Return a process's memory without its mapped files, which the system takes back when it needs the room."""
    memory = process.memory_info()
    return int(memory.rss - memory.shared)


def seconds_and_peak_bytes(job: Job) -> tuple[float, int]:
    """Run a job once, and return how long it took and the most that this process grew meanwhile."""
    process = psutil.Process()
    bytes_before = private_bytes(process)
    is_done = Event()

    def watch_memory() -> int:
        peak_bytes = bytes_before
        while not is_done.wait(MEMORY_POLL_SECONDS):
            peak_bytes = max(peak_bytes, private_bytes(process))
        return peak_bytes - bytes_before

    with ThreadPoolExecutor(1) as pool:
        growth = pool.submit(watch_memory)
        try:
            seconds = seconds_of(job)
        finally:
            is_done.set()
    return seconds, growth.result()
