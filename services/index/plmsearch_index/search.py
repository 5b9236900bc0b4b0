"""Candidates for a query: shortlists from its partitions, rescored with the SS-predictor."""

from threading import Lock
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np
from prometheus_client import Histogram

from plmsearch.contracts import Candidates, IndexQuery, Snapshot
from plmsearch.database.catalogue import Catalogue
from plmsearch.database.database import Database, ShardFiles
from plmsearch.model.candidate_selection import select_candidates
from plmsearch.model.codes import VECTOR_WIDTH
from plmsearch_index.cells import ALL
from plmsearch_index.partitions import Shard

RESCORED = Histogram(
    "plmsearch_index_rescored_targets", "Targets rescored for a query.", buckets=[10**n for n in range(2, 8)]
)


class Index:
    """A shard loads on first use, and stays while a revision that has it is open."""

    def __init__(self, databases: Catalogue) -> None:
        self.databases = databases
        self._in_use: WeakKeyDictionary[Database, dict[int, Shard]] = WeakKeyDictionary()
        self._loaded: WeakValueDictionary[ShardFiles, Shard] = WeakValueDictionary()
        self._loading = Lock()

    def warm(self) -> None:
        for database in self.databases:
            for shard in filter(self.databases.share.holds, range(database.shards)):
                self.candidates(database.snapshot, shard, IndexQuery(np.eye(1, VECTOR_WIDTH, dtype=np.float32), 1, 1))

    def candidates(self, snapshot: Snapshot, shard: int, probe: IndexQuery) -> Candidates:
        database = self.databases.at(snapshot)
        held, model = self._shard(database, shard), database.model
        shared = [held.partitions[clan] for clan in probe.clans if clan in held.partitions and clan != ALL]
        routes = shared if probe.clans_only else [held.partitions[ALL], *shared]
        shortlists = [route.shortlist(probe.vectors, probe.limit, held) for route in routes]
        ordinals = shortlists[0] if len(routes) == 1 else np.unique(np.concatenate([np.empty(0, np.intp), *shortlists]))
        RESCORED.observe(len(ordinals))

        shares_clan = np.zeros(len(ordinals), np.bool_)
        for partition in shared:
            shares_clan |= np.isin(ordinals, partition.members)
        lengths, matches = held.lengths[ordinals], held.matches(probe.vectors)
        similarity, cosine = model.predictor(probe.vectors[0], probe.query_length, held.wholes(ordinals), lengths)
        matches.compare_all(held.places(ordinals))
        best_cosine, window = matches.of(ordinals)
        found = Candidates(held.targets(ordinals), similarity, cosine, best_cosine, shares_clan, window)
        return select_candidates(found, lengths, probe, model.vector_ranker)

    def _shard(self, database: Database, number: int) -> Shard:
        if shard := self._in_use.get(database, {}).get(number):
            return shard
        self.databases.check_held(database, [number])
        with self._loading:
            files = database.shard(number)
            shard = self._loaded[files] = self._loaded.get(files) or Shard(files, database.clan_table)
            self._in_use.setdefault(database, {})[number] = shard
        return shard
