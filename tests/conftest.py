import numpy as np
import pytest

from plmsearch.model.model import Model
from plmsearch.proteins.annotations import Annotations
from plmsearch.proteins.clans import ClanTable
from plmsearch.proteins.fasta import Fasta
from plmsearch_gateway.build.build import build
from plmsearch_gateway.build.parts import BuildInputs
from plmsearch_gateway.wiring import Services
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
    with Services([model]) as services:
        inputs = BuildInputs([Fasta(TARGETS)], model, annotations, None, ClanTable.read(folder / "clans.tsv"))
        return build(folder / "examples", inputs, services.workers)


@pytest.fixture(scope="session")
def local(database):
    with Services([], [database]) as services:
        yield services


@pytest.fixture(scope="session")
def everything(database):
    """`serve all`."""
    with Server("all", "--db", database.folder) as server:
        yield server.ready()
