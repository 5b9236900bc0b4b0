"""Cutting a large partition's vectors into cells, with an HNSW graph of the cells' centres.

A graph of every vector would treble the memory, and spend its time waiting for it. A graph of centres
is small, and the vectors of a cell lie together, so they are read at the memory's full speed.
"""

from collections.abc import Mapping
from pathlib import Path

import hnswlib
import numpy as np
from numpy.typing import NDArray

from plmsearch.database.database import StoredProteins
from plmsearch.database.manifest import CELLS, GRAPH
from plmsearch.errors import StateError
from plmsearch.model.codes import VECTOR_WIDTH, restore_vectors
from plmsearch.runtime.files import atomic_write
from plmsearch.runtime.progress import progress

ALL = "*"  # the partition that every target is in

GRAPH_VECTORS = 600_000  # a smaller partition is scanned; see docs/performance.md for the crossover
CELL_VECTORS = 128  # on average
SAMPLE_VECTORS, ROUNDS = 16, 3  # of k-means, the first for each cell
MOST_GROWTH = 2  # an addition keeps the centres until the cells are this many times too large
LINKS, BUILD_BREADTH, ASSIGN_BREADTH = 16, 100, 24  # hnswlib's M, ef_construction and ef
BLOCK = 50_000


def partition_members(contents: StoredProteins) -> dict[str, NDArray[np.intp]]:
    """Each partition's ordinals, in order."""
    return contents.clan_members | {ALL: np.arange(len(contents))}


def vector_rows(bounds: NDArray[np.int64], ordinals: NDArray[np.intp]) -> NDArray[np.intp]:
    """The rows of these proteins' vectors, among all in order. `bounds` says where each protein's start."""
    counts = bounds[ordinals + 1] - bounds[ordinals]
    shifts: NDArray[np.intp] = np.repeat(bounds[ordinals + 1] - np.cumsum(counts), counts)
    return shifts + np.arange(len(shifts))


def read_graph(stem: Path) -> tuple[hnswlib.Index, NDArray[np.int32]]:
    """The graph of centres, and the cell of each of the partition's vectors."""
    graph = hnswlib.Index("ip", VECTOR_WIDTH)
    try:
        graph.load_index(str(stem.with_suffix(GRAPH)))
        return graph, np.load(stem.with_suffix(CELLS))
    except (RuntimeError, ValueError) as error:
        raise StateError(f"{stem}: {error}; `plmsearch db verify` names the damaged files") from None


def build_graphs(
    contents: StoredProteins,
    folder: Path,
    earlier: Mapping[str, Path],
    threads: int,
    fewest_vectors: int = GRAPH_VECTORS,
) -> dict[str, Path]:
    """The stem of each large partition's files. `earlier` has those from before the last segments were added."""
    bounds, stems, vectors = np.cumsum(np.r_[0, contents.vectors.lengths]), {}, None
    for number, (name, members) in enumerate(partition_members(contents).items()):
        if len(rows := vector_rows(bounds, members)) < fewest_vectors and name not in earlier:
            continue
        stem = stems[name] = folder / f"graph-{number:06}"
        if stem.with_suffix(CELLS).exists():  # an interrupted build finished it
            continue
        graph, cells = read_graph(earlier[name]) if name in earlier else (None, np.empty(0, np.int32))
        if len(cells) == len(rows):
            stems[name] = earlier[name]
            continue
        vectors = np.concatenate(contents.vectors.parts) if vectors is None else vectors
        if graph is None or len(rows) > MOST_GROWTH * CELL_VECTORS * graph.element_count:
            graph, cells = _k_means(vectors, rows, threads), cells[:0]
        blocks = progress(
            _blocks(rows[len(cells) :]), f"indexing {name}", len(rows), len, unit="vectors", done=len(cells)
        )
        _write(stem, graph, np.concatenate([cells, *(_nearest(graph, vectors[block], threads) for block in blocks)]))
    return stems


def _k_means(vectors: NDArray[np.int16], rows: NDArray[np.intp], threads: int) -> hnswlib.Index:
    count = 1 + len(rows) // CELL_VECTORS
    sample = np.random.default_rng(0).permutation(rows)[: count * SAMPLE_VECTORS]
    centres = restore_vectors(np.unique(vectors[sample[:count]], axis=0))
    for _ in range(ROUNDS):
        graph, sums = _graph(centres), np.zeros_like(centres)
        for block in _blocks(sample):
            np.add.at(sums, _nearest(graph, vectors[block], threads), restore_vectors(vectors[block]))
        lengths = np.linalg.norm(sums, axis=1)
        centres = sums[lengths > 0] / lengths[lengths > 0, None]
    return _graph(centres)


def _graph(centres: NDArray[np.float32]) -> hnswlib.Index:
    graph = hnswlib.Index("ip", VECTOR_WIDTH)
    graph.init_index(len(centres), LINKS, BUILD_BREADTH)
    graph.add_items(centres, num_threads=1)  # with more, two builds would differ
    return graph


def _nearest(graph: hnswlib.Index, stored: NDArray[np.int16], threads: int) -> NDArray[np.int32]:
    graph.set_ef(ASSIGN_BREADTH)
    cells: NDArray[np.int32] = graph.knn_query(restore_vectors(stored), 1, threads)[0].ravel().astype(np.int32)
    return cells


def _blocks(rows: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    return np.split(rows, range(BLOCK, len(rows), BLOCK))


def _write(stem: Path, graph: hnswlib.Index, cells: NDArray[np.int32]) -> None:
    with atomic_write(stem.with_suffix(GRAPH)) as partial:
        graph.save_index(str(partial))
        if partial.stat().st_size != graph.index_file_size():  # hnswlib does not report a failed write
            raise StateError(f"{stem}{GRAPH}: could not be written in full; is the disk full?")
    with atomic_write(stem.with_suffix(CELLS)) as partial, partial.open("wb") as file:
        np.save(file, cells)
