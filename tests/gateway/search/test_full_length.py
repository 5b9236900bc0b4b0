"""Proteins with several domains, and with stretches that are no domain."""

from dataclasses import replace

import numpy as np
import pytest

from plmsearch.hits import SIGNIFICANT_EVALUE, Alignment
from plmsearch.model.alignment_table import AlignmentTable
from plmsearch.model.statistics import SearchSpace
from plmsearch.proteins.fasta import Fasta
from plmsearch.proteins.records import Record
from plmsearch_gateway.build.build import build
from plmsearch_gateway.build.parts import BuildInputs
from plmsearch_gateway.search.domain_diversity import select_diverse_hits
from plmsearch_gateway.search.hsps import Hsps
from support import MODEL, random_protein, run, write_fasta

SIGNAL_PEPTIDES = "MKWVTFISLLLLFSSAYS", "MKKTAIAIAVALAGFATVAQA"  # of serum albumin, and of OmpA
TAG = "MGSSHHHHHHSSGLVPRGSHMASMTGGQQMGDYKDDDDK"
DISORDER = (
    "SPESSDEEKPAPSQSTEGKKESPQPEASSGDESKSPAKEEPSSTQDPSGEKSEAPKQSSPEDEGSKTPS",
    "EKSPSDSGEQPKSEESAPTKSSQEDPGSKPESSEATPQKDSSPGEEKSSPAQESDTKPSGESPEKSAQS",
)
COILS = (
    "LEKKIEELKRENAELKQKLEELQSELEKLRAEVERLKEENRKLQERIAELEKELARLKAENEELKKRLEQ",
    "VQELEARNEKLEQEIARLEAELKELREQLQDLEKRVKTLEAENQRLRDEIEKLKQEAESLRRELNELKSQ",
)
GLUTAMINE = "Q" * 45, "Q" * 30 + "P" + "Q" * 20


@pytest.mark.parametrize(
    "pair", [SIGNAL_PEPTIDES, (TAG, TAG), DISORDER, COILS, GLUTAMINE], ids=lambda pair: pair[0][:8]
)
def test_an_unfolded_stretch_alone_makes_no_significant_hit(local, queries, targets, pair):
    domains = queries[1].sequence, targets[19].sequence  # a glutaredoxin and an acyl carrier
    first = [Record("joined", pair[0] + domains[0]), Record("alone", pair[0])]
    second = [Record("joined", pair[1] + domains[1]), Record("alone", pair[1] + "G")]
    for query, hits, *_ in local.pipeline.align(first, second):
        space = SearchSpace(len(query.sequence), 1_000, 350_000)  # even among a mere 1,000 targets
        assert all(space.evalues(hit.bits) > SIGNIFICANT_EVALUE for hit in hits)


def test_close_relatives_are_found_though_they_do_not_fold(local, rng):
    sequence = random_protein(rng, 150)
    mutant = "".join(random_protein(rng, 1) if rng.random() < 0.3 else letter for letter in sequence)
    ((_, (hit,), *_),) = local.pipeline.align([Record("a", sequence)], [Record("b", mutant)])
    assert hit.evalue < 1e-15
    assert hit.alignment.length > 100


@pytest.fixture(scope="module")
def crowded(tmp_path_factory, local, queries, targets):
    """Eighty mutants of a Ras protein, and a few other proteins, of which one is a myoglobin."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("crowded")
    family = [
        Record(f"ras{n}", "".join(random_protein(rng, 1) if rng.random() < 0.08 else a for a in queries[2].sequence))
        for n in range(80)
    ]
    fasta = Fasta(write_fasta(folder / "in.fa", [*family, targets[0], *targets[-8:]]))
    local.databases.add(database := build(folder / "crowded", BuildInputs([fasta], local.models[0]), local.workers))
    return database


def test_a_large_family_does_not_crowd_out_another_domain(local, crowded, queries, targets):
    query = Record("two", queries[2].sequence + queries[0].sequence)
    ((_, hits, saturated, _),) = local.pipeline.search([query], crowded.name, candidates=40, max_seqs=20)
    assert [hit.id[:3] for hit in hits[:-1]] == ["ras"] * 19
    assert (hits[-1].id, saturated) == (targets[0].id, True)
    assert hits[-1].alignment.query_start == pytest.approx(len(queries[2].sequence), abs=20)
    ((_, bare, *_),) = local.pipeline.search([query], crowded.name, candidates=40, max_seqs=20, alignments=False)
    assert bare == [hit._replace(alignment=Alignment()) for hit in hits]


def test_a_query_is_told_when_to_search_deeper(crowded, queries, tmp_path):
    path = write_fasta(tmp_path / "in.fa", [replace(queries[2], header="ras"), replace(queries[0], header="globin")])
    shallow = run("search", path, crowded.folder, "--max-seqs", 5, "--candidates", 40, "--model", MODEL, "-q")
    assert "significant for ras; search deeper" in shallow.stderr
    assert not run("search", path, crowded.folder, "--max-seqs", 5, "-q").stderr


def test_one_domain_keeps_its_best_hits():
    rows = np.arange(500)
    alignments = AlignmentTable.blank(len(rows))
    alignments.numbers[:, :2] = np.column_stack([1 + rows % 7, 100 - rows % 5])
    hsps = Hsps(rows, alignments, 1_000.0 - rows)
    assert select_diverse_hits(rows, hsps, 100, 110).tolist() == list(range(100))
