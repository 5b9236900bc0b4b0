import json
from io import StringIO

import pandas
import pytest
from Bio import SearchIO

import plmsearch
from plmsearch.hits import Alignment, Hit, Result
from plmsearch.proteins.records import Record
from plmsearch_gateway import formats
from support import QUERIES, rows, run, write_fasta

ALIGNMENT = Alignment(3.25, 2, 6, 3, 7, 6, 3, 1, 2, "2M1I1M1D1M")
HIT = Hit("t \x1b[2Jred", 8, 1.5e-7, 30.04, 0.9, 0.75, ("CL1",), True, ALIGNMENT, "AAKIEWFA")
RESULT = Result(Record("q a\tquery", "MKVLEFG"), [HIT], revision="abc")


def render(name, columns=None, result=RESULT):
    return formats.choose(name, columns).render(result)


def test_m8_has_the_columns_of_mmseqs2():
    assert render("m8") == "q\tt\t0.500\t6\t1\t2\t2\t6\t3\t7\t1.500E-07\t30.0\n"


def test_other_columns_and_headers_stay_in_their_cells():
    assert rows(render("m8", "qheader,theader,qaln,taln,pident,qcov,tcov,similarity,prob,clans")) == [
        ["q a query", "t  [2Jred", "KVLE-F", "KI-EWF", "50.0", "0.714", "0.625", "0.750", "0.900", "CL1(borrowed)"]
    ]


def test_only_what_the_columns_need_is_asked_for():
    needs = [
        (f.needs_alignments, f.needs_sequences)
        for f in (formats.choose("m8", c) for c in ("target,bits", "cigar", "taln"))
    ]
    assert needs == [(False, False), (True, False), (True, True)]


def test_biopython_reads_blast6():
    (hsp,) = SearchIO.read(StringIO(render("blast6")), "blast-tab").hsps
    assert (hsp.hit_id, hsp.ident_pct, hsp.query_range, hsp.hit_range, hsp.evalue) == ("t", 50, (1, 6), (2, 7), 1.5e-7)


def test_json_lines_and_a_dataframe_hold_the_same_rows():
    (row,) = map(json.loads, render("jsonl").splitlines())
    assert (row["qheader"], row["evalue"], row["qend"], row["revision"]) == ("q a\tquery", 1.5e-7, 6, "abc")
    assert pandas.DataFrame(plmsearch.rows([RESULT])).to_dict("records") == [row]


def test_the_summary_has_a_row_for_every_query_and_no_formula():
    weak, formula = HIT._replace(evalue=0.5), HIT._replace(header='=1+1 @SUM(A1)\t"x"')
    results = RESULT._replace(hits=[formula, HIT, weak]), RESULT._replace(hits=[weak])
    text = formats.choose("summary", None).head + "".join(render("summary", result=each) for each in results)
    first, second = pandas.read_csv(StringIO(text), sep="\t").to_dict("records")
    assert (first["hits"], first["target"], first["description"], first["qcov"]) == (
        2,
        "'=1+1",
        '\'@SUM(A1) "x"',
        0.714,
    )
    assert (second["hits"], second["target"]) == (0, "no hit")


def test_pretty_shows_the_alignment():
    assert "  Query      2 KVLE-F 6\n               K  E F\n  Target     3 KI-EWF 7" in render("pretty")


def test_an_a3m_row_has_the_querys_columns():
    assert render("a3m").splitlines()[1::2] == ["MKVLEFG", "-KI-EwF-"]


def test_each_query_gets_an_a3m_of_its_significant_hits_within_the_folder(tmp_path, database, queries):
    path = write_fasta(tmp_path / "in.fa", [Record(name, queries[2].sequence) for name in ("../a/b", "../a/b", "é")])
    run("search", path, database.folder, "--format", "a3m", "-o", tmp_path / "out")
    assert sorted(each.name for each in (tmp_path / "out").iterdir()) == ["_._a_b.2.a3m", "_._a_b.a3m", "_.a3m"]
    significant = rows(run("search", path, database.folder, "-e", 0.01).stdout)
    assert (tmp_path / "out/_.a3m").read_text().count(">") == 1 + len(significant) // 3


@pytest.mark.parametrize(("output", "message"), [("-", "name a folder"), (QUERIES.parent, "new or empty")])
def test_many_a3m_files_need_a_folder_of_their_own(database, output, message):
    assert message in run("search", QUERIES, database.folder, "--format", "a3m", "-o", output, check=False).stderr
