"""This module finds a query's candidates: it takes shortlists by vectors and by seeds, and rescores them."""

from collections.abc import Sequence
from threading import Lock
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np
from numpy.typing import NDArray
from prometheus_client import Histogram

from plmsearch.contracts import Candidates, IndexQuery, Snapshot
from plmsearch.database.catalogue import Catalogue
from plmsearch.database.database import Database, StoredProteins
from plmsearch.model.candidate_selection import select_candidates
from plmsearch.model.codes import VECTOR_WIDTH
from plmsearch.model.predictor import Predictor
from plmsearch.server.estimates import RESCORING_BLOCK, SEEDED_SHORTLIST
from plmsearch_index.cells import ALL
from plmsearch_index.partitions import Partition, Shard
from plmsearch_index.seeds import SEED_SPAN, SeedIndex

RESCORED = Histogram(
    "plmsearch_index_rescored_targets", "Targets rescored for a query.", buckets=[10**n for n in range(2, 8)]
)


class Index:
    """The index of a catalogue's databases.

    A shard is loaded on first use, and stays in memory while a revision that has it is open. Shards go by
    their content, as a database that is built again has other proteins in files of the same names.
    A shard's seeds are indexed for the first query that has a sequence.
    """

    def __init__(self, databases: Catalogue) -> None:
        self.databases = databases
        self._shards_by_revision: WeakKeyDictionary[Database, dict[int, Shard]] = WeakKeyDictionary()
        self._shards_by_content: WeakValueDictionary[tuple[object, ...], Shard] = WeakValueDictionary()
        # This holds the shards that were last loaded for each database, even after their revision is closed. So the
        # first query after an addition loads only the shard that changed, however long it was in coming.
        self._last_loaded: dict[str, dict[int, Shard]] = {}
        self._seed_indexes: WeakKeyDictionary[Shard, SeedIndex] = WeakKeyDictionary()
        self._loading = Lock()

    def warm(self) -> None:
        """Load every shard that is held here, and compile the kernels."""
        vectors = np.eye(1, VECTOR_WIDTH, dtype=np.float32)
        query = IndexQuery(vectors, query_length=SEED_SPAN, limit=1, seed_sequence="W" * SEED_SPAN)
        for database in self.databases:
            for shard in filter(self.databases.share.holds, range(database.shards)):
                self.candidates(database.snapshot, shard, query)

    def candidates(self, snapshot: Snapshot, shard: int, query: IndexQuery) -> Candidates:
        """Return a shard's most promising targets for a query, in the database's order."""
        database = self.databases.at(snapshot)
        loaded = self._shard(database, shard)
        clans = [loaded.partitions[clan] for clan in query.clans if clan in loaded.partitions and clan != ALL]
        searched = clans if query.clans_only else [loaded.partitions[ALL], *clans]
        seed_scores = self._seed_scores(database, shard, query.seed_sequence)
        ordinals = _shortlist(loaded, searched, query, seed_scores)
        RESCORED.observe(len(ordinals))
        rescored = _rescore(loaded, ordinals, query, clans, seed_scores, database.model.predictor)
        return select_candidates(rescored, loaded.lengths[ordinals], query, database.model.vector_ranker)

    def _seed_scores(self, database: Database, number: int, sequence: str) -> NDArray[np.int32]:
        """Return the seed score of every protein in a shard. Without a sequence, all are 0."""
        shard = self._shard(database, number)
        if not sequence:
            return np.zeros(len(shard.lengths), np.int32)
        if shard not in self._seed_indexes:
            with self._loading:
                if shard not in self._seed_indexes:
                    self._seed_indexes[shard] = _index_seeds(database, number)
        return self._seed_indexes[shard].scores(sequence, database.residue_count)

    def _shard(self, database: Database, number: int) -> Shard:
        """Return a shard of this revision, which is loaded unless another revision has the same one."""
        shard = self._shards_by_revision.get(database, {}).get(number)
        if shard:
            return shard
        self.databases.check_held(database, [number])
        with self._loading:
            files = database.shard(number)
            shard = self._shards_by_content.get(files.content_key) or Shard(files, database.clan_table)
            self._shards_by_content[files.content_key] = shard
            self._shards_by_revision.setdefault(database, {})[number] = shard
            last_loaded = self._last_loaded.get(database.name, {}) | {number: shard}
            self._last_loaded[database.name] = {n: last_loaded[n] for n in last_loaded if n < database.shards}
        return shard


def _index_seeds(database: Database, shard: int) -> SeedIndex:
    proteins = StoredProteins(database.shard(shard).segments, database.clan_table)
    return SeedIndex(proteins.sequences.spans(proteins.targets(np.arange(len(proteins)))))


def _shortlist(
    shard: Shard, partitions: Sequence[Partition], query: IndexQuery, seed_scores: NDArray[np.int32]
) -> NDArray[np.intp]:
    """Return the union of the partitions' shortlists and of their members with the best seed scores, in order."""
    is_listed = np.zeros(len(shard.lengths), np.bool_)
    for partition in partitions:
        is_listed[partition.shortlist(query.vectors, query.limit, shard)] = True

    seeded = np.flatnonzero(seed_scores)
    if query.clans_only:
        seeded = seeded[_is_member(seeded, partitions)]
    by_score = seeded[np.argsort(-seed_scores[seeded], kind="stable")]
    is_listed[by_score[: max(SEEDED_SHORTLIST, query.limit)]] = True
    return np.flatnonzero(is_listed)


def _is_member(ordinals: NDArray[np.intp], partitions: Sequence[Partition]) -> NDArray[np.bool_]:
    """Return whether each of these proteins is in any of the partitions."""
    is_member = np.zeros(len(ordinals), np.bool_)
    for partition in partitions:
        members = partition.members
        is_member |= np.searchsorted(members, ordinals, side="right") > np.searchsorted(members, ordinals)
    return is_member


def _rescore(
    shard: Shard,
    ordinals: NDArray[np.intp],
    query: IndexQuery,
    clans: Sequence[Partition],
    seed_scores: NDArray[np.int32],
    predictor: Predictor,
) -> Candidates:
    """Compare the query exactly with these targets. `clans` are the partitions of the query's clans."""
    similarity = np.empty(len(ordinals), np.float32)
    cosine = np.empty(len(ordinals), np.float32)
    matches = shard.matches(query.vectors)
    for start in range(0, len(ordinals), RESCORING_BLOCK):
        rows = slice(start, start + RESCORING_BLOCK)
        block = ordinals[rows]
        similarity[rows], cosine[rows] = predictor(
            query.vectors[0], query.query_length, shard.whole_vectors(block), shard.lengths[block]
        )
        matches.compare_all(shard.places(block))
    best_cosine, window = matches.best_of(ordinals)
    shares_clan = _is_member(ordinals, clans)
    return Candidates(
        shard.targets(ordinals), similarity, cosine, best_cosine, shares_clan, window, seed_scores[ordinals]
    )
