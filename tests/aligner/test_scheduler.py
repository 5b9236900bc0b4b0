"""Sharing the aligner's threads and memory. Slices are counted and memory is traced, but nothing is timed."""

import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context

import numpy as np
import pytest

from plmsearch.contracts import EmbeddedProtein, Embedding
from plmsearch.errors import CancelledError
from plmsearch.hits import MAX_PAPER_LENGTH
from plmsearch.model.codes import CODE_WIDTH, VECTOR_WIDTH, Scoring
from plmsearch.proteins.records import MAX_RESIDUES
from plmsearch.runtime.calls import CURRENT_CALL, Call
from plmsearch_aligner import blosum, long_pairs, paper
from plmsearch_aligner.code_query import CodeQuery, HspQuery
from plmsearch_aligner.jobs import Job
from plmsearch_aligner.scheduler import BRIEF_MEMORY_BYTES, MEMORY_BYTES, Scheduler
from plmsearch_aligner.targets import TargetSpans
from support import eventually

LONG_MEMORY_BYTES = MEMORY_BYTES - BRIEF_MEMORY_BYTES
PATIENCE = 120  # seconds after which something is taken to hang


@pytest.fixture
def callers():
    with ThreadPoolExecutor(64) as pool:
        yield pool


@pytest.fixture
def scheduler(callers):
    """It is closed before the callers are waited for, so a failed test does not hang."""
    scheduler = Scheduler(threads=1)
    yield scheduler
    scheduler.close()


def start(callers, scheduler, jobs):
    """Run jobs for a new call on another thread. Return the call and the future of its results."""
    call = Call()

    def run():
        CURRENT_CALL.set(call)
        return list(scheduler.map(Job.result, jobs))

    return call, callers.submit(Context().run, run)


class EndlessJob(Job):
    def __init__(self, memory_bytes):
        super().__init__(self._spin(), 10**6, memory_bytes)
        self.started = threading.Event()
        self.stopped = threading.Event()

    def _spin(self):
        self.started.set()
        try:
            while True:
                yield
        finally:
            self.stopped.set()


def brief_job(compute, memory_bytes=1_000):
    def slices():
        yield
        return compute()

    return Job(slices(), 2, memory_bytes)


def jobs_of(work, query_length, target_lengths):
    """Return the jobs that one kind of work is cut into, without running them."""
    sequence = "M" * query_length
    if work == "paper":
        query, target = (np.ones((length, 64), np.float16) for length in (query_length, *target_lengths))
        return [paper.alignment_job(query, target, "global", sequence, "M" * len(target))]

    class CollectedError(Exception):
        pass

    def collect(_, jobs):
        raise CollectedError(jobs)

    codes = np.zeros((max(query_length, *target_lengths), CODE_WIDTH), np.int8)
    vectors = np.eye(1, VECTOR_WIDTH, dtype=np.float32)
    query, *proteins = (
        EmbeddedProtein("M" * length, Embedding(codes[:length], vectors)) for length in (query_length, *target_lengths)
    )
    targets = TargetSpans.of_embedded(proteins)
    end_to_end = CodeQuery(query, Scoring(0.1, 0.5, 0.05), "global", collect)
    local = HspQuery(query, Scoring(-0.1, 0.5, 0.05), collect)  # every pair of residues gains, so its paths are long
    run = {
        "score": lambda: end_to_end.scores(targets),
        "trace": lambda: end_to_end.alignments(targets),
        "trace again": lambda: local.alignments(targets.excluding(np.ones((len(targets), 3, 4), np.int32))),
        "blosum62": lambda: blosum.query(sequence, mapper=collect).scores(targets),
    }[work]
    with pytest.raises(CollectedError) as collected:
        run()
    return collected.value.args[0]


def test_a_search_gets_a_turn_while_long_jobs_hold_the_thread_and_their_memory(callers, scheduler):
    running, waiting = EndlessJob(LONG_MEMORY_BYTES), EndlessJob(LONG_MEMORY_BYTES)
    call, _ = start(callers, scheduler, [running])
    assert running.started.wait(PATIENCE)
    start(callers, scheduler, [waiting])

    _, search = start(callers, scheduler, [brief_job(lambda n=n: n, BRIEF_MEMORY_BYTES) for n in range(5)])
    assert search.result(PATIENCE) == [0, 1, 2, 3, 4]
    assert not waiting.started.is_set()

    call.end()
    assert waiting.started.wait(PATIENCE)
    assert running.stopped.is_set()


def test_a_caller_that_leaves_while_waiting_for_memory_gives_up_its_place(callers, scheduler):
    running, too_large, small = EndlessJob(1_000), EndlessJob(LONG_MEMORY_BYTES), EndlessJob(1_000)
    start(callers, scheduler, [running])
    assert running.started.wait(PATIENCE)
    call, results = start(callers, scheduler, [too_large])
    eventually(lambda: scheduler._memory._long_line)
    start(callers, scheduler, [small])

    call.end()
    with pytest.raises(CancelledError):
        results.result(PATIENCE)
    assert small.started.wait(PATIENCE)
    assert not too_large.started.is_set()


def test_the_jobs_of_many_callers_never_hold_more_than_the_budget(callers, scheduler, rng):
    held, totals = [], []

    def slices(memory_bytes):
        held.append(memory_bytes)
        for _ in range(20):
            totals.append(sum(held))
            yield
        held.remove(memory_bytes)
        return memory_bytes

    sizes = rng.integers(LONG_MEMORY_BYTES, size=(64, 3)).tolist()
    calls = [start(callers, scheduler, [Job(slices(size), 20, size) for size in row]) for row in sizes]
    assert [results.result(PATIENCE) for _, results in calls] == sizes
    assert LONG_MEMORY_BYTES < max(totals) <= MEMORY_BYTES


def test_a_failed_job_raises_in_its_caller_and_frees_its_memory(scheduler):
    with pytest.raises(ZeroDivisionError):
        list(scheduler.map(Job.result, [brief_job(lambda: 1 / 0, LONG_MEMORY_BYTES)]))
    assert list(scheduler.map(Job.result, [brief_job(lambda: 1, LONG_MEMORY_BYTES)])) == [1]


@pytest.mark.parametrize("work", ["score", "trace", "blosum62", "paper"])
def test_the_largest_pair_stops_within_a_slice_of_being_cancelled(callers, scheduler, work):
    length = MAX_PAPER_LENGTH if work == "paper" else MAX_RESIDUES
    (job,) = jobs_of(work, length, [length])
    advance, slices_run, started = job.advance, [], threading.Event()

    def advance_then_leave():
        started.wait(PATIENCE)
        advance()
        slices_run.append(job.is_finished)
        if len(slices_run) == 2:
            call.end()

    job.advance = advance_then_leave
    call, results = start(callers, scheduler, [job])
    started.set()
    with pytest.raises(CancelledError):
        results.result(PATIENCE)
    assert list(scheduler.map(Job.result, [brief_job(lambda: 1, LONG_MEMORY_BYTES)])) == [1]
    assert slices_run == [False, False]


@pytest.mark.parametrize(
    ("work", "query_length", "target_lengths"),
    [
        ("trace", MAX_RESIDUES, [MAX_RESIDUES] * 40),
        ("trace", MAX_RESIDUES, [1] * 10_000),
        ("trace", 1, [MAX_RESIDUES] * 100),
        ("paper", MAX_PAPER_LENGTH, [MAX_PAPER_LENGTH]),
        ("paper", MAX_PAPER_LENGTH**2 // MAX_RESIDUES, [MAX_RESIDUES]),
    ],
)
def test_no_job_within_the_limits_needs_more_than_the_budget(work, query_length, target_lengths):
    assert max(job.memory_bytes for job in jobs_of(work, query_length, target_lengths)) <= LONG_MEMORY_BYTES


@pytest.mark.parametrize(
    ("work", "query_length", "target_lengths"),
    [
        ("score", 20_000, [100]),
        ("trace", 20_000, [2] * 100),
        ("trace", 1_500, [1_500] * 32),
        ("trace again", 20_000, [2] * 100),
        ("trace again", 1_500, [1_500] * 32),
        ("paper", 1_500, [1_500]),
    ],
    ids=["scores", "paths", "checkpoints", "paths with regions", "checkpoints with regions", "paper"],
)
def test_a_job_takes_no_more_memory_than_it_declares(monkeypatch, work, query_length, target_lengths):
    monkeypatch.setattr(long_pairs, "BLOCK_CELLS", 1)
    jobs_of(work, query_length, target_lengths)[0].result()  # loading a kernel takes memory too
    job = jobs_of(work, query_length, target_lengths)[0]
    tracemalloc.start()
    try:
        job.result()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert 0.4 * job.memory_bytes < peak < 1.05 * job.memory_bytes  # the margin is for Python's own objects
