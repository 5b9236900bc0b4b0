import json
import shutil

import numpy as np
import pytest

from plmsearch.database.catalogue import Catalogue
from plmsearch.database.database import Database
from plmsearch.errors import InputError, NotFoundError, StateError


@pytest.fixture
def copy(database, tmp_path):
    return shutil.copytree(database.folder, tmp_path / "copy")


def test_a_copy_holds_the_same_proteins_and_model(copy, database, targets, model):
    opened = Database(copy)
    assert [(r.header, r.sequence) for r in opened] == [(r.header, r.sequence) for r in targets]
    assert (opened.revision, opened.model.fingerprint) == (database.revision, model.fingerprint)
    assert {clan: len(members) for clan, members in opened.clan_members.items()} == {"CL0090": 2, "PF00462": 1}


@pytest.mark.parametrize("name", ["parts/*/000000.safetensors", "model/heads.safetensors", "manifest.json"])
def test_a_truncated_file_is_noticed(copy, name):
    (path,) = copy.glob(name)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(StateError, match="copy or build it again"):
        Database(copy)


def test_a_later_format_is_refused(copy):
    (copy / "manifest.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(StateError, match="newer plmsearch"):
        Database(copy)


@pytest.mark.parametrize("target", [(0, -1), (-1, 0), (0, 10_000), (5, 0)])
def test_a_target_outside_the_database_is_refused(database, target):
    with pytest.raises(InputError):
        database.ordinals(np.array([target], np.int32))


def test_a_catalogue_serves_only_the_state_that_it_holds(database):
    catalogue = Catalogue([database])
    assert catalogue.at(database.snapshot) is database
    with pytest.raises(StateError, match="revision"):
        catalogue.at(database.snapshot._replace(revision="other"))
    with pytest.raises(NotFoundError, match="served: examples"):
        catalogue.named("../examples")
