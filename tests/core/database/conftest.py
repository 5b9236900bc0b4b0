import pytest

from fake_builds import fake_workers, inputs_of, random_records
from plmsearch_gateway.build.build import build


@pytest.fixture
def folder(tmp_path, model):
    """A database of four proteins, in one segment and with a graph."""
    inputs = inputs_of(tmp_path / "in.fa", random_records("p", 4), model)
    return build(tmp_path / "db", inputs, fake_workers(model)).folder
