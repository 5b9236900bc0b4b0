import json
import re
import time
from contextlib import suppress

import psutil
import pytest

from plmsearch.proteins.records import Record
from support import MODEL, QUERIES, TARGETS, random_protein, rows, run, started, write_fasta


def test_every_way_to_give_the_proteins_finds_the_same_hits(plmsearch, tmp_path, database):
    options = ["--format-output", "query,target", "-e", 0.01, "--clans", "off"]
    expected = plmsearch("search", QUERIES, TARGETS, "--model", MODEL, *options).stdout
    assert len(rows(expected)) > 8
    run("search", "-", database.folder, "-o", tmp_path / "out", *options, stdin=QUERIES.read_text())
    assert (tmp_path / "out").read_text() == expected
    plmsearch("createdb", QUERIES, "queries", "--model", MODEL)
    assert plmsearch("search", "queries", database.folder, *options).stdout == expected


def test_the_shortest_proteins_find_themselves(plmsearch, tmp_path, queries):
    path = write_fasta(tmp_path / "in.fa", [Record("enkephalin", "YGGFM"), Record("odd", "MXBZ*UOJW"), *queries])
    hits = rows(plmsearch("search", path, path, "--model", MODEL, "--max-seqs", 1, "-e", 0.1).stdout)
    assert [hit[:3] for hit in hits[:2]] == [["enkephalin", "enkephalin", "1.000"], ["odd", "odd", "1.000"]]


@pytest.mark.parametrize("command", ["search", "align"])
def test_each_copy_of_a_domain_has_a_row_unless_max_hsps_is_1(plmsearch, tmp_path, queries, command):
    domain = queries[1].sequence
    write_fasta(tmp_path / "one.fa", [Record("one", domain)])
    write_fasta(tmp_path / "two.fa", [Record("two", domain * 2)])
    arguments = [command, "one.fa", "two.fa", "--model", MODEL, "--format-output", "fident,qstart,tstart"]
    copies = rows(plmsearch(*arguments).stdout)
    offsets = [(identity, int(target_start) - int(query_start)) for identity, query_start, target_start in copies]
    assert sorted(offsets) == [("1.000", 0), ("1.000", len(domain))]
    assert rows(plmsearch(*arguments, "--max-hsps", 1).stdout) == copies[:1]


def test_mmseqs2s_numbers_name_the_coverage_modes(plmsearch, database):
    def hits(mode):
        return plmsearch("search", database.folder, database.folder, "-c", 0.8, "--cov-mode", mode).stdout

    by_name = [hits("both"), hits("target"), hits("query")]
    assert [hits(0), hits(1), hits(2)] == by_name
    assert len(set(by_name)) == 3


def test_json_lines_have_no_alignment_columns_without_an_alignment(plmsearch, database):
    lines = plmsearch("search", database.folder, database.folder, "--no-align", "--format", "jsonl").stdout
    first_hit = json.loads(lines.splitlines()[0])
    assert first_hit["target"] == first_hit["query"]
    assert not {"fident", "qstart", "cigar"} & set(first_hit)


def test_annotations_can_name_families_that_the_clan_table_knows(plmsearch, tmp_path):
    (tmp_path / "in.fa").write_text(">a\nMKVLAAGIVGLLLAQ\n>b\nMKTLAGGLVALLIAH\n")
    (tmp_path / "families.tsv").write_text("a\tGlobin\nb\tBac_globin\n")
    (tmp_path / "clans.tsv").write_text(
        "PF00042\tCL0090\tGlobin\tGlobin\tGlobin\nPF01152\tCL0090\tGlobin\tBac_globin\tBacterial-like globin\n"
    )
    options = ["--annotations", "families.tsv", "--clan-table", "clans.tsv", "--format-output", "query,target,clans"]
    assert ["a", "b", "CL0090"] in rows(plmsearch("search", "in.fa", "in.fa", "--model", MODEL, *options).stdout)


def test_a_database_takes_a_clan_table_only_for_the_names_in_annotations(plmsearch, tmp_path, database, queries):
    search = ["search", write_fasta(tmp_path / "in.fa", queries[:1]), database.folder, "--clan-table", "clans.tsv"]
    (tmp_path / "clans.tsv").write_text("PF00042\tCL9999\tGlobin\tGlobin\tGlobin\n")
    (tmp_path / "families.tsv").write_text(f"{queries[0].id}\tGlobin\n")
    assert "--clan-table does not apply to a database" in plmsearch(*search, status=1).stderr
    hits = rows(plmsearch(*search, "--annotations", "families.tsv", "--format-output", "clans").stdout)
    assert hits.count(["CL0090"]) == 2


def test_a_large_fasta_target_first_says_its_cost(tmp_path, rng):
    path = write_fasta(tmp_path / "in.fa", [Record(str(number), random_protein(rng, 200)) for number in range(500)])
    with started("search", QUERIES, path, "--model", MODEL) as process:
        assert re.search(r"500 proteins will take about \d+ min and 7 MB.*createdb", process.stderr.readline())
        process.terminate()
        assert process.wait() == 130


def test_a_very_long_protein_and_a_peptide_find_themselves(tmp_path, rng):
    path = write_fasta(tmp_path / "in.fa", [Record("titin", random_protein(rng, 14_000)), Record("five", "YGGFM")])
    with started("search", path, path, "--model", MODEL, "--max-seqs", 1, "-q", "-o", tmp_path / "out") as process:
        peak_bytes = 0
        while process.poll() is None:
            with suppress(psutil.Error):
                peak_bytes = max(peak_bytes, psutil.Process(process.pid).memory_info().rss)
            time.sleep(0.05)
    assert [hit[:4] for hit in rows((tmp_path / "out").read_text())] == [
        ["titin", "titin", "1.000", "14000"],
        ["five", "five", "1.000", "5"],
    ]
    assert peak_bytes < 2 * 2**30  # a whole table of flags would take 4.7 GB


@pytest.mark.parametrize("command", ["search", "align"])
def test_invalid_records_are_skipped_on_request(plmsearch, tmp_path, caplog, command):
    (tmp_path / "a.fa").write_text(">broken\nMK?V\n>a\nMKVLAAGIVGLLLAQ\n")
    (tmp_path / "b.fa").write_text(">b\nMKVLAAGIVGLLLAH\n>spoilt\nMK?V\n")
    hits = rows(plmsearch(command, "a.fa", "b.fa", "--model", MODEL, "--skip-invalid").stdout)
    assert [hit[:2] for hit in hits] == [["a", "b"]]
    assert "broken" in caplog.text
    assert "spoilt" in caplog.text
