import hashlib
import json
import shutil
from dataclasses import replace

import pytest

from plmsearch.errors import StateError
from plmsearch.model.model import MODEL_FILES, Model
from plmsearch.model.shipped import FOLDER
from support import MODEL


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FOLDER / MODEL, tmp_path / "model")


def change_settings(folder, **changes):
    settings = json.loads((folder / "model.json").read_bytes())
    (folder / "model.json").write_text(json.dumps(settings | changes))


def test_a_model_is_hashed_and_copied_as_it_is_stored(folder, tmp_path):
    change_settings(folder, note="a field that this release does not write")
    stored = [(folder / name).read_bytes() for name in MODEL_FILES]
    model = Model.read(folder)
    model.write(tmp_path / "copy")
    assert model.fingerprint == hashlib.sha256(b"".join(stored)).hexdigest()[:16]
    assert [(tmp_path / "copy" / name).read_bytes() for name in MODEL_FILES] == stored


def test_a_changed_model_gets_its_own_files_and_fingerprint(model, tmp_path):
    changed = replace(model, name="other")
    changed.write(tmp_path)
    assert Model.read(tmp_path).name == "other"
    assert Model.read(tmp_path).fingerprint == changed.fingerprint != model.fingerprint


@pytest.mark.parametrize(("number", "message"), [(3, "needs a newer plmsearch"), (0, "there is no model format 0")])
def test_only_a_later_format_needs_a_newer_plmsearch(folder, number, message):
    change_settings(folder, format=number)
    with pytest.raises(StateError, match=message):
        Model.read(folder)


@pytest.mark.parametrize("name", MODEL_FILES)
def test_a_cut_file_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:-9])
    with pytest.raises(StateError, match=f"{name} is damaged"):
        Model.read(folder)
