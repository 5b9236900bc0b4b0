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
from plmsearch_embedder.pieces import Piece

Key = TypeVar("Key", bound=Hashable)
Output = TypeVar("Output")

log = logging.getLogger(__name__)

MAX_QUEUED_TOKENS = 10_000_000  # past this, a request is refused rather than queued

QUEUED = Gauge("plmsearch_embedder_queued_tokens", "Tokens that wait for a batch.")
BATCHES = Histogram("plmsearch_embedder_batch_tokens", "Tokens in a batch.", buckets=[4**n for n in range(3, 9)])


class Batcher(Generic[Key, Output]):
    """Pieces that have the same key can share a batch, which `run` turns into an output for each."""

    def __init__(
        self, run: Callable[[Key, list[Piece]], list[Output]], budget: int, worker: Executor, threads: int = 1
    ) -> None:
        self.budget, self._run, self._worker, self._threads = budget, run, worker, threads
        self._lock = threading.Lock()
        self._callers: deque[tuple[Key, deque[tuple[Piece, Future[Output]]]]] = deque()
        self._queued = 0

    def submit(self, key: Key, pieces: Sequence[Piece]) -> list[Future[Output]]:
        """A future for each piece. One that is cancelled before its batch starts costs nothing."""
        futures: list[Future[Output]] = [Future() for _ in pieces]
        tokens = sum(piece.tokens for piece in pieces)
        with self._lock:
            if self._queued + tokens > MAX_QUEUED_TOKENS:
                raise OverloadError("the embedder's queue is full; try again later")
            if pieces:
                self._callers.appendleft((key, deque(zip(pieces, futures, strict=True))))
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

    def _settle(self, key: Key, pieces: list[Piece], futures: list[Future[Output]]) -> None:
        """A batch that fails is run again in halves, so a piece fails only for its own fault."""
        tokens = sum(piece.tokens for piece in pieces)
        BATCHES.observe(tokens)
        try:
            outputs = self._run(key, pieces)
        except Exception as error:
            is_full = isinstance(error, OutOfMemoryError)
            if len(pieces) == 1:  # it is raised again in the caller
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
        for half in (slice(len(pieces) // 2), slice(len(pieces) // 2, None)):
            self._settle(key, pieces[half], futures[half])

    def _take(self) -> tuple[Key, list[Piece], list[Future[Output]]] | None:
        """One piece from each caller in turn, until the next one does not fit. That caller starts the next batch."""
        with self._lock:
            if not self._callers:
                return None
            key, room = self._callers[0][0], self.budget
            pieces: list[Piece] = []
            futures: list[Future[Output]] = []
            while self._callers:
                their_key, waiting = self._callers[0]
                if their_key != key or (pieces and waiting[0][0].tokens > room):
                    break
                piece, future = waiting.popleft()
                self._count(-piece.tokens)
                if future.set_running_or_notify_cancel():
                    pieces.append(piece)
                    futures.append(future)
                    room -= piece.tokens
                if waiting:
                    self._callers.rotate(-1)
                else:
                    self._callers.popleft()
            return key, pieces, futures

    def _count(self, tokens: int) -> None:
        self._queued += tokens
        QUEUED.set(self._queued)
