"""This module gathers the work of many callers into batches, in which they take turns."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, NamedTuple, TypeVar

from plmsearch.errors import OverloadError

Key = TypeVar("Key", bound=Hashable)
Item = TypeVar("Item")
Output = TypeVar("Output")

log = logging.getLogger(__name__)

RECOVERY_BATCHES = 16  # a lowered budget doubles after this many good batches, so lasting shortage wastes 1 try in 17


class _Task(NamedTuple, Generic[Item, Output]):
    item: Item
    tokens: int
    future: Future[Output]


class Batcher(Generic[Key, Item, Output]):
    """A batcher runs items in batches, on threads of its own.

    Only items that have the same key can share a batch. The keys take turns batch by batch, and within
    a key the callers take turns item by item. So batches are full, and nobody waits behind a bulk job.

    Parameters
    ----------
    prepare
        This returns the function that turns a batch for a key into one output for each item. It is
        called on the thread that will run the batch. If it fails, so does every item of the batch.
        The function that it returns raises OverloadError if a batch is too large for the memory.
    count_tokens
        This returns the size of an item.
    max_tokens
        The budget of a batch. An item that is larger goes alone.
    threads
        The number of batches that run at once.
    name
        The name of those threads.

    Attributes
    ----------
    budget
        The present budget, which is below `max_tokens` for a while after memory ran out.
    """

    def __init__(
        self,
        prepare: Callable[[Key], Callable[[list[Item]], list[Output]]],
        count_tokens: Callable[[Item], int],
        max_tokens: int,
        threads: int = 1,
        name: str = "batch",
    ) -> None:
        self.budget = max_tokens
        self._max_tokens = max_tokens
        self._good_batches = 0  # since the budget last changed
        self._prepare = prepare
        self._count_tokens = count_tokens
        self._pool = ThreadPoolExecutor(threads, name)
        self._idle_threads = threads
        self._lines: dict[Key, _Line[Item, Output]] = {}  # in the order of their turns
        self._lock = threading.Lock()

    def submit(self, caller: Hashable, key: Key, items: Sequence[Item]) -> list[Future[Output]]:
        """Queue items behind the caller's earlier ones, and return a future for each.

        An item whose future is cancelled before its batch starts costs nothing.
        """
        tasks: list[_Task[Item, Output]] = [_Task(item, self._count_tokens(item), Future()) for item in items]
        if not tasks:
            return []
        with self._lock:
            self._lines.setdefault(key, _Line()).add(caller, tasks)
            while self._idle_threads:
                self._pool.submit(self._run_until_idle)
                self._idle_threads -= 1
        return [task.future for task in tasks]

    def close(self) -> None:
        """Cancel the items that are queued, and wait for the batches that have started."""
        with self._lock:
            for line in self._lines.values():
                line.cancel()
        self._pool.shutdown()

    def _run_until_idle(self) -> None:
        while next_batch := self._take_batch():
            key, batch = next_batch
            try:
                run = self._prepare(key)
            except Exception as error:
                for task in batch:
                    task.future.set_exception(error)
            else:
                self._settle(run, batch)

    def _take_batch(self) -> tuple[Key, list[_Task[Item, Output]]] | None:
        """Return the next key and its batch or, if nothing is queued, count this thread as idle and return None."""
        with self._lock:
            while self._lines:
                key = next(iter(self._lines))
                line = self._lines.pop(key)
                batch = line.take(self.budget)
                if line:
                    self._lines[key] = line
                if batch:
                    return key, batch
            self._idle_threads += 1
            return None

    def _settle(self, run: Callable[[list[Item]], list[Output]], batch: list[_Task[Item, Output]]) -> None:
        """Give each task its output or its error. A failed batch runs again in halves, so a bad item fails alone."""
        try:
            outputs = run([task.item for task in batch])
        except OverloadError as error:
            if len(batch) == 1:
                batch[0].future.set_exception(OverloadError(str(error)))  # a new error holds no tensors
                return
            self._lower_budget(sum(task.tokens for task in batch) // 2, error)
        except Exception as error:
            if len(batch) == 1:
                batch[0].future.set_exception(error)
                return
        else:
            self._count_good_batch()
            for task, output in zip(batch, outputs, strict=True):
                task.future.set_result(output)
            return
        # Only out here has the error let go of the failed batch's tensors.
        middle = len(batch) // 2
        self._settle(run, batch[:middle])
        self._settle(run, batch[middle:])

    def _lower_budget(self, tokens: int, cause: OverloadError) -> None:
        with self._lock:
            self.budget = min(self.budget, tokens)
            self._good_batches = 0
        log.warning("%s; batches have up to %s tokens for now", str(cause), self.budget)

    def _count_good_batch(self) -> None:
        with self._lock:
            self._good_batches += 1
            if self._good_batches == RECOVERY_BATCHES:
                self.budget = min(2 * self.budget, self._max_tokens)
                self._good_batches = 0


class _Line(Generic[Item, Output]):
    """The callers that wait under one key.

    Every other turn goes to a caller that has not had one yet. So a single query is served at once however
    many bulk jobs there are, and a stream of single queries cannot starve those.
    """

    def __init__(self) -> None:
        self._tasks: dict[Hashable, deque[_Task[Item, Output]]] = {}
        self._newcomers: deque[Hashable] = deque()
        self._regulars: deque[Hashable] = deque()
        self._newcomer_is_due = True

    def __bool__(self) -> bool:
        return bool(self._tasks)

    def add(self, caller: Hashable, tasks: list[_Task[Item, Output]]) -> None:
        if caller not in self._tasks:
            self._tasks[caller] = deque()
            self._newcomers.append(caller)
        self._tasks[caller].extend(tasks)

    def cancel(self) -> None:
        for tasks in self._tasks.values():
            for task in tasks:
                task.future.cancel()

    def take(self, budget: int) -> list[_Task[Item, Output]]:
        """Start a task of each caller in turn, until the next one does not fit. That one starts the next batch."""
        batch: list[_Task[Item, Output]] = []
        while self._tasks:
            callers = self._callers_due()
            task = self._tasks[callers[0]][0]
            if batch and task.tokens > budget:
                break
            self._end_turn(callers)
            if task.future.set_running_or_notify_cancel():
                batch.append(task)
                budget -= task.tokens
        return batch

    def _callers_due(self) -> deque[Hashable]:
        if self._newcomers and (self._newcomer_is_due or not self._regulars):
            return self._newcomers
        return self._regulars

    def _end_turn(self, callers: deque[Hashable]) -> None:
        """Remove the first caller's first task, and send that caller to the back if it has more."""
        caller = callers.popleft()
        self._tasks[caller].popleft()
        if self._tasks[caller]:
            self._regulars.append(caller)
        else:
            del self._tasks[caller]
        self._newcomer_is_due = callers is self._regulars
