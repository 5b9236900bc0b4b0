"""The index on clustered synthetic vectors, beside an exact scan in plain numpy."""

import shutil
import zlib
from functools import partial

import numpy as np
import pytest

from fake_builds import NO_GRAPHS, fake_workers, flip_bit, inputs_of, random_records
from plmsearch.contracts import Candidates, Embedding, IndexQuery
from plmsearch.database.catalogue import Catalogue
from plmsearch.errors import StateError
from plmsearch.model.candidate_selection import select_candidates
from plmsearch.model.ranker import vector_signals
from plmsearch.proteins.annotations import Annotations
from plmsearch.proteins.fasta import Fasta
from plmsearch.proteins.records import Record
from plmsearch_gateway.build.build import add, build
from plmsearch_gateway.build.parts import BuildInputs, BuildWorkers
from plmsearch_gateway.search.pairs import VectorComparer
from plmsearch_index.cells import build_graphs
from plmsearch_index.partitions import Shard
from plmsearch_index.search import Index
from support import random_protein, unit_rows, write_fasta

COUNT, LIMIT = 3_000, 50
CENTRES = np.random.default_rng(1).normal(size=(30, 128))


def synthetic(rng, length):
    vectors = unit_rows(rng, 1 + length // 40, 128, around=CENTRES[rng.integers(len(CENTRES))])
    return Embedding(np.zeros((length, 64), np.int8), vectors)


class SyntheticEmbedder:
    """Its embedding of a sequence is always the same."""

    def embed(self, fingerprint, sequences, **_):
        return (synthetic(np.random.default_rng(zlib.crc32(text.encode())), len(text)) for text in sequences)


@pytest.fixture(scope="module", params=[NO_GRAPHS, 1_000], ids=["scan", "graphs"])
def built(request, tmp_path_factory, model):
    """Every third protein is in one large clan, and two are in a small one."""
    rng = np.random.default_rng(0)
    folder = tmp_path_factory.mktemp("index")
    records = [Record(str(n), random_protein(rng, rng.integers(20, 150))) for n in range(COUNT)]
    families = {str(n): ["PF00001"] for n in range(0, COUNT, 3)} | {"1": ["PF00002"], "2": ["PF00002"]}
    first, rest = (
        BuildInputs([Fasta(write_fasta(folder / name, part))], model, Annotations(families))
        for name, part in (("first.fa", records[:2_500]), ("rest.fa", records[2_500:]))
    )
    workers = BuildWorkers(SyntheticEmbedder(), partial(build_graphs, threads=1, min_vectors=request.param))
    build(folder / "db", first, workers)
    database = add(folder / "db", rest, workers)  # which joins the cells that are there
    assert set(database.manifest.graphs[0]) == ({"*", "PF00001"} if request.param < COUNT else set())
    return database, Index(Catalogue([database])), [embedding for _, embedding in database.embedded()]


def search(built, query, clans=(), clans_only=False, limit=LIMIT, sequence=""):
    database, index, _ = built
    found = index.candidates(
        database.snapshot, 0, IndexQuery(query.vectors, len(query.codes), limit, clans, clans_only, sequence)
    )
    return database.ordinals(found.targets), found


@pytest.mark.parametrize("clans", [(), ("PF00001",)])
@pytest.mark.parametrize("length", [30, 140, 900])
def test_candidates_are_those_of_an_exact_scan(built, model, rng, clans, length):
    recalls = []
    for _ in range(10):
        query = synthetic(rng, length)
        exact = VectorComparer(model.predictor, built[2])(query)
        bits = model.vector_ranker.look_up(vector_signals(*exact))
        ordinals, found = search(built, query, clans)
        by_score = LIMIT if len(query.vectors) == 1 else 2 * LIMIT // 3  # the windows may fill the other places
        recalls.append(np.isin(np.argsort(-bits)[:by_score], ordinals).mean())
        for column in ("similarity", "cosine", "best_cosine"):  # stored vectors have 15 bits
            np.testing.assert_allclose(getattr(found, column), getattr(exact, column)[ordinals], atol=2e-4)
        np.testing.assert_equal(found.shares_clan, (ordinals % 3 == 0) & bool(clans))
    assert np.mean(recalls) >= (0.95 if built[0].manifest.graphs[0] else 0.995)


def test_clans_only_keeps_to_the_clans(built, rng):
    query = synthetic(rng, 100)
    assert sorted(search(built, query, ["PF00002", "PF00009"], clans_only=True)[0]) == [1, 2]
    assert (search(built, query, ["PF00001"], clans_only=True)[0] % 3).tolist() == [0] * LIMIT
    assert not len(search(built, query, ["PF00009"], clans_only=True)[0])


def test_a_limit_that_covers_the_database_returns_all_of_it(built, rng):
    assert sorted(search(built, synthetic(rng, 100), limit=COUNT)[0]) == list(range(COUNT))


def test_targets_that_share_only_letters_are_candidates(built, rng):
    sequences = [record.sequence for record in built[0]]
    sequence = sequences[7][:20] + sequences[2_700][:20]  # the second is in the large clan, and in the added segment
    query = synthetic(rng, len(sequence))
    assert not {7, 2_700} <= set(search(built, query, limit=4)[0])
    ordinals, found = search(built, query, limit=4, sequence=sequence)
    assert ordinals[found.seed_score > 70].tolist() == [7, 2_700]
    ordinals, found = search(built, query, ["PF00001"], clans_only=True, limit=4, sequence=sequence)
    assert ordinals[found.seed_score > 70].tolist() == [2_700]


def test_rescoring_in_blocks_changes_nothing(built, rng, monkeypatch):
    query = synthetic(rng, 200)
    _, whole = search(built, query, limit=COUNT)
    monkeypatch.setattr("plmsearch_index.search.RESCORING_BLOCK", 700)
    _, in_blocks = search(built, query, limit=COUNT)
    np.testing.assert_equal(in_blocks, whole)


def merged_candidates(index, database, query):
    """Return the ordinals of the candidates of all shards, chosen as the gateway chooses them."""
    answers = [index.candidates(database.snapshot, shard, query) for shard in range(database.shards)]
    merged = Candidates._make(np.concatenate(column) for column in zip(*answers, strict=True))
    lengths = database.sequences.lengths[database.ordinals(merged.targets)]
    return database.ordinals(select_candidates(merged, lengths, query, database.model.vector_ranker).targets)


def test_shards_with_graphs_give_the_candidates_of_one_shard(built, model, tmp_path, rng):
    whole, whole_index, _ = built
    families = Annotations({record.id: list(record.families) for record in whole})
    inputs = inputs_of(tmp_path / "in.fa", list(whole), model, annotations=families, shards=2)
    workers = BuildWorkers(SyntheticEmbedder(), partial(build_graphs, threads=1, min_vectors=1_000))
    sharded = build(tmp_path / "sharded", inputs, workers)
    assert [set(graphs) for graphs in sharded.manifest.graphs] == [{"*", "PF00001"}] * 2
    sharded_index = Index(Catalogue([sharded]))

    recalls = []
    for length, clans in [(30, ()), (140, ()), (30, ("PF00001",)), (140, ("PF00001",))] * 5:
        query = IndexQuery(synthetic(rng, length).vectors, length, LIMIT, clans)
        expected = merged_candidates(whole_index, whole, query)
        recalls.append(np.isin(expected, merged_candidates(sharded_index, sharded, query)).mean())
    assert np.mean(recalls) >= 0.95


def test_shards_give_the_seeded_candidates_of_one_shard(model, tmp_path, rng):
    records = random_records("p", 60)
    sequence = "".join(record.sequence[: 8 + number // 3] for number, record in enumerate(records))
    query = IndexQuery(unit_rows(rng, 4, 128), len(sequence), limit=12, seed_sequence=sequence)
    chosen = []
    for shards in (1, 3):
        inputs = inputs_of(tmp_path / "in.fa", records, model, shards=shards)
        database = build(tmp_path / f"db{shards}", inputs, fake_workers(model, NO_GRAPHS))
        chosen.append(sorted(merged_candidates(Index(Catalogue([database])), database, query)))
    assert chosen[0] == chosen[1]


@pytest.mark.parametrize("way", ["in place", "by a link"])
def test_a_database_that_is_built_again_with_fewer_shards_is_searched_whole(tmp_path, model, rng, way):
    """The first shard of both has one segment, in a file of the same name."""
    records = random_records("p", 20)
    query = IndexQuery(unit_rows(rng, 1, 128), 100, limit=100)
    served = tmp_path / "served"
    served.symlink_to(tmp_path / "first")
    old = build(served, inputs_of(tmp_path / "in.fa", records, model, shards=2), fake_workers(model, NO_GRAPHS))
    index = Index(Catalogue([old]))
    index.warm()

    if way == "in place":
        shutil.rmtree(tmp_path / "first")
    else:
        served.unlink()
        served.symlink_to(tmp_path / "second")
    new = build(served, inputs_of(tmp_path / "in.fa", records, model), fake_workers(model, NO_GRAPHS))
    for database in (new, old):
        assert merged_candidates(index, database, query).tolist() == list(range(20))


def test_revisions_that_are_asked_for_in_turn_load_each_shard_once(tmp_path, model, rng, monkeypatch):
    workers = fake_workers(model)
    inputs = inputs_of(tmp_path / "in.fa", random_records("p", 20), model, shards=2)
    revisions = [build(tmp_path / "db", inputs, workers)]
    for name in "abc":
        revisions.append(add(tmp_path / "db", inputs_of(tmp_path / "in.fa", random_records(name, 1), model), workers))
    loaded = []

    class CountedShard(Shard):
        def __init__(self, files, clan_table):
            loaded.append(files.segment_numbers)
            super().__init__(files, clan_table)

    monkeypatch.setattr("plmsearch_index.search.Shard", CountedShard)
    index = Index(Catalogue(revisions[-1:]))
    query = IndexQuery(unit_rows(rng, 1, 128), 100, limit=100)
    assert [len(merged_candidates(index, database, query)) for database in revisions * 2] == [20, 21, 22, 23] * 2
    assert loaded == [[0], [1], [0, 2], [1, 3], [0, 2, 4]]


@pytest.mark.parametrize(("name", "position"), [("*.hnsw", 100), ("*.npy", 131), ("*.safetensors", 1_001)])
def test_a_flipped_bit_in_what_the_index_loads_is_named(tmp_path, model, monkeypatch, name, position):
    """The positions are in a node's links, in a cell's number and in a vector."""
    monkeypatch.setattr("plmsearch.database.database.MAX_VERIFIED_BYTES", 0)
    database = build(tmp_path / "db", inputs_of(tmp_path / "in.fa", random_records("p", 4), model), fake_workers(model))
    (path,) = tmp_path.glob(f"db/parts/*/{name}")
    flip_bit(path, position, bit=6)
    with pytest.raises(StateError, match=f"{path.name} is damaged"):
        Index(Catalogue([database])).warm()
