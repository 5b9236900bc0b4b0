"""This module bounds how many calls may wait on their callers, without letting idle callers lock others out."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from plmsearch.runtime.calls import CURRENT_CALL


@dataclass(frozen=True, eq=False)
class _Occupant:
    keeps_seat_until: float
    evict: Callable[[], object]


class Seats:
    """A number of places for calls. When all are taken, a new call gets the place of the oldest.

    A plain limit would not do, since callers that open a call and then fall silent could fill it for good.
    A call is not evicted in its first `grace_seconds`; the new call waits that long.
    """

    def __init__(self, count: int, grace_seconds: float = 0.0) -> None:
        self._count = count
        self._grace_seconds = grace_seconds
        self._occupants: list[_Occupant] = []  # oldest first
        self._changed = threading.Condition()

    @contextmanager
    def taken(self, evict: Callable[[], object]) -> Iterator[None]:
        """Hold a seat within the block. If it is given to another call, `evict` must make the block end."""
        with self._changed:
            if len(self._occupants) >= self._count:
                self._free_a_seat()
            occupant = _Occupant(time.monotonic() + self._grace_seconds, evict)
            self._occupants.append(occupant)
        try:
            yield
        finally:
            with self._changed:
                if occupant in self._occupants:
                    self._occupants.remove(occupant)
                    self._changed.notify_all()

    def _free_a_seat(self) -> None:
        call = CURRENT_CALL.get()
        with call.stopping(self._wake_all):
            while len(self._occupants) >= self._count:
                call.check()
                grace_left = self._occupants[0].keeps_seat_until - time.monotonic()
                if grace_left > 0:
                    self._changed.wait(grace_left)
                else:
                    self._occupants.pop(0).evict()

    def _wake_all(self) -> None:
        with self._changed:
            self._changed.notify_all()
