"""This module holds a shard in memory, as a partition for each clan and one of all targets.

A protein's *ordinal* is its number within the shard. A vector's *place* is its row in the shard's array of vectors.
"""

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
from plmsearch_index.cells import ALL, Cells, partition_members, read_cells, run_bounds, vector_rows
from plmsearch_index.scan import LANES, Matches

SHORTLIST_FACTOR = 4  # the final order also weighs lengths and whole vectors, so this many times the limit are rescored
PROBES_PER_CANDIDATE = 0.7  # a probe is a cell that is read for a query vector
MIN_PROBES = 64
MAX_PROBED_FRACTION = 0.25  # of a partition's cells


@dataclass(frozen=True)
class Partition:
    """The proteins of one clan in a shard, or all of them. Only a large partition has a graph."""

    members: NDArray[np.intp]  # their ordinals, in order
    places: NDArray[np.int32]  # of their vectors, cell by cell
    graph: hnswlib.Index | None = None  # of the cells' centres
    cell_bounds: NDArray[np.int64] | None = None  # where each cell starts in `places`, and the last one ends

    def shortlist(self, query: Vectors, limit: int, shard: "Shard") -> NDArray[np.intp]:
        """Return the ordinals of some members, among which the best `limit` for the query should be."""
        shortlist_size = SHORTLIST_FACTOR * limit
        if shortlist_size >= len(self.members):
            return self.members
        per_query_vector = 1 + int(WINDOW_TURNS * limit / len(query))
        probe_count = self._first_probe_count(limit)
        while True:
            matches = shard.matches(query)
            for first in range(0, len(query), LANES):
                ranges = self._nearby_ranges(query[first : first + LANES], probe_count)
                matches.compare(first, self.places, ranges)
            leaders = matches.leaders(shortlist_size, per_query_vector)
            if len(leaders) >= shortlist_size:
                return leaders
            probe_count *= 2

    def _first_probe_count(self, limit: int) -> int:
        cell_count = self.graph.element_count if self.graph else 0
        wanted = max(PROBES_PER_CANDIDATE * limit, MIN_PROBES)
        return 1 + int(min(wanted, MAX_PROBED_FRACTION * cell_count))

    def _nearby_ranges(self, vectors: Vectors, probe_count: int) -> NDArray[np.int64]:
        """Return the (start, stop) ranges of `places` that hold the cells nearest to each vector, or all of it."""
        if self.graph is not None and self.cell_bounds is not None and probe_count < self.graph.element_count:
            # hnswlib searches with a breadth of at least k. It raises if fewer than k are within reach.
            with suppress(RuntimeError):
                labels, _ = self.graph.knn_query(vectors, probe_count, num_threads=1)
                cells = np.unique(labels).astype(np.intp)
                return np.stack([self.cell_bounds[cells], self.cell_bounds[cells + 1]], axis=1)
        return np.array([[0, len(self.places)]])


class Shard:
    """A shard's vectors and partitions, in memory.

    It holds each vector once, in 256 bytes, in the order of the cells of the partition of all targets.
    Once it is loaded, it needs none of the database's files.

    Attributes
    ----------
    lengths
        The number of residues of each protein.
    partitions
        The partitions by clan, and under `ALL` that of all targets.
    """

    def __init__(self, files: ShardFiles, clan_table: ClanTable) -> None:
        proteins = StoredProteins(files.segments, clan_table)
        cells = {name: read_cells(graph_files) for name, graph_files in files.graphs.items()}
        self._targets = proteins.targets(np.arange(len(proteins)))
        self._targets[:, 0] = np.array(files.segment_numbers)[self._targets[:, 0]]
        self.lengths = proteins.sequences.lengths
        self._vector_bounds = run_bounds(proteins.vectors.lengths)
        self._place_of_row, self._owner_of_place = _arrange(proteins.vectors.lengths, cells.get(ALL))
        self._vectors = _copy_vectors(proteins, self._place_of_row)
        self.partitions = {
            name: self._partition(members, cells.get(name)) for name, members in partition_members(proteins).items()
        }

    def matches(self, query: Vectors) -> Matches:
        """Start a comparison of the query with this shard's vectors."""
        return Matches(query, self._vectors, self._owner_of_place, len(self.lengths))

    def places(self, ordinals: NDArray[np.intp]) -> NDArray[np.int32]:
        """Return the places of all the vectors of these proteins."""
        return self._place_of_row[vector_rows(self._vector_bounds, ordinals)]

    def whole_vectors(self, ordinals: NDArray[np.intp]) -> Vectors:
        """Return the whole-protein vector of each of these proteins."""
        places = self._place_of_row[self._vector_bounds[ordinals]]
        return restore_vectors(self._vectors.take(places, axis=0))

    def targets(self, ordinals: NDArray[np.intp]) -> Targets:
        """Return the segments and rows of these proteins, as the whole database numbers them."""
        return self._targets.take(ordinals, axis=0)

    def _partition(self, members: NDArray[np.intp], cells: Cells | None) -> Partition:
        places = self.places(members)
        if cells is None:
            return Partition(members, np.sort(places))
        by_cell = np.argsort(cells.cell_of_vector, kind="stable")
        cell_sizes = np.bincount(cells.cell_of_vector, minlength=cells.graph.element_count)
        return Partition(members, places[by_cell], cells.graph, run_bounds(cell_sizes))


def _arrange(vector_counts: NDArray[np.int64], cells: Cells | None) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Order the vectors by cell. Return the place of each stored row, and the ordinal of each place's protein."""
    owner_of_row = np.repeat(np.arange(len(vector_counts), dtype=np.int32), vector_counts)
    rows = np.arange(len(owner_of_row))
    row_of_place = rows if cells is None else np.argsort(cells.cell_of_vector, kind="stable")
    place_of_row = np.empty(len(rows), np.int32)
    place_of_row[row_of_place] = rows
    return place_of_row, owner_of_row[row_of_place]


def _copy_vectors(proteins: StoredProteins, place_of_row: NDArray[np.int32]) -> NDArray[np.int16]:
    """Copy the vectors from the segments to their places in one array."""
    vectors = np.empty((len(place_of_row), VECTOR_WIDTH), np.int16)
    start = 0
    for segment_vectors in proteins.checked_vectors():
        stop = start + len(segment_vectors)
        vectors[place_of_row[start:stop]] = segment_vectors
        start = stop
    return vectors
