"""A shard in memory: a partition for each clan, and one of all targets. Only large ones have a graph."""

from contextlib import suppress
from dataclasses import dataclass

import hnswlib
import numpy as np
from numpy.typing import NDArray

from plmsearch.contracts import Targets
from plmsearch.database.database import ShardFiles, StoredProteins
from plmsearch.model.candidate_selection import WINDOW_TURNS
from plmsearch.model.codes import VECTOR_WIDTH, Vectors, restore_vectors
from plmsearch.proteins.clans import ClanTable
from plmsearch_index.cells import ALL, partition_members, read_graph, vector_rows
from plmsearch_index.scan import LANES, Matches

SPARE = 4  # the final order also weighs lengths and whole vectors, so this many times the limit are rescored
PROBES = 0.7  # cells to read, for each query vector and each candidate
FEWEST_PROBES, MOST_PROBED = 64, 0.25  # the second is a share of the cells


@dataclass(frozen=True)
class Partition:
    members: NDArray[np.intp]  # ordinals within the shard, in order
    places: NDArray[np.int32]  # of their vectors in the shard's array, cell by cell
    graph: hnswlib.Index | None = None
    bounds: NDArray[np.int64] | None = None  # where each cell starts in `places`, and the last one ends

    def shortlist(self, query: Vectors, limit: int, shard: "Shard") -> NDArray[np.intp]:
        """Members among which the best `limit` should be."""
        if SPARE * limit >= len(self.members):
            return self.members
        cells = self.graph.element_count if self.graph else 0
        probes = 1 + int(min(max(PROBES * limit, FEWEST_PROBES), MOST_PROBED * cells))
        while True:
            matches = shard.matches(query)
            for first in range(0, len(query), LANES):
                matches.compare(first, self.places, self._near(query[first : first + LANES], probes))
            if (
                len(found := matches.leaders(SPARE * limit, 1 + int(WINDOW_TURNS * limit / len(query))))
                >= SPARE * limit
            ):
                return found
            probes *= 2

    def _near(self, vectors: Vectors, probes: int) -> NDArray[np.int64]:
        """Ranges of `places` that are worth reading."""
        if self.graph is not None and self.bounds is not None and probes < self.graph.element_count:
            # hnswlib searches with a breadth of at least k. It raises if fewer than k are within reach.
            with suppress(RuntimeError):
                cells = np.unique(self.graph.knn_query(vectors, probes, num_threads=1)[0]).astype(np.intp)
                return np.stack([self.bounds[cells], self.bounds[cells + 1]], axis=1)
        return np.array([[0, len(self.places)]])


class Shard:
    """It holds each vector once, in 256 bytes, in the order of the cells of the partition of all targets."""

    def __init__(self, files: ShardFiles, clan_table: ClanTable) -> None:
        self._contents, self._segments = StoredProteins(files.paths, clan_table), np.array(files.segments, np.int32)
        self.lengths, counts = self._contents.sequences.lengths, self._contents.vectors.lengths
        self._bounds, graphs = np.cumsum(np.r_[0, counts]), {name: read_graph(stem) for name, stem in files.graphs}
        order = np.argsort(graphs[ALL][1], kind="stable") if ALL in graphs else np.arange(self._bounds[-1])
        self._owners = np.repeat(np.arange(len(counts), dtype=np.int32), counts)[order]
        self._places = np.empty(len(order), np.int32)
        self._places[order] = np.arange(len(order))
        self._stored, start = np.empty((len(order), VECTOR_WIDTH), np.int16), 0
        for part in self._contents.vectors.parts:
            self._stored[self._places[start : (start := start + len(part))]] = part

        self.partitions = {}
        for name, members in partition_members(self._contents).items():
            if name in graphs:
                graph, cells = graphs[name]
                bounds = np.cumsum(np.r_[0, np.bincount(cells, minlength=graph.element_count)])
                places = self.places(members)[np.argsort(cells, kind="stable")]
                self.partitions[name] = Partition(members, places, graph, bounds)
            else:
                self.partitions[name] = Partition(members, np.sort(self.places(members)))

    def matches(self, query: Vectors) -> Matches:
        return Matches(query, self._stored, self._owners, len(self.lengths))

    def places(self, ordinals: NDArray[np.intp]) -> NDArray[np.int32]:
        return self._places[vector_rows(self._bounds, ordinals)]

    def wholes(self, ordinals: NDArray[np.intp]) -> Vectors:
        return restore_vectors(self._stored.take(self._places[self._bounds[ordinals]], axis=0))

    def targets(self, ordinals: NDArray[np.intp]) -> Targets:
        """As the whole database numbers them."""
        targets = self._contents.targets(ordinals)
        targets[:, 0] = self._segments[targets[:, 0]]
        return targets
