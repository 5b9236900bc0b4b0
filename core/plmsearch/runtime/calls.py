"""The call that a piece of work belongs to: its id, its deadline, and whether its caller has left."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import TypeVar

from plmsearch.errors import CancelledError

T = TypeVar("T")
R = TypeVar("R")

REQUEST_ID_KEY = "x-request-id"  # in gRPC metadata


class Call:
    def __init__(self, request_id: str = "", seconds: float = float("inf")) -> None:
        self.id, self._deadline = request_id, time.monotonic() + seconds
        self._ended = threading.Event()
        self._stoppers: dict[object, Callable[[], object]] = {}

    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def end(self) -> None:
        """Stop whatever is still being done for it."""
        self._ended.set()
        for stop in list(self._stoppers.values()):
            stop()

    def check(self) -> None:
        if self._ended.is_set():
            raise CancelledError("the call was cancelled, or its deadline passed")

    def sleep(self, seconds: float) -> None:
        self._ended.wait(seconds)
        self.check()

    @contextmanager
    def stopping(self, stop: Callable[[], object]) -> Iterator[None]:
        """`stop` is called if the call ends within the block, and always as the block ends."""
        self._stoppers[key := object()] = stop
        try:
            self.check()
            yield
        except Exception:
            self.check()  # what fails for being stopped has no other cause
            raise
        finally:
            del self._stoppers[key]
            stop()


_ENDLESS = Call()  # outside a server
CURRENT_CALL = ContextVar("call", default=_ENDLESS)


def ordered_map(pool: Executor, ahead: int, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map` on a pool, as part of the current call.

    Only `ahead` items are in the pool at a time. So memory does not grow with the input, and a small
    job never waits behind all of a large one.
    """
    call = CURRENT_CALL.get()
    if isinstance(items, list) and len(items) == 1:  # not worth a change of thread
        call.check()
        yield function(items[0])
        return
    running: deque[Future[R]] = deque()
    with call.stopping(lambda: [future.cancel() for future in list(running)]):
        for item in items:
            running.append(pool.submit(copy_context().run, function, item))
            while running and (running[0].done() or len(running) >= ahead):
                call.check()
                yield running[0].result()
                running.popleft()
        while running:
            call.check()
            yield running[0].result()
            running.popleft()
