"""The index on clustered synthetic vectors, beside an exact scan in plain numpy."""

from functools import partial

import numpy as np
import pytest

from plmsearch.contracts import Embedding, IndexQuery
from plmsearch.database.catalogue import Catalogue
from plmsearch.proteins.annotations import Annotations
from plmsearch.proteins.fasta import Fasta
from plmsearch.proteins.records import Record
from plmsearch_gateway.build.build import add, build
from plmsearch_gateway.build.parts import BuildInputs, BuildWorkers
from plmsearch_gateway.search.pairs import VectorComparer
from plmsearch_index.cells import build_graphs
from plmsearch_index.search import Index
from support import random_protein, unit_rows, write_fasta

COUNT, LIMIT = 3_000, 50
CENTRES = np.random.default_rng(1).normal(size=(30, 128))


def synthetic(rng, length):
    vectors = unit_rows(rng, 1 + length // 40, 128, around=CENTRES[rng.integers(len(CENTRES))])
    return Embedding(np.zeros((length, 64), np.int8), vectors)


class SyntheticEmbedder:
    def __init__(self, rng):
        self.rng = rng

    def embed(self, fingerprint, sequences, **_):
        return (synthetic(self.rng, len(sequence)) for sequence in sequences)


@pytest.fixture(scope="module", params=[10**9, 1_000], ids=["scan", "graphs"])
def built(request, tmp_path_factory, model):
    """Every third protein is in one large clan, and two are in a small one."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("index")
    records = [Record(str(n), random_protein(rng, rng.integers(20, 150))) for n in range(COUNT)]
    families = {str(n): ["PF1"] for n in range(0, COUNT, 3)} | {"1": ["PF2"], "2": ["PF2"]}
    first, rest = (
        BuildInputs([Fasta(write_fasta(folder / name, part))], model, Annotations(families))
        for name, part in (("first.fa", records[:2_500]), ("rest.fa", records[2_500:]))
    )
    workers = BuildWorkers(SyntheticEmbedder(rng), partial(build_graphs, threads=1, fewest_vectors=request.param))
    build(folder / "db", first, workers)
    database = add(folder / "db", rest, workers)  # which joins the cells that are there
    assert set(database.manifest.graphs[0]) == ({"*", "PF1"} if request.param < COUNT else set())
    return database, Index(Catalogue([database])), [embedding for _, embedding in database.embedded()]


def search(built, query, clans=(), clans_only=False, limit=LIMIT):
    database, index, _ = built
    found = index.candidates(
        database.snapshot, 0, IndexQuery(query.vectors, len(query.codes), limit, clans, clans_only)
    )
    return database.ordinals(found.targets), found


@pytest.mark.parametrize("clans", [(), ("PF1",)])
@pytest.mark.parametrize("length", [30, 140, 900])
def test_candidates_are_those_of_an_exact_scan(built, model, rng, clans, length):
    recalls = []
    for _ in range(10):
        query = synthetic(rng, length)
        exact = VectorComparer(model.predictor, built[2])(query)
        exact = exact._replace(shares_clan=(np.arange(COUNT) % 3 == 0) & bool(clans))
        ordinals, found = search(built, query, clans)
        by_score = LIMIT if len(query.vectors) == 1 else 2 * LIMIT // 3  # the windows may fill the other places
        recalls.append(np.isin(np.argsort(-model.vector_ranker.bits(exact))[:by_score], ordinals).mean())
        for column in ("similarity", "cosine", "best_cosine", "shares_clan"):  # stored vectors have 15 bits
            np.testing.assert_allclose(getattr(found, column), getattr(exact, column)[ordinals], atol=2e-4)
    assert np.mean(recalls) >= (0.95 if built[0].manifest.graphs[0] else 0.995)


def test_clans_only_keeps_to_the_clans(built, rng):
    query = synthetic(rng, 100)
    assert sorted(search(built, query, ["PF2", "PF9"], clans_only=True)[0]) == [1, 2]
    assert (search(built, query, ["PF1"], clans_only=True)[0] % 3).tolist() == [0] * LIMIT
    assert not len(search(built, query, ["PF9"], clans_only=True)[0])


def test_a_limit_that_covers_the_database_returns_all_of_it(built, rng):
    assert sorted(search(built, synthetic(rng, 100), limit=COUNT)[0]) == list(range(COUNT))
