"""This module admits work by the memory that it is expected to need.

A service estimates what a request will take, and calls `reserve_memory` before it starts on it.
"""

import ctypes
import platform
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from plmsearch.errors import InputError, OverloadError
from plmsearch.runtime.calls import CURRENT_CALL
from plmsearch.server.limits import MIB

SMALL_CALLS_SHARE = 0.25  # of a budget, set aside so that a single query never waits behind bulk jobs
# A single query of a large database needs more than that. Such modest calls pass the line, within a part of the rest.
MODEST_CALLS_SHARE = 1 / 6
MIN_MODEST_CALLS = 4  # a call is modest if this many of its size fit that part
MAX_WAIT_SECONDS = 120.0  # the first in line holds up the rest, so it must not wait for a stalled reader for ever
_NO_ROOM = "the server's memory is taken by other large requests; try again later"

MALLOC_ARENAS = 2
_M_ARENA_MAX = -8  # from glibc's malloc.h

# The guard sets this for each call that it admits. Outside a server, memory is the caller's own affair.
CURRENT_RESERVER: ContextVar[Callable[[int], None] | None] = ContextVar("reserver", default=None)


def reserve_memory(size: int) -> None:
    """Wait for `size` bytes of the server's memory, and keep them until the current call ends.

    A call reserves once, for all its work. Calls that held some memory while they waited for more could deadlock.
    """
    reserve = CURRENT_RESERVER.get()
    if reserve:
        reserve(size)


def share_freed_memory_between_threads() -> None:
    """Limit the number of glibc's arenas. Call this before the process starts its threads.

    By default threads allocate from many arenas, and each keeps what was freed in it. With 64 large requests
    at once, that doubled a gateway's memory.
    """
    library, _ = platform.libc_ver()
    if library == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, MALLOC_ARENAS)


class MemoryBudget:
    """`total` bytes, shared by up to `max_calls` calls.

    Each call has a small allowance, which is always there. Calls that need more share the rest in the order
    of their arrival, so that smaller ones cannot starve a large one. Up to `max_waiting` of them wait. They leave
    some room for modest calls, which need not wait in line while that room lasts.
    """

    def __init__(self, total: int, max_calls: int, max_waiting: int) -> None:
        self._allowance = int(SMALL_CALLS_SHARE * total / max_calls)
        self._shared = total - self._allowance * max_calls
        self._free = self._shared
        self._modest_room = int(MODEST_CALLS_SHARE * self._shared)  # what is left of their part
        self._max_modest_size = self._modest_room // MIN_MODEST_CALLS
        self._max_waiting = max_waiting
        self._queue: deque[object] = deque()
        self._changed = threading.Condition()

    @contextmanager
    def reserved(self, size: int) -> Iterator[None]:
        """Hold `size` bytes within the block.

        Raises
        ------
        InputError
            If there can never be room.
        OverloadError
            If too many calls are waiting, or the wait is too long.
        """
        if size <= self._allowance:
            yield
            return
        if size > self._shared:
            raise InputError(
                f"the request needs about {size // MIB:,} MiB, and the server has {self._shared // MIB:,} MiB for one; "
                "ask for fewer hits, candidates or targets, or raise `serve --memory`"
            )
        passed_the_line = self._take(size)
        try:
            yield
        finally:
            with self._changed:
                self._free += size
                if passed_the_line:
                    self._modest_room += size
                self._changed.notify_all()

    def _take(self, size: int) -> bool:
        """Take `size` bytes, and return whether they came from the room for modest calls."""
        with self._changed:
            is_modest = size <= min(self._max_modest_size, self._modest_room, self._free)
            if is_modest:
                self._modest_room -= size
            elif self._queue or not self._fits(size):
                self._wait_in_line(size)
            self._free -= size
            return is_modest

    def _fits(self, size: int) -> bool:
        """Return whether a call can start and leave the modest ones their room, or all of it that its size allows."""
        return min(size + self._modest_room, self._shared) <= self._free

    def _wait_in_line(self, size: int) -> None:
        if len(self._queue) >= self._max_waiting:
            raise OverloadError(_NO_ROOM)
        call = CURRENT_CALL.get()
        give_up_at = time.monotonic() + MAX_WAIT_SECONDS
        ticket = object()
        self._queue.append(ticket)
        try:
            with call.stopping(self._wake_all):  # this also wakes the next in line as the block ends
                while self._queue[0] is not ticket or not self._fits(size):
                    call.check()
                    if not self._changed.wait(give_up_at - time.monotonic()):
                        raise OverloadError(_NO_ROOM)
        finally:
            self._queue.remove(ticket)

    def _wake_all(self) -> None:
        with self._changed:
            self._changed.notify_all()
