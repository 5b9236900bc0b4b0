import numpy as np
import pytest

from plmsearch.annotations import Annotations
from plmsearch.clans import ClanTable
from plmsearch.fasta import Fasta
from plmsearch.model import Model
from plmsearch_gateway.build import build
from plmsearch_gateway.parts import Inputs
from plmsearch_gateway.wiring import Local
from support import MODEL, QUERIES, TARGETS, Server


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def model():
    return Model.load(MODEL)


@pytest.fixture(scope="session")
def queries():
    """A globin, a glutaredoxin, a Ras protein and a triosephosphate isomerase."""
    return list(Fasta(QUERIES))


@pytest.fixture(scope="session")
def targets():
    return list(Fasta(TARGETS))


@pytest.fixture(scope="session")
def database(tmp_path_factory, model):
    """The example targets. Myoglobin and a globin are of two families of one clan; a glutaredoxin has no clan."""
    annotations = Annotations({"K4G713": ["PF00042"], "P91593": ["PF01152"], "A0A067AET1": ["PF00462"]})
    folder = tmp_path_factory.mktemp("databases")
    (folder / "clans.tsv").write_text("PF00042\tCL0090\nPF01152\tCL0090\n")
    with Local([model]) as services:
        inputs = Inputs([Fasta(TARGETS)], model, annotations, None, ClanTable.read(folder / "clans.tsv"))
        return build(folder / "examples", inputs, services.workers)


@pytest.fixture(scope="session")
def local(database):
    with Local([], [database]) as services:
        yield services


@pytest.fixture(scope="session")
def everything(database):
    """`serve all`."""
    with Server("all", "--db", database.folder) as server:
        yield server.ready()
