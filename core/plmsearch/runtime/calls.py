"""This module lets work know the call that it belongs to: its id, its deadline, and whether its caller has left."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import TypeVar

from plmsearch.errors import CancelledError

Item = TypeVar("Item")
Output = TypeVar("Output")

REQUEST_ID_KEY = "x-request-id"  # in gRPC metadata


class Call:
    """A request that a server is working on, which has `seconds` until its deadline."""

    def __init__(self, request_id: str = "", seconds: float = float("inf")) -> None:
        self.id = request_id
        self._deadline = time.monotonic() + seconds
        self._ended = threading.Event()
        self._stop_callbacks: dict[object, Callable[[], object]] = {}

    def seconds_left(self) -> float:
        """Return the time until the deadline, which is negative once that has passed."""
        return self._deadline - time.monotonic()

    def end(self) -> None:
        """Stop whatever is still being done for this call."""
        self._ended.set()
        for stop in list(self._stop_callbacks.values()):
            stop()

    def check(self) -> None:
        """Raise CancelledError if the call has ended."""
        if self._ended.is_set():
            raise CancelledError("the call was cancelled, or its deadline passed")

    def sleep(self, seconds: float) -> None:
        """Wait for this long, but raise CancelledError as soon as the call ends."""
        self._ended.wait(seconds)
        self.check()

    @contextmanager
    def stopping(self, stop: Callable[[], object]) -> Iterator[None]:
        """Call `stop` if the call ends within the block, and in any case as the block ends."""
        key = object()
        self._stop_callbacks[key] = stop
        try:
            self.check()
            yield
        except Exception:
            self.check()  # work that fails because it was stopped is reported as cancelled
            raise
        finally:
            del self._stop_callbacks[key]
            stop()


_ENDLESS_CALL = Call()  # work outside a server has no deadline, and nothing cancels it
CURRENT_CALL = ContextVar("call", default=_ENDLESS_CALL)


def ordered_map(
    pool: Executor, ahead: int, function: Callable[[Item], Output], items: Iterable[Item]
) -> Iterator[Output]:
    """Yield `function(item)` for each item in order, computing them on a pool as part of the current call.

    At most `ahead` items are in the pool at a time. So memory does not grow with the input, and a small
    job never waits behind all of a large one.
    """
    call = CURRENT_CALL.get()
    if isinstance(items, list) and len(items) == 1:  # one item is not worth a change of thread
        call.check()
        yield function(items[0])
        return
    running: deque[Future[Output]] = deque()

    def cancel_running() -> None:
        for future in list(running):
            future.cancel()

    def take_oldest() -> Output:
        call.check()
        output = running[0].result()  # it stays in `running` until it is done, so that it can be cancelled
        running.popleft()
        return output

    with call.stopping(cancel_running):
        for item in items:
            running.append(pool.submit(copy_context().run, function, item))
            while running and (running[0].done() or len(running) >= ahead):
                yield take_oldest()
        while running:
            yield take_oldest()
