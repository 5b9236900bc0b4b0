"""What `db add` stores, and what it leaves alone."""

from dataclasses import replace

import pytest

from fake_builds import fake_workers, flip_bit, inputs_of, interrupted, random_records
from plmsearch.database.database import Database
from plmsearch.database.manifest import KEPT_REVISIONS
from plmsearch.errors import StateError
from plmsearch.proteins.annotations import Annotations
from plmsearch.proteins.fasta import Fasta
from plmsearch.proteins.records import Record
from plmsearch_gateway import embedding
from plmsearch_gateway.build.build import add, build
from plmsearch_gateway.build.parts import BuildInputs
from plmsearch_gateway.build.repair import verify
from support import write_fasta

OLD = random_records("old", 3)
A = random_records("a", 4)
B = random_records("b", 2)


@pytest.fixture
def workers(model):
    return fake_workers(model)


@pytest.fixture
def folder(tmp_path, model):
    return build(tmp_path / "db", inputs_of(tmp_path / "old.fa", OLD, model), fake_workers(model)).folder


def test_a_protein_that_is_there_is_skipped_and_counted(folder, tmp_path, model, workers, caplog):
    a_file = Fasta(write_fasta(tmp_path / "a.fa", A))
    b_file = Fasta(write_fasta(tmp_path / "b.fa", B))
    add(folder, BuildInputs([a_file], model), workers)
    assert list(add(folder, BuildInputs([a_file, b_file, b_file], model), workers)) == OLD + A + B
    assert workers.embedder.embedded == [record.sequence for record in A + B]
    assert "skipped 6 of 8 proteins" in caplog.text


def test_a_first_build_warns_of_ids_that_its_files_share(tmp_path, model, workers, caplog):
    fastas = [Fasta(write_fasta(tmp_path / "a.fa", A)), Fasta(write_fasta(tmp_path / "b.fa", B + A[:2]))]
    assert list(build(tmp_path / "db", BuildInputs(fastas, model), workers)) == A + B + A[:2]
    assert caplog.messages == [f"{tmp_path / 'b.fa'}: kept, though the id is in an earlier file: a0, a1"]


def test_an_addition_of_nothing_new_makes_no_revision(folder, tmp_path, model, workers, caplog):
    revision = Database(folder).revision
    described = [replace(record, header=f"{record.id} with another description") for record in OLD]
    for records in (OLD, described):
        assert add(folder, inputs_of(tmp_path / "new.fa", records, model), workers).revision == revision
    assert caplog.text.count("skipped 3 of 3 proteins") == 2


def test_what_is_new_under_an_old_id_gets_a_warning(folder, tmp_path, model, workers, caplog):
    records = [Record("old0", A[0].sequence), OLD[1], Record("twin", OLD[2].sequence)]
    inputs = inputs_of(tmp_path / "new.fa", records, model, annotations=Annotations({"old1": ["PF00042"]}))
    assert list(add(folder, inputs, workers)) == [*OLD, records[0], records[2]]
    assert "the id is there with another sequence: old0\n" in caplog.text
    assert "keep their old families: old1\n" in caplog.text


def test_a_repeated_sequence_is_embedded_once(folder, tmp_path, model, workers, monkeypatch):
    monkeypatch.setattr(embedding, "CALL_RESIDUES", 1)
    twins = [Record(f"twin_{record.id}", record.sequence) for record in A]
    database = add(folder, inputs_of(tmp_path / "new.fa", A + twins, model), workers)
    codes = [stored.codes.tobytes() for _, stored in database.embedded()]
    assert workers.embedder.embedded == [record.sequence for record in A]
    assert codes[-4:] == codes[-8:-4]


def test_an_addition_that_skips_proteins_resumes(folder, tmp_path, model, workers):
    new = random_records("new", 100)
    inputs = inputs_of(tmp_path / "new.fa", OLD + new, model)
    with pytest.raises(KeyboardInterrupt):
        add(folder, inputs, interrupted(fake_workers(model), after=50))
    assert list(Database(folder)) == OLD
    assert list(add(folder, inputs, workers)) == OLD + new
    assert workers.embedder.embedded == [record.sequence for record in new[40:]]


def test_other_peoples_files_stop_nothing_and_are_never_deleted(tmp_path, model, workers):
    folder = tmp_path / "db"
    folder.mkdir()
    (folder / ".DS_Store").write_text("mine")
    build(folder, inputs_of(tmp_path / "old.fa", OLD, model), workers)
    with pytest.raises(KeyboardInterrupt):
        add(folder, inputs_of(tmp_path / "new.fa", random_records("abandoned", 50), model), interrupted(workers, 45))
    (folder / "parts/notes").mkdir()
    (folder / "revisions/notes").mkdir()
    names = [".DS_Store", "._000000.safetensors", "graph-plot.png", "notes.json", ".notes.partial"]
    strays = [place / name for place in (folder, *filter(lambda p: p.is_dir(), folder.rglob("*"))) for name in names]
    for path in strays:
        path.write_text("mine")

    assert list(add(folder, inputs_of(tmp_path / "new.fa", A, model), workers)) == OLD + A
    assert list(build(folder, inputs_of(tmp_path / "old.fa", OLD, model), workers)) == OLD + A
    assert {path.read_text() for path in strays} == {"mine"}
    assert len(list(folder.glob("parts/*/0*.safetensors"))) == 2  # the abandoned addition is gone


def test_only_the_last_revisions_are_kept(folder, tmp_path, model, workers):
    revisions = [Database(folder).revision]
    for record in random_records("new", KEPT_REVISIONS + 2):
        revisions.append(add(folder, inputs_of(tmp_path / "new.fa", [record], model), workers).revision)
    assert len(Database(folder, revisions[2])) == len(OLD) + 2
    with pytest.raises(StateError, match="has no revision"):
        Database(folder, revisions[1])
    assert verify(folder)[0] == revisions[-1]
    assert len(list(folder.glob("parts/*/*.hnsw"))) == KEPT_REVISIONS + 1


@pytest.mark.parametrize("name", ["model/heads.safetensors", "parts/*/*.hnsw", "parts/*/*.npy"])
def test_nothing_is_added_with_a_damaged_model_or_graph(folder, tmp_path, model, workers, name):
    (path,) = folder.glob(name)
    flip_bit(path)
    with pytest.raises(StateError, match=f"{path.name} is damaged"):
        add(folder, inputs_of(tmp_path / "new.fa", A, model), workers)
    flip_bit(path)
    assert list(Database(folder)) == OLD
