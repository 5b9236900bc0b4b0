"""These tests state what must hold for any input. Their examples are the same in every run."""

import bz2
import gzip
import lzma
import string

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from plmsearch import Fasta, Record
from plmsearch.hits import Alignment, Hit, Result, SearchOptions
from plmsearch.kernels.spans import Spans
from plmsearch.model.codes import Scoring
from plmsearch.rpc import messages, wire
from plmsearch.v1 import gateway_pb2
from plmsearch_aligner.query import Costs, Query
from plmsearch_gateway.formats import choose
from support import random_codes

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=80)

sequences = st.text(string.ascii_uppercase + "*", max_size=80).map(lambda text: f"E{text}L")
headers = st.text(st.characters(codec="utf-8", exclude_characters="\0\r\n\xa0"), min_size=1).filter(str.strip)
records = st.builds(Record, headers, sequences)
counts = st.integers(0, 50_000)
numbers = st.floats(allow_nan=False)
alignments = st.builds(Alignment, numbers, *[counts] * 8, st.from_regex(r"([1-9][MID]){0,5}", fullmatch=True))
hits = st.builds(Hit, headers, counts, *[numbers] * 4, st.tuples(headers), st.booleans(), alignments, sequences)


@seeded
@given(
    st.lists(records, min_size=1, max_size=5),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    st.sampled_from(["", " ", "-", "\n"]),
    st.sampled_from([bytes, gzip.compress, bz2.compress, lzma.compress]),
    st.integers(1, 70),
    st.tuples(*[st.booleans()] * 4),
)
def test_a_file_reads_the_same_however_it_was_saved(
    tmp_path_factory, expected, newline, between, compress, width, habits
):
    lower, stop, spaced, marked = habits
    lines = []
    for record in expected:
        text = (record.sequence.lower() if lower else record.sequence) + "*" * stop
        lines += [
            ">" + " " * spaced + record.header,
            between.join(text[i : i + width] for i in range(0, len(text), width)),
        ]
    path = tmp_path_factory.getbasetemp() / "saved.fa"
    path.write_bytes(compress(("\ufeff" * marked + newline.join(lines)).encode()))
    assert list(Fasta(path)) == expected


@seeded
@given(
    st.integers(0, 2**32),
    st.integers(1, 40),
    st.lists(st.integers(1, 60), min_size=1, max_size=40),
    st.floats(0, 0.2),
    st.floats(0.05, 1),
)
def test_alignments_are_symmetric_consistent_and_independent_of_their_neighbours(seed, length, lengths, shift, gap):
    rng, costs = np.random.default_rng(seed), Costs.of(Scoring(shift, gap, 0.05))
    query, targets = random_codes(rng, length), [random_codes(rng, each) for each in lengths]
    spans, letters = Spans.of(targets), Spans.of_letters(["M" * each for each in lengths])
    local, whole = (Query(query, costs, mode).alignments(spans, "M" * length, letters) for mode in ("local", "global"))
    for target, part, both in zip(targets, local, whole, strict=True):
        assert part.score >= max(both.score, 0)
        assert part.score == Query(target, costs).scores(Spans.of([query]))[0]
        assert (both.query_span, both.target_span) == (length, len(target))
        for found in (part, both):
            assert found.query_span == sum(count for count, step in found.runs() if step != "D")
            assert found.target_span == sum(count for count, step in found.runs() if step != "I")


@seeded
@given(st.lists(st.builds(Result, records, st.lists(hits, max_size=3), st.booleans(), headers), max_size=3))
def test_results_cross_the_wire_unchanged(results):
    blocks = (gateway_pb2.HitBlock.FromString(block.SerializeToString()) for block in messages.encode_results(results))
    assert list(messages.decode_results([result.query for result in results], blocks)) == results


@seeded
@given(st.lists(alignments, max_size=5))
def test_alignments_cross_the_wire_unchanged(sent):
    assert [each for block in wire.encode_alignments(sent) for each in wire.decode_alignments(block)] == sent


@seeded
@given(
    st.lists(records, min_size=1, max_size=3),
    st.builds(
        SearchOptions,
        evalue=st.floats(0),
        max_seqs=st.integers(1, 10**9),
        min_coverage=st.floats(0, 1),
        covered=...,
        clans=...,
        revision=headers,
    ),
)
def test_a_request_crosses_the_wire_unchanged(queries, options):
    request = gateway_pb2.SearchRequest.FromString(messages.encode_search("db", queries, options).SerializeToString())
    assert (messages.decode_proteins(request.queries, "queries"), messages.decode_options(SearchOptions, request)) == (
        queries,
        options,
    )


@seeded
@given(records, hits)
def test_no_header_adds_a_cell_or_a_line(query, hit):
    (line,) = choose("m8", "qheader,theader,clans,query").render(Result(query, [hit])).splitlines()
    assert line.count("\t") == 3
