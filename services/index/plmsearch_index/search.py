"""This module finds a query's candidates: it takes shortlists from a shard's partitions, and rescores them."""

from collections.abc import Sequence
from threading import Lock
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np
from numpy.typing import NDArray
from prometheus_client import Histogram

from plmsearch.contracts import Candidates, IndexQuery, Snapshot
from plmsearch.database.catalogue import Catalogue
from plmsearch.database.database import Database
from plmsearch.model.candidate_selection import select_candidates
from plmsearch.model.codes import VECTOR_WIDTH
from plmsearch.model.predictor import Predictor
from plmsearch_index.cells import ALL
from plmsearch_index.partitions import Partition, Shard

RESCORED = Histogram(
    "plmsearch_index_rescored_targets", "Targets rescored for a query.", buckets=[10**n for n in range(2, 8)]
)


class Index:
    """The index of a catalogue's databases.

    A shard is loaded on first use, and stays in memory while a revision that has it is open. Shards go by
    their content, as a database that is built again has other proteins in files of the same names.
    """

    def __init__(self, databases: Catalogue) -> None:
        self.databases = databases
        self._shards_by_revision: WeakKeyDictionary[Database, dict[int, Shard]] = WeakKeyDictionary()
        self._shards_by_content: WeakValueDictionary[tuple[object, ...], Shard] = WeakValueDictionary()
        # This holds the shards that were last loaded for each database, even after their revision is closed. So the
        # first query after an addition loads only the shard that changed, however long it was in coming.
        self._last_loaded: dict[str, dict[int, Shard]] = {}
        self._loading = Lock()

    def warm(self) -> None:
        """Load every shard that is held here, and compile the kernels."""
        query = IndexQuery(np.eye(1, VECTOR_WIDTH, dtype=np.float32), query_length=1, limit=1)
        for database in self.databases:
            for shard in filter(self.databases.share.holds, range(database.shards)):
                self.candidates(database.snapshot, shard, query)

    def candidates(self, snapshot: Snapshot, shard: int, probe: IndexQuery) -> Candidates:
        """Return a shard's most promising targets for a query, in the database's order."""
        database = self.databases.at(snapshot)
        loaded = self._shard(database, shard)
        clans = [loaded.partitions[clan] for clan in probe.clans if clan in loaded.partitions and clan != ALL]
        searched = clans if probe.clans_only else [loaded.partitions[ALL], *clans]
        ordinals = _shortlist(loaded, searched, probe)
        RESCORED.observe(len(ordinals))
        rescored = _rescore(loaded, ordinals, probe, clans, database.model.predictor)
        return select_candidates(rescored, loaded.lengths[ordinals], probe, database.model.vector_ranker)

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


def _shortlist(shard: Shard, partitions: Sequence[Partition], query: IndexQuery) -> NDArray[np.intp]:
    """Return the union of the partitions' shortlists, in order."""
    shortlists = [partition.shortlist(query.vectors, query.limit, shard) for partition in partitions]
    if not shortlists:
        return np.empty(0, np.intp)
    if len(shortlists) == 1:
        return shortlists[0]
    return np.unique(np.concatenate(shortlists))


def _rescore(
    shard: Shard, ordinals: NDArray[np.intp], query: IndexQuery, clans: Sequence[Partition], predictor: Predictor
) -> Candidates:
    """Compare the query exactly with these targets. `clans` are the partitions of the query's clans."""
    shares_clan = np.zeros(len(ordinals), np.bool_)
    for clan in clans:
        shares_clan |= np.isin(ordinals, clan.members)
    similarity, cosine = predictor(
        query.vectors[0], query.query_length, shard.whole_vectors(ordinals), shard.lengths[ordinals]
    )
    matches = shard.matches(query.vectors)
    matches.compare_all(shard.places(ordinals))
    best_cosine, window = matches.best_of(ordinals)
    return Candidates(
        shard.targets(ordinals), similarity, cosine, best_cosine, shares_clan, window, np.zeros_like(window)
    )
