"""Files that a release wrote still open, and give the hits that they gave then."""

import shutil
from pathlib import Path

import pytest

from plmsearch.database.database import Database
from plmsearch.model.model import Model
from support import QUERIES, TARGETS, rows, run, write_fasta

HERE = Path(__file__).parent
FORMAT_1 = HERE / "format-1"
COLUMNS = "query,target,evalue,bits,similarity,qstart,qend,tstart,tend,clans"


def best_alignments(*arguments):
    found = rows(run("search", QUERIES, *arguments, "-e", 1, "--max-hsps", 1, "--format-output", COLUMNS).stdout)
    return {(query, target): values for query, target, *values in found}


def assert_the_released_hits_are_found(stored_hits, *arguments):
    """Scores and ends are not those of format 1, so a hit need only be significant and in the same place."""
    found = best_alignments(*arguments)
    for query, target, _, _, _, *positions, clans in rows(stored_hits.read_text()):
        evalue, _, _, *found_positions, found_clans = found[query, target]
        assert float(evalue) <= 0.01
        assert list(map(int, found_positions)) == pytest.approx(list(map(int, positions)), abs=25)
        assert found_clans == clans


@pytest.fixture
def released_database(tmp_path):
    return shutil.copytree(FORMAT_1 / "database", tmp_path / "database")


def test_a_released_database_opens_whole(released_database, targets):
    database = Database(released_database)
    by_id = {record.id: record for record in targets}
    assert (len(database), database.shards, database.revision) == (10, 2, "f94edbc57254ee5b")
    assert database.model.fingerprint == "b598c97e1c9b5a06"
    assert all(
        (record.header, record.sequence) == (by_id[record.id].header, by_id[record.id].sequence) for record in database
    )
    assert {clan: len(members) for clan, members in database.clan_members.items()} == {"CL0090": 2, "PF00462": 1}
    assert len(Database(released_database, "7f8a10214680e332")) == 8  # before the addition
    run("db", "verify", released_database)


def test_a_released_database_gives_the_same_hits(released_database):
    assert_the_released_hits_are_found(FORMAT_1 / "database-hits.tsv", released_database)


def test_a_released_database_can_be_added_to(released_database, queries, tmp_path):
    run("db", "add", released_database, write_fasta(tmp_path / "new.fa", queries[:1]))
    assert [record.id for record in Database(released_database)][10:] == [queries[0].id]


def test_the_command_that_built_a_released_database_still_repairs_it(released_database, tmp_path):
    proteins = write_fasta(tmp_path / "in.fa", list(Database(released_database))[:8])
    (tmp_path / "families.tsv").write_text("K4G713\tPF00042\nP91593\tPF01152\nA0A067AET1\tPF00462\n")
    (tmp_path / "clans.tsv").write_text("PF00042\tCL0090\nPF01152\tCL0090\n")
    (released_database / "clans.json").unlink()
    tables = "--annotations", tmp_path / "families.tsv", "--clan-table", tmp_path / "clans.tsv"
    run("createdb", proteins, released_database, "--model", "esm2-35m", "--shards", 2, *tables)
    assert len(Database(released_database)) == 10


def test_a_released_model_gives_the_same_hits():
    assert Model.load(str(FORMAT_1 / "model")).fingerprint == "aa13b3fbac133c5e"
    assert_the_released_hits_are_found(FORMAT_1 / "model-hits.tsv", QUERIES, "--model", FORMAT_1 / "model")


def test_a_released_model_that_was_shipped_takes_todays_calibration(released_database, model):
    assert Database(released_database).model.alignment_ranker == model.alignment_ranker


def test_the_default_model_gives_the_stored_hits():
    """The stored values are from float32, and this machine may embed in 8-bit integers."""
    found = best_alignments(TARGETS)
    for query, target, _, bits, similarity, *positions, _ in rows((HERE / "default-model-hits.tsv").read_text()):
        _, found_bits, found_similarity, *found_positions, _ = found.pop((query, target))
        assert float(found_bits) == pytest.approx(float(bits), abs=1, rel=0.02)
        assert float(found_similarity) == pytest.approx(float(similarity), abs=0.01)
        assert list(map(int, found_positions)) == pytest.approx(list(map(int, positions)), abs=15)
    assert all(float(evalue) > 0.0005 for evalue, *_ in found.values())
