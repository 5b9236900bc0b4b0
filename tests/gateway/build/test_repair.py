"""Running a command again mends what it wrote."""

import re
import shutil
from dataclasses import replace

import pytest

from fake_builds import fake_workers, flip_bit, inputs_of, random_records
from plmsearch.database.database import Database
from plmsearch.database.manifest import Manifest
from plmsearch.errors import StateError
from plmsearch_gateway.build.build import add, build, build_shard
from plmsearch_gateway.build.repair import verify

FIRST = random_records("first", 200)  # each of two shards has segments of 40, 40 and 20
ADDED = random_records("added", 50)


@pytest.fixture
def first(tmp_path, model):
    return inputs_of(tmp_path / "first.fa", FIRST, model, shards=2)


@pytest.fixture
def added(tmp_path, model):
    """An addition, of which five proteins were there already."""
    return inputs_of(tmp_path / "added.fa", FIRST[:5] + ADDED, model)


@pytest.fixture
def folder(tmp_path, model, first, added):
    build(tmp_path / "db", first, fake_workers(model))
    return add(tmp_path / "db", added, fake_workers(model)).folder


def segment(folder, number):
    """Numbers 0 to 5 are from the first build, and 6 and 7 from the addition, which joined the first shard."""
    return folder / Manifest.read(folder).segments[number]


def sequences(records):
    return [record.sequence for record in records]


def assert_whole(folder):
    verify(folder)
    database = Database(folder)
    assert list(database) == FIRST + ADDED
    assert [list(graphs) for graphs in database.manifest.graphs] == [["*"], ["*"]]


def test_a_whole_database_is_left_as_it_is(folder, first, added, model):
    stamp = Database(folder).manifest_stamp
    workers = fake_workers(model)
    build(folder, first, workers)
    assert add(folder, added, workers).manifest_stamp == stamp
    assert workers.embedder.embedded == []


@pytest.mark.parametrize("damage", [flip_bit, lambda path: path.unlink()], ids=["flipped", "deleted"])
def test_verify_names_any_damaged_file_and_its_advice_works(folder, first, added, model, tmp_path, damage):
    names = [path.relative_to(folder) for path in folder.rglob("[!.]*.*") if path.name != "receipt.json"]
    assert len(names) == 20
    for name in names:
        copy = shutil.copytree(folder, tmp_path / "copy")
        damage(copy / name)
        with pytest.raises(StateError, match=re.escape(str(name))) as caught:
            verify(copy)
        workers = fake_workers(model)
        if "db add command of addition 1" in str(caught.value):
            add(copy, added, workers)
        else:
            build(copy, first, workers)
        assert_whole(copy)
        assert len(workers.embedder.embedded) <= (40 if name.match("parts/*/*.safetensors") else 0)
        shutil.rmtree(copy)


def test_the_same_hardware_restores_the_very_revision(folder, first, model):
    before = Manifest.read(folder)
    flip_bit(segment(folder, 1))
    workers = fake_workers(model)
    assert build(folder, first, workers).revision == before.revision
    assert workers.embedder.embedded == sequences(FIRST[40:80])
    assert len(Database(folder, before.earlier[0])) == len(FIRST)


def test_other_hardware_makes_a_new_revision_and_retires_the_old(folder, first, model, caplog):
    before = Manifest.read(folder)
    flip_bit(segment(folder, 1))
    assert build(folder, first, fake_workers(model, hardware=1)).revision != before.revision
    assert_whole(folder)
    assert f"can no longer be searched: {before.revision}, {before.earlier[0]}" in caplog.text
    with pytest.raises(StateError, match="has no revision"):
        Database(folder, before.revision)


def test_createdb_fails_until_a_damaged_addition_is_repaired_too(folder, first, added, model):
    flip_bit(segment(folder, 0))
    flip_bit(segment(folder, 7))
    workers = fake_workers(model, hardware=1)
    for _ in range(2):
        with pytest.raises(StateError, match=r"000001\.safetensors is damaged.*db add command of addition 1"):
            build(folder, first, workers)
    add(folder, added, workers)
    assert_whole(folder)
    assert workers.embedder.embedded == sequences(FIRST[:40] + ADDED[40:])


def test_the_builder_of_one_shard_repairs_it(folder, first, model):
    segment(folder, 4).unlink()
    workers = fake_workers(model)
    build_shard(folder, first, workers, 1)
    assert_whole(folder)
    assert workers.embedder.embedded == sequences(FIRST[140:180])


def test_a_database_that_was_sealed_short_is_completed(tmp_path, first, model):
    """Release 0.1.0 wrote such a database if the FASTA file was cut during the build."""
    folder = build(tmp_path / "db", first, fake_workers(model)).folder
    manifest = Manifest.read(folder)
    (folder / manifest.segments[-1]).unlink()
    short = replace(manifest, segments=manifest.segments[:-1], segment_shards=manifest.segment_shards[:-1])
    short.with_files(manifest.segments[-1:], {}).write(folder)
    assert len(Database(folder)) == 180
    assert list(build(folder, first, fake_workers(model))) == FIRST


def test_an_addition_is_not_lost_silently_with_both_its_manifests(folder, first, added, model):
    (folder / f"revisions/{Manifest.read(folder).revision}.json").unlink()
    flip_bit(folder / "manifest.json")
    workers = fake_workers(model)
    with pytest.raises(StateError, match=r"went back to revision.*run the db add command"):
        build(folder, first, workers)
    add(folder, added, workers)
    assert_whole(folder)
    assert workers.embedder.embedded == []
