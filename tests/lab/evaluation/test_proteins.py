import json

import pytest
from click.testing import CliRunner

from plmsearch.errors import InputError
from plmsearch.hits import Alignment, Hit, Hsp, Result
from plmsearch.proteins.records import Record
from plmsearch_lab.evaluation.cli import evaluate
from plmsearch_lab.evaluation.placed_hits import from_results
from support import MODEL, run, write_fasta

DOMAINS = """
query 1 100 a.1.1.1 scored
query 101 200 b.1.1.1 scored
family 1 100 a.1.1.1 scored
family 101 200 d.1.1.1 other
superfamily 1 100 a.1.1.2 scored
missed 1 100 a.1.1.3 scored
fold 1 100 a.1.2.1 scored
second 1 100 b.1.1.1 scored
stranger 1 100 e.1.1.1 other
"""
IDS = "query", "family", "superfamily", "missed", "fold", "second", "stranger", "unknown"

# The target, the region and the E-value. They count in the order of their E-values.
ALIGNMENTS = [
    ("query", "1 200 1 200", 0),
    ("fold", "1 100 1 100", 2),  # after the first domain's false hit
    ("family", "1 160 1 160", 1e-20),  # runs 60 residues into the second domain
    ("stranger", "101 200 1 100", 1e-9),  # false, and stops only the second domain
    ("unknown", "1 100 1 100", 1e-8),
    ("superfamily", "21 100 1 80", 1e-4),
    ("second", "101 200 1 100", 0.02),
    ("stranger", "1 100 1 100", 0.05),  # stops the first domain, but the pair has been counted
    ("second", "1 100 1 100", 0.5),  # false, although the two proteins are related elsewhere
]
M8 = "".join(f"query {target} 0 0 0 0 {region} {evalue} 0\n" for target, region, evalue in ALIGNMENTS)


@pytest.fixture
def score(tmp_path):
    """A function that runs the command on an m8 file's text."""

    def run_command(m8, *options, domains=DOMAINS):
        fasta = write_fasta(tmp_path / "in.fa", [Record(name, "MKVL" * 50) for name in IDS])
        (tmp_path / "domains").write_text(domains)
        (tmp_path / "tool.m8").write_text(m8)
        arguments = "proteins", fasta, tmp_path / "domains", "--hits", tmp_path / "tool.m8", *options
        return CliRunner().invoke(evaluate, list(map(str, arguments)), catch_exceptions=False)

    return run_command


def test_every_measure_has_the_value_that_was_worked_out_by_hand(score, tmp_path):
    assert "Whole proteins: sensitivity" in score(M8, "-o", tmp_path).stdout
    assert json.loads((tmp_path / "figures.json").read_text())["Whole proteins"]["tool"] == pytest.approx(
        {
            "queries proteins": 1,
            "queries domains": 1,  # the second has no relative beyond its family
            "sensitivity family": 1,
            "sensitivity superfamily": 1 / 2,
            "sensitivity fold": 0,
            "significant family": 1 / 2,
            "significant superfamily": 0,
            "significant false": 1,
            "false hits at E 0.001": 8 / 7,  # a false hit could be told in seven of the eight proteins
            "false hits at E 0.01": 8 / 7,
            "false hits at E 0.1": 8 / 7,
            "false hits at E 1": 2 * 8 / 7,
            "domain overlap": (100 / 160 + 80 / 100) / 2,
            "overshoot share": 1,
            "overshoot pairs": 1,
        }
    )
    assert (tmp_path / "report.html").read_text().count("<img") == 1


def test_evalues_of_a_larger_database_are_scaled_less(score, tmp_path):
    score(M8 + "query other 0 0 0 0 1 100 1 900 1e-30 0\n", "--targets", 70_000, "-o", tmp_path)
    figures = json.loads((tmp_path / "figures.json").read_text())["Whole proteins"]["tool"]
    assert figures["significant superfamily"] == 1 / 2
    assert figures["false hits at E 1"] == pytest.approx(20_000)
    assert "must count the 8 proteins" in score(M8, "--targets", 7).stderr


@pytest.mark.parametrize(
    ("m8", "message"),
    [
        ("query family 5", "line 1 needs BLAST's 12 columns"),
        ("query other 0 0 0 0 1 9 1 9 1 0", "'other' is not in the FASTA file.*--targets"),
        ("query family 0 0 0 0 1 9 1 201 1 0", "family has 200 residues"),
        ("query family 0 0 0 0 1 9 1 9 nan 0", "not an E-value"),
        ("query family 0 0 0 0 1 9 1 end 1 0", "positions in columns 7 to 10"),
        ("query family 0 0 0 0 0 0 0 0 1 0", "holds no alignment"),
    ],
)
def test_hits_that_cannot_be_placed_are_refused(score, m8, message):
    with pytest.raises(InputError, match=message):
        score(m8)


def test_a_domain_beyond_its_protein_is_refused(score):
    with pytest.raises(InputError, match="fold has 200 residues"):
        score(M8, domains="fold 150 250 a.1.1.1 scored")


def test_all_the_alignments_of_a_hit_count():
    hsps = [Hsp(1e-9, 50, 1, Alignment(1, 1, 9, 21, 29)), Hsp(1e-5, 40, 1, Alignment(1, 21, 29, 1, 9))]
    results = [Result(Record("query", "MKV"), [Hit.of(hsps, "target", 30, 0.5, "")])]
    expected = {0: [(1, 1e-9, (1, 9, 21, 29)), (1, 1e-5, (21, 29, 1, 9))]}
    assert from_results(results, {"query": 0, "target": 1}) == expected


def test_this_product_finds_both_of_two_swapped_domains(tmp_path, targets):
    globin = targets[0].sequence[:100]
    ras = targets[12].sequence[:100]
    fasta = write_fasta(tmp_path / "in.fa", [Record("first", globin + ras), Record("second", ras + globin)])
    rows = "first 1 100 a.1.1.1", "first 101 200 c.37.1.1", "second 1 100 c.37.1.1", "second 101 200 a.1.1.1"
    (tmp_path / "domains").write_text("".join(f"{row} scored\n" for row in rows))
    run("evaluate", "proteins", fasta, tmp_path / "domains", "--model", MODEL, "-o", tmp_path)
    figures = json.loads((tmp_path / "figures.json").read_text())["Whole proteins"][MODEL]
    assert figures["significant family"] == 1
    assert figures["significant false"] == 0
