import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from plmsearch.errors import InputError, NotFoundError, OverloadError
from plmsearch_embedder.batcher import MAX_QUEUED_TOKENS, Batcher
from plmsearch_embedder.windows import Window


def test_an_embedding_does_not_depend_on_its_batch(local, model, queries):
    sequences = [query.sequence for query in queries]
    together = list(local.embedder.embed(model.fingerprint, [*sequences, sequences[1]]))
    (alone,) = local.embedder.embed(model.fingerprint, sequences[1:2])
    for embedding in (together[1], together[-1]):
        np.testing.assert_equal(vars(embedding), vars(alone))


def test_a_long_protein_is_embedded_to_its_end(local, model, targets):
    sequence, last = "".join(target.sequence for target in targets[:12]), targets[11].sequence
    assert len(sequence) > 2_000
    whole, alone = local.embedder.embed(model.fingerprint, [sequence, last], states=True)
    assert len(whole.codes) == len(whole.states) == len(sequence)
    products = whole.codes.astype(int) @ alone.codes.astype(int).T
    assert np.trace(products, len(last) - len(sequence)) == max(np.trace(products, -k) for k in range(len(sequence)))


def test_bad_requests_are_refused(local, model):
    with pytest.raises(NotFoundError):
        list(local.embedder.embed("unknown", ["MK"]))
    with pytest.raises(InputError, match="sequence 2"):
        list(local.embedder.embed(model.fingerprint, ["MK", "M1"]))


class Held:
    """A batcher with room for three windows, whose worker waits until the block ends."""

    def __enter__(self):
        self.batches, self.gate, self.worker = [], threading.Event(), ThreadPoolExecutor(1)
        self.worker.submit(self.gate.wait)
        self.batcher = Batcher(self.run, 9, self.worker)
        return self

    def __exit__(self, *_):
        self.gate.set()
        self.worker.shutdown()

    def submit(self, letters, key="model"):
        return self.batcher.submit(key, [Window(letter, slice(0, 1)) for letter in letters])

    def run(self, key, windows):
        self.batches.append("".join(window.sequence for window in windows))
        if key == "large" and len(windows) > 1:
            raise torch.OutOfMemoryError
        return [1 / 0 if key == "broken" or window.sequence == "!" else window.sequence.lower() for window in windows]


def test_callers_share_batches_and_a_bulk_job_starves_nobody():
    with Held() as held:
        bulk, single = held.submit("ABCDEFG"), held.submit("Z")
    assert held.batches == ["ZAB", "CDE", "FG"]
    assert [future.result() for future in bulk + single] == list("abcdefgz")


def test_cancelled_work_is_dropped_and_a_failure_stays_with_its_batch():
    with Held() as held:
        futures, broken = held.submit("ABC"), held.submit("X", key="broken")
        futures[1].cancel()
    assert sorted(held.batches) == ["AC", "X"]
    assert futures[2].result() == "c"
    assert isinstance(broken[0].exception(), ZeroDivisionError)


def test_one_bad_piece_fails_alone():
    with Held() as held:
        bad, good = held.submit("!"), held.submit("AB")
    assert [future.result() for future in good] == ["a", "b"]
    assert isinstance(bad[0].exception(), ZeroDivisionError)


def test_batches_shrink_when_memory_runs_out():
    with Held() as held:
        futures = held.submit("ABCDE", key="large")
    assert held.batches == ["ABC", "A", "BC", "B", "C", "D", "E"]
    assert [future.result() for future in futures] == list("abcde")


def test_a_full_queue_refuses_at_once():
    with Held() as held, pytest.raises(OverloadError):
        held.submit(["M" * MAX_QUEUED_TOKENS])
