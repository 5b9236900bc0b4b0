"""This module defines a job: alignment work that can be paused, and whose memory is known before it starts."""

from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Generic, Protocol, TypeVar

from plmsearch.runtime.calls import CURRENT_CALL

T = TypeVar("T")
R = TypeVar("R")

Slices = Generator[None, None, T]  # it pauses between slices of work, and returns the result


class Job(Generic[T]):
    """A computation that runs in slices of some milliseconds each.

    Parameters
    ----------
    slices
        A generator that has not started, and so holds no working memory yet.
    slice_count
        An estimate of the number of slices.
    memory_bytes
        The most memory that the generator holds at once.
    """

    def __init__(self, slices: Slices[T], slice_count: int, memory_bytes: int) -> None:
        self.slice_count = slice_count
        self.memory_bytes = memory_bytes
        self.is_finished = False
        self._slices = slices
        self._result: T

    def advance(self) -> None:
        """Run the next slice."""
        try:
            next(self._slices)
        except StopIteration as stop:
            self._result = stop.value
            self.is_finished = True

    def result(self) -> T:
        """Run any slices that are left and return the result. Stop early if the current call is cancelled."""
        while not self.is_finished:
            CURRENT_CALL.get().check()
            self.advance()
        return self._result

    def close(self) -> None:
        """Free the working memory of a job that will not be finished."""
        self._slices.close()


class Map(Protocol):
    """A function that runs jobs: the built-in `map`, a thread pool's or the scheduler's."""

    def __call__(self, function: Callable[[Job[T]], R], jobs: Sequence[Job[T]], /) -> Iterable[R]: ...
