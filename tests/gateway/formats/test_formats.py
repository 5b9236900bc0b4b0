import json
from io import StringIO

import pandas
import pytest
from Bio import SearchIO

import plmsearch
from plmsearch.errors import InputError
from plmsearch.hits import Alignment, Hit, Result
from plmsearch.proteins.records import Record
from plmsearch_gateway import formats
from support import rows

# Query  2 KVLE-F 6
# Target 3 KI-EWF 7
ALIGNMENT = Alignment(
    score=3.25,
    query_start=2,
    query_end=6,
    target_start=3,
    target_end=7,
    length=6,
    identities=3,
    mismatches=1,
    gap_opens=2,
    cigar="2M1I1M1D1M",
)
HIT = Hit(
    header="t \x1b[2Jred",
    length=8,
    evalue=1.5e-7,
    bits=30.04,
    probability=0.9,
    similarity=0.75,
    clans=("CL1",),
    borrowed=True,
    alignment=ALIGNMENT,
    sequence="AAKIEWFA",
)
RESULT = Result(Record("q a\tquery", "MKVLEFG"), [HIT], revision="abc")


def render(format_name, columns=None, result=RESULT):
    return formats.choose(format_name, columns).render(result)


def result_with(**changes):
    return RESULT._replace(hits=[HIT._replace(**changes)])


def test_m8_has_the_columns_of_mmseqs2():
    assert render("m8") == "q\tt\t0.500\t6\t1\t2\t2\t6\t3\t7\t1.500E-07\t30.0\n"


def test_other_columns_and_headers_stay_in_their_cells():
    assert rows(render("m8", "qheader,theader,qaln,taln,pident,qcov,tcov,similarity,prob,clans")) == [
        ["q a query", "t  [2Jred", "KVLE-F", "KI-EWF", "50.0", "0.714", "0.625", "0.750", "0.900", "CL1(borrowed)"]
    ]


@pytest.mark.parametrize(
    ("columns", "cells"),
    [
        ("qseqid qacc qaccver sseqid sacc saccver sallseqid", "q,q,q,t,t,t,t"),
        ("qtitle stitle salltitles", "q a query,t  [2Jred,t  [2Jred"),
        ("length gaps gapopen slen sstart send bitscore score", "6,2,2,8,3,7,30.0,3.250"),
        ("qcovhsp, scovhsp, qcovs", "71.4,62.5,71"),
        ("sseq qseq_gapped sseq_gapped full_qseq full_sseq", "KI-EWF,KVLE-F,KI-EWF,MKVLEFG,AAKIEWFA"),
        ("std qlen", "q,t,50.0,6,1,2,2,6,3,7,1.500E-07,30.0,7"),
    ],
)
def test_blasts_and_diamonds_names_have_their_meanings(columns, cells):
    assert rows(render("m8", columns)) == [cells.split(",")]


def test_qseq_is_the_whole_query_and_says_so_beside_blasts_sseq(caplog):
    assert render("m8", "qseq,tseq") == "MKVLEFG\tAAKIEWFA\n"
    assert not caplog.text
    assert render("m8", "qseq,sseq") == "MKVLEFG\tKI-EWF\n"
    assert "qaln" in caplog.text


@pytest.mark.parametrize(("name", "hint"), [("qseqd", "did you mean qseqid"), ("staxids", "choose from query, ")])
def test_an_unknown_column_suggests_only_a_close_name(name, hint):
    with pytest.raises(InputError, match=hint):
        render("m8", name)


@pytest.mark.parametrize(
    ("columns", "needs"), [("target,bits", (False, False)), ("cigar", (True, False)), ("taln", (True, True))]
)
def test_only_what_the_columns_need_is_asked_for(columns, needs):
    table = formats.choose("m8", columns)
    assert (table.needs_alignments, table.needs_sequences) == needs


def test_biopython_reads_blast6():
    (hsp,) = SearchIO.read(StringIO(render("blast6")), "blast-tab").hsps
    assert (hsp.hit_id, hsp.ident_pct, hsp.query_range, hsp.hit_range, hsp.evalue) == ("t", 50, (1, 6), (2, 7), 1.5e-7)


def test_the_header_of_blast6_has_blasts_names():
    names = "qseqid sseqid pident length mismatch gapopen qstart qend sstart send evalue bitscore"
    assert rows(formats.choose("blast6", None, header=True).head) == [names.split()]


def test_json_lines_and_a_dataframe_hold_the_same_rows():
    (row,) = map(json.loads, render("jsonl").splitlines())
    assert (row["qheader"], row["evalue"], row["qend"], row["revision"]) == ("q a\tquery", 1.5e-7, 6, "abc")
    assert pandas.DataFrame(plmsearch.rows([RESULT])).to_dict("records") == [row]


@pytest.mark.parametrize(
    ("column", "options", "advice"),
    [
        ("taln", {}, "sequences=True"),
        ("tseq", {}, "sequences=True"),
        ("qstart", {"alignments": False}, "alignments=False"),
        ("taln", {"align": False, "sequences": True}, "align=False"),
    ],
)
def test_rows_refuses_a_column_that_the_search_was_not_asked_for(local, queries, column, options, advice):
    results = local.pipeline.search(queries[1:2], "examples", **options)
    with pytest.raises(InputError, match=f"the column {column} needs .*{advice}"):
        list(plmsearch.rows(results, ["query", column]))


def test_default_rows_leave_out_an_alignment_that_was_not_asked_for():
    (row,) = plmsearch.rows([result_with(alignment=Alignment())])
    assert row["evalue"] == 1.5e-7
    assert not {"fident", "qstart", "cigar"} & set(row)


def test_rows_gives_a_pair_in_which_nothing_aligns():
    result_of_align = result_with(alignment=Alignment())._replace(revision="")
    assert list(plmsearch.rows([result_of_align], "alnlen taln")) == [{"alnlen": 0, "taln": ""}]


def test_the_summary_has_a_row_for_every_query_and_no_formula():
    weak = HIT._replace(evalue=0.5)
    formula = HIT._replace(header='=1+1 @SUM(A1)\t"x"')
    summary = formats.choose("summary", None)
    lines = [summary.render(RESULT._replace(hits=hits)) for hits in ([formula, HIT, weak], [weak])]
    first, second = pandas.read_csv(StringIO(summary.head + "".join(lines)), sep="\t").to_dict("records")
    assert (first["hits"], first["qcov"]) == (2, 0.714)
    assert (first["target"], first["description"]) == ("'=1+1", '\'@SUM(A1) "x"')
    assert (second["hits"], second["target"]) == (0, "no hit")


def test_the_summary_tells_apart_hits_whose_evalues_are_both_zero():
    hits = [HIT._replace(evalue=0.0, bits=1500.0), HIT._replace(header="closer", evalue=0.0, bits=2000.0)]
    assert rows(render("summary", result=RESULT._replace(hits=hits)))[0][3] == "closer"


@pytest.mark.parametrize(
    ("evalue", "verdict", "percent", "cell"),
    [(0.01, "significant", "100%", "1.000"), (0.010001, "uncertain", "99%", "0.999")],
)
def test_only_a_significant_hit_is_shown_as_certain(evalue, verdict, percent, cell):
    result = result_with(evalue=evalue, probability=0.9999)
    assert f"E-value 0.01 ({verdict})   bits 30.0   same fold {percent}\n" in render("pretty", result=result)
    assert rows(render("m8", "prob", result)) == [[cell]]


def test_pretty_shows_the_alignment():
    assert "7 residues, 1 hit, 1 significant" in render("pretty")
    assert "  Query      2 KVLE-F 6\n               K  E F\n  Target     3 KI-EWF 7" in render("pretty")


def test_pretty_numbers_each_line_of_a_long_alignment():
    alignment = Alignment(9.0, 1, 70, 1, 65, 70, 65, 0, 1, "10M5I55M")
    result = Result(Record("q", "A" * 70), [HIT._replace(alignment=alignment, sequence="A" * 65)])
    lines = [line.split() for line in render("pretty", result=result).splitlines()]
    spans = [(line[1], line[3]) for line in lines if line[:1] in (["Query"], ["Target"])]
    assert spans == [("1", "60"), ("1", "55"), ("61", "70"), ("56", "65")]


def test_an_a3m_row_has_the_querys_columns():
    assert render("a3m").splitlines()[1::2] == ["MKVLEFG", "-KI-EwF-"]
