import gc
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import numpy as np
import pytest
import torch
from prometheus_client import REGISTRY

from plmsearch.errors import CancelledError, InputError, NotFoundError, OverloadError
from plmsearch.runtime.calls import CURRENT_CALL, Call
from plmsearch_embedder import admission
from plmsearch_embedder.embedder import Embedder
from plmsearch_embedder.hardware import Hardware
from support import eventually, random_protein

MIB = 2**20
CPU = Hardware(torch.device("cpu"), "float32")
WIDTH = 480  # of the test model's backbone
BYTES_WITH_STATES = 4 * (64 + 1 + 128) + 2 * WIDTH  # for each token


def queued_tokens():
    return REGISTRY.get_sample_value("plmsearch_embedder_queued_tokens")


@pytest.fixture
def backbone_inputs(monkeypatch):
    """Replace the backbone by one that takes no time, and return the list of the sequences that it has read."""
    inputs = []

    def encode(sequences, layers):
        inputs.extend(sequences)
        return {layer: torch.zeros(sum(map(len, sequences)), WIDTH) for layer in layers}

    monkeypatch.setattr("plmsearch_embedder.inference.load_encoder", lambda *_: encode)
    return inputs


@pytest.fixture
def embedder(request, model, backbone_inputs):
    """An embedder with that backbone. A test may give its memory for work as an indirect parameter."""
    work_bytes = getattr(request, "param", 1024 * MIB)
    with closing(Embedder([model], CPU, torch.get_num_threads(), work_bytes=work_bytes)) as embedder:
        yield embedder


def test_an_embedding_does_not_depend_on_its_batch(local, model, queries):
    sequences = [query.sequence for query in queries]
    together = list(local.embedder.embed(model.fingerprint, [*sequences, sequences[1]]))
    (alone,) = local.embedder.embed(model.fingerprint, sequences[1:2])
    for embedding in (together[1], together[-1]):
        np.testing.assert_equal(vars(embedding), vars(alone))


def test_a_long_protein_is_embedded_to_its_end(local, model, targets):
    sequence = "".join(target.sequence for target in targets[:12])
    last = targets[11].sequence
    assert len(sequence) > 2_000
    whole, alone = local.embedder.embed(model.fingerprint, [sequence, last], states=True)
    assert whole.states.shape == (len(sequence), WIDTH)
    products = whole.codes.astype(int) @ alone.codes.astype(int).T
    diagonal_sums = [np.trace(products, -start) for start in range(len(sequence))]
    assert np.argmax(diagonal_sums) == len(sequence) - len(last)


def test_bad_requests_are_refused(embedder, model):
    with pytest.raises(NotFoundError):
        list(embedder.embed("unknown", ["MK"]))
    with pytest.raises(InputError, match="sequence 2"):
        list(embedder.embed(model.fingerprint, ["MK", "M1"]))
    with pytest.raises(InputError, match="over the limit of 10,000,000"):
        list(embedder.embed(model.fingerprint, ["M" * 50_000] * 200))


def test_constructing_an_embedder_changes_nothing_global(model):
    threads = torch.get_num_threads()
    random_state = torch.get_rng_state()
    Embedder([model], CPU, threads + 1).close()
    assert torch.get_num_threads() == threads
    assert torch.equal(torch.get_rng_state(), random_state)


def test_a_repeated_sequence_is_embedded_once(embedder, model, backbone_inputs):
    embeddings = embedder.embed(model.fingerprint, ["MK", "MKV", "MK", "MKVL", "MKV"])
    assert [len(embedding.codes) for embedding in embeddings] == [2, 3, 2, 4, 3]
    assert backbone_inputs == ["MK", "MKV", "MKVL"]


def test_a_full_queue_refuses_at_once(embedder, model, monkeypatch):
    monkeypatch.setattr(admission, "MAX_ADMITTED_TOKENS", 10)
    with closing(embedder.embed(model.fingerprint, ["MK", "MV"])) as running:
        next(running)
        with pytest.raises(OverloadError, match="queue is full"):
            next(embedder.embed(model.fingerprint, ["MK"]))
    assert len(list(embedder.embed(model.fingerprint, ["MK"]))) == 1


@pytest.mark.parametrize("embedder", [55 * 20 * BYTES_WITH_STATES], indirect=True)
def test_work_stays_a_bounded_way_ahead_of_a_slow_reader(embedder, model, backbone_inputs, rng):
    """The memory holds 55 of these sequences, and a call may have a tenth of it."""
    sequences = [random_protein(rng, 18) for _ in range(40)]
    for number, _ in enumerate(embedder.embed(model.fingerprint, sequences, states=True)):
        embedded_count = min(number + 5, 40)
        eventually(lambda count=embedded_count: queued_tokens() <= 20 * (40 - count))
        assert backbone_inputs == sequences[:embedded_count]
    assert queued_tokens() == 0


@pytest.mark.parametrize("embedder", [8 * MIB], indirect=True)
def test_stalled_readers_cannot_exhaust_the_memory(embedder, model, rng):
    sequences = [random_protein(rng, 98) for _ in range(60)]  # the outputs of one call alone are over the limit
    list(embedder.embed(model.fingerprint, ["MK"]))
    refused_count = 0
    with ExitStack() as stack:
        stack.callback(tracemalloc.stop)
        tracemalloc.start()
        for _ in range(512):
            call = stack.enter_context(closing(embedder.embed(model.fingerprint, sequences, states=True)))
            try:
                next(call)
            except OverloadError:
                refused_count += 1
        peak_bytes = tracemalloc.get_traced_memory()[1]
    assert 512 - refused_count == 11  # each takes 0.7 MB with its message, and the first few more for work ahead
    assert peak_bytes < 8 * MIB
    assert queued_tokens() == 0
    assert len(list(embedder.embed(model.fingerprint, sequences[:3], states=True))) == 3


@pytest.mark.parametrize("embedder", [5 * MIB], indirect=True)
def test_outputs_are_freed_as_they_are_read(embedder, model, rng):
    """This must not wait for the garbage collector, which the command line makes rare."""
    sequences = [random_protein(rng, 98) for _ in range(40)]
    list(embedder.embed(model.fingerprint, ["MK"]))
    with ExitStack() as stack:
        stack.callback(gc.enable)
        stack.callback(tracemalloc.stop)
        gc.disable()
        tracemalloc.start()
        assert sum(1 for _ in embedder.embed(model.fingerprint, sequences, states=True)) == 40
        assert tracemalloc.get_traced_memory()[1] < 2 * MIB  # of 7 MB in all


class HeldPfam:
    """A scanner that calls a sequence's first letter its family, and waits for `gate` before each scan."""

    def __init__(self):
        self.batches = []
        self.gate = threading.Semaphore(0)

    def scan(self, sequences):
        self.batches.append(sequences)
        assert self.gate.acquire(timeout=60)
        return [(sequence[0],) for sequence in sequences]


def test_a_single_query_overtakes_a_bulk_scan_and_a_cancelled_scan_stops(model, backbone_inputs, monkeypatch, rng):
    monkeypatch.setattr("plmsearch_embedder.embedder.SCAN_TOKENS_PER_THREAD", 60)
    bulk = ["A" + random_protein(rng, 17) for _ in range(30)]
    bulk_call = Call()

    def scan(call, sequences):
        CURRENT_CALL.set(call)
        return [embedding.families for embedding in embedder.embed(model.fingerprint, sequences, scan=True)]

    with closing(Embedder([model], CPU, 1)) as embedder, ThreadPoolExecutor(2) as pool:
        pfam = embedder.pfam = HeldPfam()
        bulk_families = pool.submit(scan, bulk_call, bulk)
        eventually(lambda: pfam.batches)
        single_families = pool.submit(scan, Call(), ["WK"])
        eventually(lambda: "WK" in backbone_inputs and not queued_tokens())
        pfam.gate.release(2)
        assert single_families.result() == [("W",)]
        eventually(lambda: len(pfam.batches) == 3)
        bulk_call.end()
        pfam.gate.release(30)
        with pytest.raises(CancelledError):
            bulk_families.result()
    assert [sorted(batch) for batch in pfam.batches] == [
        sorted(bulk[:3]),
        sorted(["WK", *bulk[3:5]]),
        sorted(bulk[5:8]),
    ]
