"""These tests state what must hold for any input. Their examples are the same in every run."""

import bz2
import gzip
import lzma
import string

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from fake_proteins import unrelated
from plmsearch import Fasta, Record
from plmsearch.hits import Alignment, Hit, Hsp, Result, SearchOptions
from plmsearch.model.alignment_table import AlignmentTable
from plmsearch.model.codes import Scoring
from plmsearch.rpc import aligner_wire, messages
from plmsearch.v1 import gateway_pb2
from plmsearch_aligner.code_query import CodeQuery
from plmsearch_aligner.targets import TargetSpans
from plmsearch_gateway.formats import choose

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=80)

sequences = st.text(string.ascii_uppercase + "*", max_size=80).map(lambda text: f"E{text}L")
headers = st.text(st.characters(codec="utf-8", exclude_characters="\0\r\n\xa0"), min_size=1).filter(str.strip)
records = st.builds(Record, headers, sequences)
counts = st.integers(0, 50_000)
numbers = st.floats(allow_nan=False)
raw_scores = st.floats(allow_nan=False, allow_infinity=False, width=32)  # as an aligner's table holds them
alignments = st.builds(Alignment, raw_scores, *[counts] * 8, st.from_regex(r"([1-9][MID]){0,5}", fullmatch=True))
hsps = st.lists(st.builds(Hsp, *[numbers] * 3, alignments), max_size=2).map(tuple)
hits = st.builds(Hit, headers, counts, *[numbers] * 4, st.tuples(headers), st.booleans(), alignments, sequences, hsps)


@seeded
@given(
    st.lists(records, min_size=1, max_size=5),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    st.sampled_from(["", " ", "-", "\n"]),
    st.sampled_from([bytes, gzip.compress, bz2.compress, lzma.compress]),
    st.integers(1, 70),
    st.sets(st.sampled_from(["lower case", "final stop", "space before id", "byte-order mark"])),
)
def test_a_file_reads_the_same_however_it_was_saved(
    tmp_path_factory, expected, newline, separator, compress, width, habits
):
    lines = []
    for record in expected:
        sequence = record.sequence.lower() if "lower case" in habits else record.sequence
        if "final stop" in habits:
            sequence += "*"
        lines.append(f"> {record.header}" if "space before id" in habits else f">{record.header}")
        lines.append(separator.join(sequence[start : start + width] for start in range(0, len(sequence), width)))
    path = tmp_path_factory.getbasetemp() / "saved.fa"
    path.write_bytes(compress(newline.join(lines).encode("utf-8-sig" if "byte-order mark" in habits else "utf-8")))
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
    rng = np.random.default_rng(seed)
    scoring = Scoring(shift, gap, 0.05, letter_weight=0.04)
    query = unrelated(rng, length)
    targets = [unrelated(rng, target_length) for target_length in lengths]
    spans = TargetSpans.of_embedded(targets)
    local_alignments = CodeQuery(query, scoring, "local").alignments(spans).alignments()
    global_alignments = CodeQuery(query, scoring, "global").alignments(spans).alignments()
    for target, local, end_to_end in zip(targets, local_alignments, global_alignments, strict=True):
        assert local.score >= max(end_to_end.score, 0)
        assert local.score == CodeQuery(target, scoring).scores(TargetSpans.of_embedded([query]))[0]
        assert (end_to_end.query_span, end_to_end.target_span) == (length, len(target.sequence))
        for alignment in (local, end_to_end):
            assert alignment.query_span == sum(count for count, step in alignment.runs() if step != "D")
            assert alignment.target_span == sum(count for count, step in alignment.runs() if step != "I")


@seeded
@given(st.lists(st.builds(Result, records, st.lists(hits, max_size=3), st.booleans(), headers), max_size=3))
def test_results_cross_the_wire_unchanged(results):
    blocks = (gateway_pb2.HitBlock.FromString(block.SerializeToString()) for block in messages.encode_results(results))
    assert list(messages.decode_results([result.query for result in results], blocks)) == results


@seeded
@given(st.lists(alignments, max_size=5))
def test_alignments_cross_the_wire_unchanged(sent):
    positions_and_counts = np.array([alignment[1:-1] for alignment in sent]).reshape(-1, 8)
    scores = np.array([alignment.score for alignment in sent])
    table = AlignmentTable.of(positions_and_counts, [alignment.cigar for alignment in sent], scores)
    assert aligner_wire.decode_alignments(aligner_wire.encode_alignments(table)).alignments() == sent


@seeded
@given(
    st.lists(records, min_size=1, max_size=3),
    st.builds(
        SearchOptions,
        evalue=st.floats(0),
        max_seqs=st.integers(1, 10**9),
        max_hsps=st.integers(1, 100),
        min_coverage=st.floats(0, 1),
        covered=...,
        clans=...,
        revision=headers,
    ),
)
def test_a_request_crosses_the_wire_unchanged(queries, options):
    request = gateway_pb2.SearchRequest.FromString(messages.encode_search("db", queries, options).SerializeToString())
    assert messages.decode_proteins(request.queries, "queries") == queries
    assert messages.decode_options(SearchOptions, request) == options


@seeded
@given(records, hits)
def test_no_header_adds_a_cell_or_a_line(query, hit):
    lines = choose("m8", "qheader,theader,clans,query").render(Result(query, [hit])).splitlines()
    assert [line.count("\t") for line in lines] == [3] * len(hit.hsps)
