import re
from dataclasses import replace
from itertools import count, islice

import pytest

from plmsearch import rows
from plmsearch.errors import InputError, NotFoundError
from plmsearch.hits import Alignment, Result
from plmsearch.model.statistics import SearchSpace
from plmsearch.proteins.records import Record
from plmsearch_gateway.embedding import CALL_RESIDUES
from support import random_protein

EVERYTHING = {"evalue": float("inf")}


@pytest.fixture
def search(local):
    return lambda query, **options: next(local.pipeline.search([query], "examples", **options)).hits


def accessions(hits):
    return [hit.id.split("|")[1] for hit in hits]


def test_each_example_finds_its_own_kind_first(local, queries):
    results = list(local.pipeline.search(queries, "examples", **EVERYTHING))
    assert [result.query for result in results] == queries
    for (_, hits, *_), kind in zip(results, ["lobin", "Glutaredoxin", "Ras-", "synthase|epimerase"], strict=True):
        assert any(word in hits[0].header for word in kind.split("|"))
        assert [hit.evalue for hit in hits] == sorted(hit.evalue for hit in hits)


def test_remote_homologs_stand_apart_from_other_folds(search, queries):
    hits = search(queries[1], evalue=0.05)
    assert all(re.search("redoxin|peroxidase", hit.header) for hit in hits)  # the thioredoxin fold
    assert sum("Thioredoxin" in hit.header for hit in hits) >= 2
    assert min(hit.alignment.identities / hit.alignment.length for hit in hits) < 0.25


@pytest.mark.parametrize("align", [True, False])
def test_every_target_finds_itself_first(local, targets, align):
    for query, hits, *_ in local.pipeline.search(targets[::4], "examples", align=align):
        assert (hits[0].id, 0.8 < hits[0].similarity < 1, hits[0].evalue < 1e-6) == (query.id, True, True)
        assert hits[0].alignment.cigar == (f"{len(query.sequence)}M" if align else "")


def test_limits_cut_the_list_and_change_no_score(search, queries):
    hits = search(queries[2], exhaustive=True, **EVERYTHING)
    assert search(queries[2], max_seqs=2) == hits[:2]
    assert search(queries[2], max_seqs=1, candidates=8) == hits[:1]
    assert search(queries[2], evalue=hits[4].evalue) == hits[:5]
    assert len(search(queries[2], max_seqs=9, candidates=1, **EVERYTHING)) == 9
    assert search(queries[2], alignments=False, **EVERYTHING) == [hit._replace(alignment=Alignment()) for hit in hits]


@pytest.mark.parametrize(
    ("options", "passes"),
    [
        ({"min_identity": 0.2}, lambda row: row["fident"] >= 0.2),
        ({"min_coverage": 0.7}, lambda row: min(row["qcov"], row["tcov"]) >= 0.7),
        ({"min_coverage": 0.7, "covered": "query"}, lambda row: row["qcov"] >= 0.7),
        ({"min_coverage": 0.7, "covered": "target"}, lambda row: row["tcov"] >= 0.7),
    ],
)
def test_identity_and_coverage_filter_before_the_list_is_cut(search, queries, options, passes):
    hits = search(queries[1], **EVERYTHING)
    expected = [hit for hit, row in zip(hits, rows([Result(queries[1], hits)]), strict=True) if passes(row)]
    assert 0 < len(expected) < len(hits)
    assert search(queries[1], **options, **EVERYTHING) == expected
    assert search(queries[1], **options, max_seqs=9, **EVERYTHING) == expected[:9]


def test_a_shared_clan_is_evidence_or_a_filter(search, queries, model, database):
    globin = replace(queries[0], families=("PF00042",))
    plain = {hit.id: hit.bits for hit in search(globin, clans="off", **EVERYTHING)}
    hits = search(globin, **EVERYTHING)
    assert {name for name, hit in zip(accessions(hits), hits, strict=True) if hit.clans == ("CL0090",)} == {
        "K4G713",
        "P91593",
    }
    for hit in hits:
        offset = SearchSpace(len(globin.sequence), len(database), database.residue_count).bits_per_target
        raised = offset + model.clan_evidence.raised(plain[hit.id] - offset)
        assert hit.bits == pytest.approx(raised if hit.clans else plain[hit.id])
    assert any(hit.bits > plain[hit.id] for hit in hits)
    assert set(accessions(search(globin, clans="filter", **EVERYTHING))) == {"K4G713", "P91593"}


def test_a_query_with_no_family_infers_clans_that_never_raise_their_source(search, queries):
    plain = {hit.id: hit for hit in search(queries[0], clans="off", **EVERYTHING)}
    hits = search(queries[0], **EVERYTHING)
    source, boosted = (hit for hit in hits if hit.clans)
    assert accessions([source, boosted]) == ["K4G713", "P91593"]
    assert source == plain[source.id]._replace(clans=("CL0090",), borrowed=True)
    assert boosted.borrowed
    assert plain[boosted.id].bits < boosted.bits < source.bits
    assert all(hit == plain[hit.id] for hit in hits if not hit.clans)
    assert search(queries[0], max_seqs=3, candidates=8) == hits[:3]
    assert search(queries[2], **EVERYTHING) == search(queries[2], clans="off", **EVERYTHING)  # Ras has no annotated hit


def test_the_filter_falls_back_when_only_the_query_itself_is_left(search, database, queries):
    (alone,) = (record for record in database if record.families == ("PF00462",))
    for query in (alone, queries[0], replace(queries[0], families=("PF99999",))):
        assert len(search(query, clans="filter", **EVERYTHING)) == len(database)


def test_align_scores_a_pair_as_search_does(local, search, queries, targets):
    (result,) = local.pipeline.align(queries[:1], targets[:4])
    searched = {hit.id: hit for hit in search(queries[0], clans="off", **EVERYTHING)}
    assert [hit.id for hit in result.hits] == [target.id for target in targets[:4]]
    assert [hit.bits for hit in result.hits] == pytest.approx([searched[hit.id].bits for hit in result.hits], abs=0.3)


@pytest.mark.parametrize("scoring", ["learned", "paper"])
def test_a_global_alignment_spans_both_proteins(local, queries, targets, scoring):
    results = local.pipeline.align(queries[:2], targets[:2], paired=True, mode="global", scoring=scoring)
    for (query, (hit,), *_), target in zip(results, targets[:2], strict=True):
        assert hit.alignment.query_row(query.sequence).replace("-", "") == query.sequence
        assert hit.alignment.target_row(hit.sequence).replace("-", "") == target.sequence


def test_one_domain_is_placed_within_a_long_protein(search, queries, targets):
    before, ras = targets[-1].sequence + targets[-2].sequence, queries[2].sequence
    hits = search(Record("joined", before + ras + targets[-3].sequence), evalue=0.01)
    alignment = hits[accessions(hits).index("A0A146R1E8")].alignment
    (alone,) = (hit.alignment for hit in search(queries[2]) if "A0A146R1E8" in hit.id)
    assert alignment.query_start == pytest.approx(len(before) + alone.query_start, abs=10)
    assert alignment.query_end == pytest.approx(len(before) + alone.query_end, abs=30)  # of 205 residues


def test_results_stream_before_the_input_ends(local, rng):
    sequence, numbers = random_protein(rng, 50), count()
    endless = (Record(str(number), sequence) for number in numbers)
    assert [result.query.id for result in islice(local.pipeline.search(endless, "examples"), 3)] == ["0", "1", "2"]
    assert next(numbers) <= CALL_RESIDUES // 50 + 1


def test_bad_requests_are_refused_before_any_work(local, queries):
    with pytest.raises(NotFoundError):
        local.pipeline.embed(queries, model="other")
    with pytest.raises(InputError, match="4 and 2"):
        local.pipeline.align(queries, queries[:2], paired=True)
    with pytest.raises(InputError, match="big with big"):
        local.pipeline.align(*[[Record("big", "M" * 10_001)]] * 2, scoring="paper")
