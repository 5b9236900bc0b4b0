"""This module cuts a large partition's vectors into cells, and builds an HNSW graph of the cells' centres.

A graph of every vector would treble the memory, and spend its time waiting for it. A graph of centres
is small, and the vectors of a cell lie together, so they are read at the memory's full speed.
"""

from collections.abc import Mapping
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import hnswlib
import numpy as np
from numpy.typing import NDArray

from plmsearch.database.database import GraphFiles, StoredProteins
from plmsearch.database.manifest import CELLS, GRAPH
from plmsearch.errors import StateError
from plmsearch.model.codes import VECTOR_WIDTH, restore_vectors
from plmsearch.runtime.files import atomic_write
from plmsearch.runtime.progress import progress

ALL = "*"  # the name of the partition that every target is in

GRAPH_VECTORS = 600_000  # a smaller partition is scanned; see docs/performance.md for the crossover
CELL_VECTORS = 128  # the mean size of a cell
SAMPLE_VECTORS_PER_CELL = 16  # k-means sees only a sample
K_MEANS_ROUNDS = 3
MAX_CELL_GROWTH = 2  # an addition keeps the centres until the cells are this many times too large
LINKS = 16  # hnswlib's M
BUILD_BREADTH = 100  # hnswlib's ef_construction
ASSIGN_BREADTH = 24  # hnswlib's ef, while vectors are assigned to cells
BLOCK_VECTORS = 50_000  # this many at a time are widened to float32, which bounds the memory


class Cells(NamedTuple):
    """A partition's division into cells."""

    graph: hnswlib.Index  # of the cells' centres
    cell_of_vector: NDArray[np.int32]


def partition_members(proteins: StoredProteins) -> dict[str, NDArray[np.intp]]:
    """Return the ordinals of each partition's proteins, in order."""
    return proteins.clan_members | {ALL: np.arange(len(proteins))}


def run_bounds(lengths: NDArray[np.integer]) -> NDArray[np.int64]:
    """Return where each of some consecutive runs starts, and then where the last one ends."""
    return np.cumsum(np.r_[0, lengths], dtype=np.int64)


def vector_rows(bounds: NDArray[np.int64], ordinals: NDArray[np.intp]) -> NDArray[np.intp]:
    """Return the rows of these proteins' vectors. Protein `n` has the rows from `bounds[n]` to `bounds[n + 1]`."""
    stops = bounds[ordinals + 1]
    counts = stops - bounds[ordinals]
    shifts: NDArray[np.intp] = np.repeat(stops - np.cumsum(counts), counts)
    return shifts + np.arange(len(shifts))


def read_cells(files: GraphFiles) -> Cells:
    """Read a partition's graph and cells. They are verified first, as hnswlib crashes on a damaged graph."""
    cell_of_vector = np.load(BytesIO(files.cells.read()))
    files.graph.check(thorough=True)
    graph = hnswlib.Index("ip", VECTOR_WIDTH)
    graph.load_index(str(files.graph.path))
    return Cells(graph, cell_of_vector)


def build_graphs(
    proteins: StoredProteins,
    folder: Path,
    earlier: Mapping[str, GraphFiles],
    threads: int,
    min_vectors: int = GRAPH_VECTORS,
) -> dict[str, Path]:
    """Write a graph for each large partition of a shard.

    Parameters
    ----------
    proteins
        All the proteins of the shard.
    folder
        The folder for the new files.
    earlier
        The graphs that the shard had before its last segments were added, by partition.
    threads
        The number of threads that assign vectors to cells.
    fewest_vectors
        The size from which a partition gets a graph.

    Returns
    -------
    dict
        For each partition that has a graph, the path of its files without their suffixes.
    """
    bounds = run_bounds(proteins.vectors.lengths)
    stems = {}
    vectors = None  # they are copied into memory only if a graph needs them
    for number, (name, members) in enumerate(partition_members(proteins).items()):
        rows = vector_rows(bounds, members)
        if len(rows) < min_vectors and name not in earlier:
            continue
        earlier_cells = read_cells(earlier[name]) if name in earlier else None
        if earlier_cells and len(earlier_cells.cell_of_vector) == len(rows):
            stems[name] = earlier[name].graph.path.with_suffix("")
            continue
        if vectors is None:
            vectors = np.concatenate(list(proteins.checked_vectors()))
        stems[name] = folder / f"graph-{number:06}"
        _write_cells(stems[name], _divide(name, vectors, rows, earlier_cells, threads))
    return stems


def _divide(
    partition: str, vectors: NDArray[np.int16], rows: NDArray[np.intp], earlier: Cells | None, threads: int
) -> Cells:
    """Give a cell to each of these rows of `vectors`. The `earlier` cells are kept unless they are outgrown."""
    if earlier and len(rows) <= MAX_CELL_GROWTH * CELL_VECTORS * earlier.graph.element_count:
        graph, assigned = earlier
    else:
        graph = _k_means(vectors, rows, threads)
        assigned = np.empty(0, np.int32)
    new_blocks = _blocks(rows[len(assigned) :])
    blocks = progress(new_blocks, f"indexing {partition}", len(rows), len, unit="vectors", done=len(assigned))
    new_cells = [_nearest_cells(graph, vectors[block], threads) for block in blocks]
    return Cells(graph, np.concatenate([assigned, *new_cells]))


def _k_means(vectors: NDArray[np.int16], rows: NDArray[np.intp], threads: int) -> hnswlib.Index:
    """Cluster a sample of these rows of `vectors` by cosine, and return the graph of the clusters' centres."""
    cell_count = 1 + len(rows) // CELL_VECTORS
    sample = np.random.default_rng(0).permutation(rows)[: cell_count * SAMPLE_VECTORS_PER_CELL]
    centres = restore_vectors(np.unique(vectors[sample[:cell_count]], axis=0))
    for _ in range(K_MEANS_ROUNDS):
        graph = _graph_of(centres)
        sums = np.zeros_like(centres)
        for block in _blocks(sample):
            np.add.at(sums, _nearest_cells(graph, vectors[block], threads), restore_vectors(vectors[block]))
        norms = np.linalg.norm(sums, axis=1)
        occupied = norms > 0
        centres = sums[occupied] / norms[occupied, None]
    return _graph_of(centres)


def _graph_of(centres: NDArray[np.float32]) -> hnswlib.Index:
    graph = hnswlib.Index("ip", VECTOR_WIDTH)
    graph.init_index(len(centres), LINKS, BUILD_BREADTH)
    graph.add_items(centres, num_threads=1)  # with more, two builds would differ
    return graph


def _nearest_cells(graph: hnswlib.Index, vectors: NDArray[np.int16], threads: int) -> NDArray[np.int32]:
    graph.set_ef(ASSIGN_BREADTH)
    labels, _ = graph.knn_query(restore_vectors(vectors), k=1, num_threads=threads)
    cells: NDArray[np.int32] = labels.ravel().astype(np.int32)
    return cells


def _blocks(rows: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    return np.split(rows, range(BLOCK_VECTORS, len(rows), BLOCK_VECTORS))


def _write_cells(stem: Path, cells: Cells) -> None:
    with atomic_write(stem.with_suffix(GRAPH)) as partial:
        cells.graph.save_index(str(partial))
        if partial.stat().st_size != cells.graph.index_file_size():  # hnswlib does not report a failed write
            raise StateError(f"{stem}{GRAPH}: could not be written in full; is the disk full?")
    content = BytesIO()  # when numpy writes to a file itself, its error does not say that the disk is full
    np.save(content, cells.cell_of_vector)
    with atomic_write(stem.with_suffix(CELLS)) as partial:
        partial.write_bytes(content.getbuffer())
