import shutil
from dataclasses import replace

import pytest

from fake_builds import fake_workers, flip_bit, inputs_of, random_records
from plmsearch.database import catalogue as catalogue_module
from plmsearch.database.catalogue import Catalogue
from plmsearch.database.database import Database
from plmsearch.errors import NotFoundError, StateError
from plmsearch_gateway.build.build import add, build


@pytest.fixture
def clock(monkeypatch):
    """The catalogue's time, in a list of one number."""
    now = [0.0]
    monkeypatch.setattr(catalogue_module, "monotonic", lambda: now[0])
    return now


def build_other(folder, model):
    return build(folder, inputs_of(folder.with_suffix(".fa"), random_records("other", 6), model), fake_workers(model))


def test_a_catalogue_serves_the_database_that_it_was_given(folder):
    database = Database(folder)
    catalogue = Catalogue([database])
    assert catalogue.named("db") is database
    assert catalogue.at(database.snapshot) is database
    with pytest.raises(StateError, match="has no revision"):
        catalogue.named("db", "other")
    with pytest.raises(NotFoundError, match="served: db"):
        catalogue.named("../db")


def test_old_revisions_stay_open_while_they_are_in_use(folder, model, tmp_path, clock):
    revisions = [Database(folder).revision]
    for name in "abc":
        inputs = inputs_of(tmp_path / "new.fa", random_records(name, 1), model)
        revisions.append(add(folder, inputs, fake_workers(model)).revision)
    catalogue = Catalogue([Database(folder)])
    opened = [catalogue.named("db", revision) for revision in revisions]
    assert [len(database) for database in opened] == [4, 5, 6, 7]
    assert [catalogue.named("db", revision) for revision in revisions] == opened

    for _ in range(2):
        clock[0] += 0.6 * catalogue_module.IDLE_SECONDS
        assert catalogue.named("db", revisions[0]) is opened[0]
    assert catalogue.named("db", revisions[1]) is not opened[1]


def test_a_query_finishes_on_a_database_that_is_deleted_and_built_again(folder, model):
    old = Database(folder)
    catalogue = Catalogue([old])
    shutil.rmtree(folder)
    assert catalogue.named("db") is old
    build_other(folder, model)
    assert list(catalogue.named("db")) == random_records("other", 6)
    assert list(catalogue.at(old.snapshot)) == random_records("p", 4)


def test_a_link_that_is_switched_during_an_opening_mixes_no_folders(folder, model, tmp_path, monkeypatch):
    other = build_other(tmp_path / "other", model)
    link = tmp_path / "current"
    link.symlink_to(folder)

    def switch_link(*_):
        link.unlink()
        link.symlink_to(other.folder)
        return model

    with monkeypatch.context() as patch:
        patch.setattr("plmsearch.database.database.read_model", switch_link)
        database = Database(link)
    assert list(database) == random_records("p", 4)
    assert Catalogue([database]).named("current").revision == other.revision


def test_a_database_of_another_model_is_not_served_in_place_of_the_old(folder, model, caplog):
    old = Database(folder)
    catalogue = Catalogue([old])
    shutil.rmtree(folder)
    build_other(folder, replace(model, name="other"))
    assert [catalogue.named("db"), catalogue.named("db")] == [old, old]
    assert caplog.text.count("restart the services") == 1


def test_files_that_are_being_copied_over_are_not_served(folder, model, tmp_path, clock):
    old = Database(folder)
    catalogue = Catalogue([old])
    new = build(tmp_path / "new", inputs_of(tmp_path / "in.fa", list(old), model, shards=2), fake_workers(model))
    for name in ("manifest.json", new.manifest.segments[0]):
        shutil.copyfile(new.folder / name, folder / name)
    for revision in ("", old.revision):
        with pytest.raises(StateError, match="is missing"):
            catalogue.named("db", revision)

    shutil.copytree(new.folder, folder, dirs_exist_ok=True)
    clock[0] += catalogue_module.RETRY_SECONDS
    assert catalogue.named("db").shards == 2
    with pytest.raises(StateError, match="has the wrong size"):
        catalogue.at(old.snapshot)


def test_a_repair_reaches_a_running_service(folder, model, tmp_path):
    catalogue = Catalogue([Database(folder)])
    whole = catalogue.named("db").codes.parts[0].copy()
    flip_bit(next(folder.glob("parts/*/000000.safetensors")))
    assert (catalogue.named("db").codes.parts[0] != whole).any()
    build(folder, inputs_of(tmp_path / "in.fa", random_records("p", 4), model), fake_workers(model))
    assert (catalogue.named("db").codes.parts[0] == whole).all()
