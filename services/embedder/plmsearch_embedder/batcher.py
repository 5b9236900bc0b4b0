"""Batches under a token budget, filled from every caller in turn, and run by a few threads."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Executor, Future
from typing import Generic, TypeVar

from prometheus_client import Gauge, Histogram
from torch import OutOfMemoryError

from plmsearch.errors import OverloadError
from plmsearch_embedder.windows import Window

Key = TypeVar("Key", bound=Hashable)
Output = TypeVar("Output")

log = logging.getLogger(__name__)

MAX_QUEUED_TOKENS = 10_000_000  # past this, a request is refused rather than queued

QUEUED = Gauge("plmsearch_embedder_queued_tokens", "Tokens that wait for a batch.")
BATCHES = Histogram("plmsearch_embedder_batch_tokens", "Tokens in a batch.", buckets=[4**n for n in range(3, 9)])


class Batcher(Generic[Key, Output]):
    """Windows that have the same key can share a batch, which `run` turns into an output for each."""

    def __init__(
        self, run: Callable[[Key, list[Window]], list[Output]], budget: int, worker: Executor, threads: int = 1
    ) -> None:
        self.budget, self._run, self._worker, self._threads = budget, run, worker, threads
        self._lock = threading.Lock()
        self._callers: deque[tuple[Key, deque[tuple[Window, Future[Output]]]]] = deque()
        self._queued = 0

    def submit(self, key: Key, windows: Sequence[Window]) -> list[Future[Output]]:
        """A future for each window. One that is cancelled before its batch starts costs nothing."""
        futures: list[Future[Output]] = [Future() for _ in windows]
        tokens = sum(window.tokens for window in windows)
        with self._lock:
            if self._queued + tokens > MAX_QUEUED_TOKENS:
                raise OverloadError("the embedder's queue is full; try again later")
            if windows:
                self._callers.appendleft((key, deque(zip(windows, futures, strict=True))))
            self._count(tokens)
        for _ in range(self._threads):
            self._worker.submit(self._drain)
        return futures

    def cancel_all(self) -> None:
        with self._lock:
            for _, waiting in self._callers:
                for _, future in waiting:
                    future.cancel()

    def _drain(self) -> None:
        while taken := self._take():
            if taken[1]:
                self._settle(*taken)

    def _settle(self, key: Key, windows: list[Window], futures: list[Future[Output]]) -> None:
        """A batch that fails is run again in halves, so a window fails only for its own fault."""
        tokens = sum(window.tokens for window in windows)
        BATCHES.observe(tokens)
        try:
            outputs = self._run(key, windows)
        except Exception as error:
            is_full = isinstance(error, OutOfMemoryError)
            if len(windows) == 1:  # it is raised again in the caller
                futures[0].set_exception(OverloadError("the GPU is out of memory") if is_full else error)
                return
            if is_full:
                self.budget = min(self.budget, tokens // 2)
                log.warning("out of GPU memory; batches now have up to %s tokens", self.budget)
        else:
            for future, output in zip(futures, outputs, strict=True):
                future.set_result(output)
            return
        # Only out here has the error let go of the failed batch's tensors.
        for half in (slice(len(windows) // 2), slice(len(windows) // 2, None)):
            self._settle(key, windows[half], futures[half])

    def _take(self) -> tuple[Key, list[Window], list[Future[Output]]] | None:
        """One window from each caller in turn, until the next one does not fit. That caller starts the next batch."""
        with self._lock:
            if not self._callers:
                return None
            key, room = self._callers[0][0], self.budget
            windows: list[Window] = []
            futures: list[Future[Output]] = []
            while self._callers:
                their_key, waiting = self._callers[0]
                if their_key != key or (windows and waiting[0][0].tokens > room):
                    break
                window, future = waiting.popleft()
                self._count(-window.tokens)
                if future.set_running_or_notify_cancel():
                    windows.append(window)
                    futures.append(future)
                    room -= window.tokens
                if waiting:
                    self._callers.rotate(-1)
                else:
                    self._callers.popleft()
            return key, windows, futures

    def _count(self, tokens: int) -> None:
        self._queued += tokens
        QUEUED.set(self._queued)
