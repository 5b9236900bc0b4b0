"""This module shares the aligner's threads and working memory among all its callers.

A job starts once its memory is free. It then runs one slice at a time, and goes to the back of the queue
after each. So a small search waits only some milliseconds for a long alignment, and a cancelled job stops
as soon.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from plmsearch.runtime.calls import CURRENT_CALL
from plmsearch_aligner.jobs import Job

T = TypeVar("T")
R = TypeVar("R")

MEMORY_BYTES = 2**30  # for all running jobs together
BRIEF_MEMORY_BYTES = 2**28  # long jobs leave this much alone; the rest holds the largest pair of the paper's scoring
MAX_BRIEF_SLICES = 100  # a job of up to this many is over in about half a second


class _Task:
    """A job that was handed to the scheduler. Its future stays pending to the end, so it can always be cancelled."""

    def __init__(self, job: Job[Any]) -> None:
        self.job = job
        self.future: Future[None] = Future()
        self.is_brief = job.slice_count <= MAX_BRIEF_SLICES and job.memory_bytes <= BRIEF_MEMORY_BYTES
        # A job that needed more than the long jobs' share would never start. It takes the whole share instead.
        self.memory_bytes = min(job.memory_bytes, MEMORY_BYTES - BRIEF_MEMORY_BYTES)

    def settle(self, error: Exception | None) -> None:
        """Wake the caller, unless it has left."""
        if not self.future.set_running_or_notify_cancel():
            return
        if error is None:
            self.future.set_result(None)
        else:
            self.future.set_exception(error)


class _Memory:
    """The account of the working memory, with the tasks that wait for some. It is not thread-safe.

    Brief and long tasks wait in separate lines, and each kind has a share that the other cannot keep from it.
    So a search never waits for a long alignment to end, and a stream of searches never shuts one out.
    """

    def __init__(self) -> None:
        self._brief_line: deque[_Task] = deque()
        self._long_line: deque[_Task] = deque()
        self._brief_bytes = 0
        self._long_bytes = 0

    def line_of(self, task: _Task) -> deque[_Task]:
        return self._brief_line if task.is_brief else self._long_line

    def take(self, task: _Task) -> bool:
        """Reserve a task's memory if it is free, and return whether it was."""
        if self._brief_bytes + self._long_bytes + task.memory_bytes > MEMORY_BYTES:
            return False
        if task.is_brief:
            if self._long_line and self._brief_bytes + task.memory_bytes > BRIEF_MEMORY_BYTES:
                return False
            self._brief_bytes += task.memory_bytes
        else:
            if self._long_bytes + task.memory_bytes > MEMORY_BYTES - BRIEF_MEMORY_BYTES:
                return False
            self._long_bytes += task.memory_bytes
        return True

    def give_back(self, task: _Task) -> None:
        if task.is_brief:
            self._brief_bytes -= task.memory_bytes
        else:
            self._long_bytes -= task.memory_bytes

    def admit(self) -> Iterator[_Task]:
        """Yield each task whose turn has come, with its memory reserved."""
        for line in (self._long_line, self._brief_line):
            while line and self.take(line[0]):
                yield line.popleft()


class Scheduler:
    """A pool of `threads` threads that runs jobs in turn, within MEMORY_BYTES."""

    def __init__(self, threads: int) -> None:
        self._pool = ThreadPoolExecutor(threads, "aligner")
        self._jobs_ahead = 2 * threads  # of one caller: enough to keep every thread busy
        self._may_use_every_core = threads >= (os.cpu_count() or 1)
        self._memory = _Memory()
        self._lock = threading.Lock()

    def map(self, function: Callable[[Job[T]], R], jobs: Sequence[Job[T]]) -> Iterator[R]:
        """Run the jobs as part of the current call, and yield `function` of each in order, once it has finished."""
        call = CURRENT_CALL.get()
        if len(jobs) == 1 and self._run_on_this_thread(jobs[0]):
            yield function(jobs[0])
            return

        tasks: deque[_Task] = deque()

        def wait_for_oldest() -> R:
            call.check()
            tasks[0].future.result()
            return function(tasks.popleft().job)

        with call.stopping(lambda: self._abandon(list(tasks))):
            for job in jobs:
                tasks.append(self._submit(job))
                if len(tasks) >= self._jobs_ahead:
                    yield wait_for_oldest()
            while tasks:
                yield wait_for_oldest()

    def close(self) -> None:
        """Stop the threads. Jobs that have not finished fail at their next slice."""
        self._pool.shutdown()

    def _run_on_this_thread(self, job: Job[T]) -> bool:
        """Run a job that is not worth a change of thread, if a core and its memory are to be had. Return if it ran."""
        if job.slice_count > 1 or not self._may_use_every_core:
            return False
        task = _Task(job)
        with self._lock:
            if self._memory.line_of(task) or not self._memory.take(task):
                return False
        try:
            job.result()
        finally:
            self._release(task)
        return True

    def _submit(self, job: Job[T]) -> _Task:
        task = _Task(job)
        with self._lock:
            self._memory.line_of(task).append(task)
            self._start_waiting_tasks()
        return task

    def _start_waiting_tasks(self) -> None:
        """Start every task that now has room. The caller holds the lock."""
        for task in self._memory.admit():
            try:
                self._pool.submit(self._run_slice, task)
            except RuntimeError as error:  # the pool has been shut down
                self._memory.give_back(task)
                task.settle(error)

    def _run_slice(self, task: _Task) -> None:
        failure = None
        try:
            if not task.future.cancelled():
                task.job.advance()
                if not task.job.is_finished:
                    self._pool.submit(self._run_slice, task)
                    return
        except Exception as error:
            failure = error
        self._release(task)
        task.settle(failure)

    def _release(self, task: _Task) -> None:
        task.job.close()
        with self._lock:
            self._memory.give_back(task)
            self._start_waiting_tasks()

    def _abandon(self, tasks: list[_Task]) -> None:
        """Drop tasks whose caller has left. Those that have started give their memory back at their next slice."""
        with self._lock:
            for task in tasks:
                task.future.cancel()
                line = self._memory.line_of(task)
                if task in line:
                    line.remove(task)
            self._start_waiting_tasks()
