"""These tests carry a target that has several alignments through each format."""

import json
from io import BytesIO, StringIO

import numpy as np
import pytest
from Bio import SearchIO
from pyhmmer.easel import MSAFile

import plmsearch
from made_results import REPEATS
from plmsearch.hits import Alignment, Hit
from plmsearch.proteins.records import Record
from plmsearch_gateway import formats
from plmsearch_gateway.formats import dot_plot
from support import rows


def render(format_name, columns=None, result=REPEATS):
    return formats.choose(format_name, columns).render(result)


def test_each_alignment_has_a_row_with_its_own_values():
    table = render("m8", "target evalue bits prob fident qstart qend tstart tend qcov tcov taln")
    assert table.replace("\t", " ").splitlines() == [
        "t 1.000E-09 50.0 1.000 1.000 1 8 7 14 0.400 0.500 MKVLEFGH",
        "t 1.000E-05 36.0 0.999 0.875 11 18 7 14 0.400 0.500 MKVLEFGH",
        "t 5.000E-03 27.0 0.995 0.800 7 11 1 4 0.250 0.250 GH-CM",
        "u 2.000E+00 18.0 0.333 0.750 3 6 1 4 0.200 1.000 VLDF",
    ]


def test_biopython_gathers_a_targets_rows():
    first, second = SearchIO.read(StringIO(render("blast6")), "blast-tab")
    assert [(hsp.evalue, hsp.bitscore, hsp.ident_pct, hsp.query_range, hsp.hit_range) for hsp in first] == [
        (1e-9, 50, 100, (0, 8), (6, 14)),
        (1e-5, 36, 87.5, (10, 18), (6, 14)),
        (5e-3, 27, 80, (6, 11), (0, 4)),
    ]
    assert (first.id, second.id, len(second)) == ("t", "u", 1)


def test_json_lines_and_rows_have_each_alignment():
    lines = [json.loads(line) for line in render("jsonl").splitlines()]
    assert [(line["target"], line["qstart"]) for line in lines] == [("t", 1), ("t", 11), ("t", 7), ("u", 3)]
    assert list(plmsearch.rows([REPEATS])) == lines


def test_the_rows_are_the_same_when_no_column_needs_the_alignments():
    hit = REPEATS.hits[0]
    omitted = Hit.of([hsp._replace(alignment=Alignment()) for hsp in hit.hsps], hit.header, hit.length, 0.5, "")
    assert [row["bits"] for row in plmsearch.rows([REPEATS._replace(hits=[omitted])])] == [50, 36, 27]


@pytest.mark.parametrize(
    ("spans", "percent"),
    [([(11, 18), (1, 8)], "80"), ([(1, 8), (11, 18), (7, 11)], "90"), ([(1, 10), (3, 4), (3, 10), (10, 11)], "55")],
)
def test_qcovs_counts_each_residue_of_the_query_once(spans, percent):
    best = REPEATS.hits[0].hsps[0]
    hsps = [best._replace(alignment=best.alignment._replace(query_start=start, query_end=end)) for start, end in spans]
    result = REPEATS._replace(hits=[Hit.of(hsps, "t", 16, 0.5, ""), REPEATS.hits[1]])
    assert render("m8", "qcovs", result).split() == [percent] * len(spans) + ["20"]


def test_the_summary_counts_targets_and_shows_the_best_alignment():
    assert rows(render("summary")) == [
        ["q", "20", "1", "t", "1.000E-09", "1.000", "100.0", "0.400", "0.500", "repeats"]
    ]


def test_pretty_names_a_target_once_and_shows_each_alignment():
    text = render("pretty")
    heading, first, second = text.split("\n> ")
    assert "2 hits, 1 significant" in heading
    assert [line.split() for line in heading.splitlines()[-2:]] == [
        ["1e-09", "significant", "100%", "t", "repeats"],
        ["2", "uncertain", "75%", "u", "lead"],
    ]
    assert "Alignment 3 of 3\n  E-value 0.005 (significant)   bits 27.0" in first
    query_lines = [line.split()[1:] for line in first.splitlines() if line.startswith("  Query")]
    assert query_lines == [["1", "MKVLEFGH", "8"], ["11", "MKVIEFGH", "18"], ["7", "GHWCM", "11"]]
    assert "Alignment" not in second


def test_an_a3m_has_a_row_for_each_alignment():
    lines = render("a3m").splitlines()
    assert lines[::2] == [">q", ">t repeats", ">t/2 repeats", ">t/3 repeats", ">u lead"]
    assert lines[3:8:2] == ["MKVLEFGH------------", "----------MKVLEFGH--", "------GH-CM---------"]


@pytest.mark.parametrize("name", ["t", "t" * 2000], ids=["short", "long"])
def test_hmmer_reads_a_distinct_name_for_each_row_of_an_a3m(name):
    repeats, lead = REPEATS.hits
    hits = [lead._replace(header=f"{name}/2"), repeats._replace(header=name), lead._replace(header=f"{name}/3\x1ba")]
    text = render("a3m", result=REPEATS._replace(query=Record(name, REPEATS.query.sequence), hits=hits))
    with MSAFile(BytesIO(text.encode()), "a2m") as file:
        assert len(set(file.read().names)) == 6


def test_a_plot_has_the_path_of_each_alignment():
    query = REPEATS.query
    hit = REPEATS.hits[0]
    codes = {sequence: np.zeros((len(sequence), 64), np.int8) for sequence in (query.sequence, hit.sequence)}
    panel = dot_plot._draw_panels([(query, hit)], codes).axes[0]
    assert [path.get_xydata().tolist() for path in panel.lines] == [
        [[6.5, 0.5], [14.5, 8.5]],
        [[6.5, 10.5], [14.5, 18.5]],
        [[0.5, 6.5], [2.5, 8.5], [2.5, 9.5], [4.5, 11.5]],
    ]
    assert panel.get_title() == "Best of 3 alignments:\nE-value 1e-09 (significant), identity 100%"
