import threading
from concurrent.futures import wait
from functools import partial

import pytest

from plmsearch.errors import OverloadError, UnavailableError
from plmsearch_embedder.batcher import RECOVERY_BATCHES, Batcher


class HeldBatcher:
    """A batcher of letters, whose thread is busy until the block ends. The key says how a batch behaves."""

    def __init__(self, budget=3):
        self.batches = []
        self.futures = []
        self.batcher = Batcher(self.prepare, len, budget)
        self.is_held = threading.Event()
        self.gate = threading.Event()

    def __enter__(self):
        self.batcher.submit("holder", "hold", ["-"])
        self.is_held.wait()
        return self

    def __exit__(self, *_):
        self.gate.set()
        assert not wait(self.futures, timeout=60).not_done
        self.batcher.close()

    def submit(self, letters, key="model", caller=None):
        futures = self.batcher.submit(caller or object(), key, list(letters))
        self.futures += futures
        return futures

    def prepare(self, key):
        if key == "hold":
            self.is_held.set()
            self.gate.wait()
            return list
        if key == "offline":
            self.batches.append("download")
            raise UnavailableError("no network")
        return partial(self.run, key)

    def run(self, key, letters):
        self.batches.append("".join(letters))
        if key == "full" or (key == "tight" and len(letters) > 1):
            raise OverloadError("the GPU is out of memory")
        if "!" in letters:
            raise ZeroDivisionError
        return [letter.lower() for letter in letters]


def results(futures):
    return "".join(future.result() for future in futures)


def test_callers_share_batches_and_a_bulk_job_starves_nobody():
    with HeldBatcher() as held:
        bulk = held.submit("ABCDEFG")
        single = held.submit("Z")
    assert held.batches == ["ABZ", "CDE", "FG"]
    assert results(bulk + single) == "abcdefgz"


def test_a_crowd_of_single_queries_does_not_starve_a_bulk_job():
    with HeldBatcher(budget=4) as held:
        held.submit("ABCD")
        for letter in "UVWXYZ":
            held.submit(letter)
    assert held.batches == ["ABUC", "VDWX", "YZ"]


def test_a_caller_gets_no_more_turns_by_submitting_often():
    with HeldBatcher(budget=4) as held:
        for letter in "ABCDEF":
            held.submit(letter, caller="often")
        held.submit("YZ")
    assert held.batches == ["ABYC", "ZDEF"]


def test_callers_with_different_keys_take_turns_with_full_batches():
    with HeldBatcher() as held:
        held.submit("ABCDEFGHI", key="codes")
        held.submit("UVWXYZ", key="states")
    assert held.batches == ["ABC", "UVW", "DEF", "XYZ", "GHI"]


def test_cancelled_work_is_dropped():
    with HeldBatcher() as held:
        futures = held.submit("ABCD")
        futures[1].cancel()
    assert held.batches == ["ACD"]


def test_one_bad_item_fails_alone():
    with HeldBatcher() as held:
        (bad,) = held.submit("!")
        good = held.submit("AB")
    assert results(good) == "ab"
    assert isinstance(bad.exception(), ZeroDivisionError)


def test_a_failure_to_load_is_not_tried_again_for_each_item():
    with HeldBatcher() as held:
        futures = held.submit("ABC", key="offline")
    assert held.batches == ["download"]
    assert all(isinstance(future.exception(), UnavailableError) for future in futures)


def test_batches_shrink_when_memory_runs_out():
    with HeldBatcher() as held:
        futures = held.submit("ABCDE", key="tight")
    assert held.batches == ["ABC", "A", "BC", "B", "C", "D", "E"]
    assert results(futures) == "abcde"


def test_the_budget_recovers_after_a_spell_of_low_memory():
    with HeldBatcher(budget=8) as held:
        refused = held.submit("A" * 8, key="full")
        held.submit("B" * (7 * RECOVERY_BATCHES + 16))
    with pytest.raises(OverloadError, match="out of memory"):
        refused[0].result()
    sizes = [len(batch) for batch in held.batches if "B" in batch]
    assert sizes == [1] * RECOVERY_BATCHES + [2] * RECOVERY_BATCHES + [4] * RECOVERY_BATCHES + [8, 8]
