"""What a gateway refuses, and the memory that it takes for the rest."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from plmsearch import Record
from plmsearch.contracts import Embedding
from plmsearch.database.catalogue import Catalogue
from plmsearch.errors import InputError
from plmsearch.hits import AlignOptions, SearchOptions
from plmsearch.model.alignment_table import AlignmentTable
from plmsearch.model.codes import windows
from plmsearch.model.model import Model
from plmsearch.rpc import messages
from plmsearch.rpc.addresses import Address
from plmsearch.server.limits import GATEWAY_CALLS, MIB, WORK_MEMORY_MIB
from plmsearch.server.memory import SMALL_CALLS_SHARE, MemoryBudget
from plmsearch.server.serving import Listening, Server
from plmsearch_aligner import server as aligner_server
from plmsearch_gateway import footprints, limits
from plmsearch_gateway.embedding import embedder_batches
from plmsearch_gateway.footprints import Footprints
from plmsearch_gateway.pipeline import Pipeline
from plmsearch_gateway.remote.stubs import RemoteAligner
from plmsearch_gateway.search import pairs
from plmsearch_gateway.server import _Servicer


class FakeEmbedder:
    def embed(self, fingerprint, sequences, *, states=False, scan=False):
        for sequence in sequences:
            vectors = np.full((len(windows(len(sequence))), 128), 128**-0.5, np.float32)
            yield Embedding(np.ones((len(sequence), 64), np.int8), vectors)


class FakeAligner:
    """Every alignment is significant and leaves most of the query free, so a pair has as many as it may."""

    def __init__(self):
        self.most_residues = 0

    def align(self, query, targets, mode, scheme, excluded=None):
        self.most_residues = max(self.most_residues, sum(len(target.sequence) for target in targets))
        rows = np.arange(len(targets))
        numbers = np.tile([1, 5, 1, 5, 5, 5, 0, 0], (len(targets), 1))
        return AlignmentTable.of(numbers, [f"{row}M" for row in rows], 1_000 + rows % 5)


@pytest.mark.parametrize(
    ("limit", "options"),
    [
        ("MAX_HITS", {}),
        ("MAX_CANDIDATES", {}),
        ("MAX_CANDIDATES", {"candidates": 1}),
        ("MAX_CANDIDATES", {"exhaustive": True, "candidates": 1, "max_seqs": 1}),
    ],
)
def test_a_search_past_a_limit_is_refused_before_any_work(local, queries, monkeypatch, limit, options):
    monkeypatch.setattr(limits, limit, 20)
    request = messages.encode_search("examples", queries, SearchOptions(**options))
    with pytest.raises(InputError, match="over the gateway's limit of 20"):
        _Servicer(local.pipeline, Footprints(False)).Search(request, None)


@pytest.mark.parametrize(("count", "length"), [(1_000, 1_000), (5_000, 5)])
def test_an_align_sends_blocks_and_stays_within_its_footprint(model, count, length):
    queries = [Record(str(number), "MKVLA" * 10) for number in range(3)]
    targets = [Record(str(number), "M" * length) for number in range(count)]
    aligner = FakeAligner()
    with ThreadPoolExecutor(3) as pool:
        pipeline = Pipeline(FakeEmbedder(), None, aligner, Catalogue(), [model], pool, ahead=3)
        tracemalloc.start()
        try:
            hit_counts = [len(result.hits) for result in pipeline.align(queries, targets)]
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert hit_counts == [count] * 3
    assert aligner.most_residues <= pairs.BLOCK_RESIDUES
    assert peak < Footprints(False).align(queries, targets, model, AlignOptions()).total(3)


@pytest.mark.parametrize("options", [{}, {"mode": "global"}, {"scoring": "paper"}], ids=str)
def test_blocks_change_no_hit_at_the_gateway_or_the_aligner(local, queries, targets, monkeypatch, options):
    proteins = queries[:1], targets[:4]
    expected = list(local.pipeline.align(*proteins, **options))
    monkeypatch.setattr(pairs, "BLOCK_RESIDUES", 400)
    monkeypatch.setattr(aligner_server, "BLOCK_BYTES", 1)
    any_port = Address("127.0.0.1", 0)
    server = Server([local.aligner_service()], Listening(any_port, any_port, None, None, None, 8, 1024 * MIB))
    server.start()
    try:
        server.warm()
        with closing(RemoteAligner([server.addresses["address"]], local.databases)) as remote:
            remote.wait()
            assert list(replace(local.pipeline, aligner=remote).align(*proteins, **options)) == expected
    finally:
        server.stop(0)


@pytest.mark.parametrize("service", ["gateway", "all"])
@pytest.mark.parametrize(
    ("scoring", "query_length", "count", "length"),
    [("learned", 50_000, 100_000, 30), ("paper", 10_000, 20, 10_000), ("paper", 50_000, 100, 2_000)],
)
def test_the_largest_aligns_fit_the_default_memory(service, scoring, query_length, count, length):
    queries = [Record("query", "M" * query_length)] * 6
    targets = [Record("target", "M" * length)] * count
    options = AlignOptions(scoring=scoring)
    footprint = Footprints(service == "all").align(queries, targets, Model.load("esm2-650m"), options)
    budget = MemoryBudget(WORK_MEMORY_MIB[service] * MIB, GATEWAY_CALLS, max_waiting=0)
    with budget.reserved(footprint.total(footprint.queries_ahead(len(queries), 8))):
        assert footprint.fixed > 100 * MIB


class SwissProt:
    """As much of a database of that size as a footprint looks at."""

    shards = 2
    headers = SimpleNamespace(lengths=np.full(570_000, 250))
    sequences = SimpleNamespace(lengths=np.full(570_000, 360))

    def __len__(self):
        return 570_000


def test_a_usual_query_never_waits_for_a_gateways_memory():
    footprint = Footprints(False).search([Record("query", "M" * 500)], SwissProt(), SearchOptions())
    assert footprint.total(1) <= SMALL_CALLS_SHARE * WORK_MEMORY_MIB["gateway"] * MIB / GATEWAY_CALLS


def test_a_search_allows_for_the_longest_targets(database, queries):
    longest = sorted(len(record.sequence) for record in database)[-3:]
    assert footprints._sum_of_longest(np.bincount(database.sequences.lengths), 3) == sum(longest)
    without, with_sequences = (
        Footprints(False).search(queries, database, SearchOptions(max_seqs=3, sequences=sequences))
        for sequences in (False, True)
    )
    assert with_sequences.per_query - without.per_query == sum(longest)


def test_a_batch_holds_a_bounded_number_of_peptides():
    assert [len(batch) for batch in embedder_batches([Record("peptide", "M")] * 3_000)] == [2_048, 952]
