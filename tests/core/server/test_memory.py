from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from contextvars import Context

import pytest

from plmsearch.errors import CancelledError, InputError, OverloadError
from plmsearch.runtime.calls import CURRENT_CALL, Call
from plmsearch.server import memory
from plmsearch.server.limits import MIB
from plmsearch.server.memory import MemoryBudget
from support import eventually


@pytest.fixture
def budget():
    """Each of 10 calls has an allowance of 10 MiB, and they share 300 MiB."""
    return MemoryBudget(400 * MIB, max_calls=10, max_waiting=2)


@pytest.fixture
def pool():
    with ThreadPoolExecutor(2) as threads:
        yield threads


def use(budget, mebibytes, served=None):
    with budget.reserved(mebibytes * MIB):
        if served is not None:
            served.append(mebibytes)


def queue_up(pool, budget, function, *arguments):
    """Submit a function, and return its future once it waits for memory."""
    waiting = len(budget._queue)
    future = pool.submit(function, *arguments)
    eventually(lambda: len(budget._queue) > waiting)
    return future


def test_a_large_call_is_not_overtaken_and_a_small_one_never_waits(budget, pool):
    served = []
    with budget.reserved(200 * MIB):
        large = queue_up(pool, budget, use, budget, 300, served)
        medium = queue_up(pool, budget, use, budget, 50, served)  # there is room for it, but it came second
        use(budget, 10, served)
        with pytest.raises(OverloadError, match="other large requests"):
            use(budget, 13)
    large.result()
    medium.result()
    assert served == [10, 300, 50]


def test_a_modest_call_passes_large_ones_that_fill_the_rest(budget, pool):
    served = []
    with budget.reserved(125 * MIB), budget.reserved(125 * MIB):
        large = queue_up(pool, budget, use, budget, 40, served)  # it would take the room of the modest calls
        use(budget, 12, served)
    large.result()
    assert served == [12, 40]


def test_a_call_that_can_never_fit_is_told_what_it_needs(budget):
    with pytest.raises(InputError, match=r"about 301 MiB, and the server has 300 MiB.*--memory"):
        use(budget, 301)


def test_a_caller_that_leaves_gives_up_its_turn(budget, pool):
    call = Call()
    context = Context()
    context.run(CURRENT_CALL.set, call)
    with budget.reserved(200 * MIB):
        leaving = queue_up(pool, budget, context.run, use, budget, 300)
        behind = queue_up(pool, budget, use, budget, 50)
        call.end()
        with pytest.raises(CancelledError):
            leaving.result(60)
        behind.result(60)


def test_a_wait_has_an_end_and_memory_returns_after_a_failure(budget, monkeypatch):
    monkeypatch.setattr(memory, "MAX_WAIT_SECONDS", 0.01)
    with ExitStack() as stack:
        stack.enter_context(pytest.raises(OverloadError))
        stack.enter_context(budget.reserved(200 * MIB))
        use(budget, 200)
    use(budget, 300)
