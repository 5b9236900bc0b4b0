"""This module times the index beside an exact scan, on synthetic databases with real queries that did not seed them.

The queries have vectors and no letters, so that the recall is that of the graph alone.
"""

import time
import tracemalloc
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from benchmarks.synthetic import SWISS_PROT_SIZE, held_out_proteins, synthetic_database
from benchmarks.work import Work
from plmsearch.contracts import IndexQuery
from plmsearch.database.catalogue import Catalogue
from plmsearch.database.database import Database
from plmsearch.database.manifest import GRAPH
from plmsearch.model.candidate_selection import select_candidates
from plmsearch_index.cells import ALL
from plmsearch_index.search import Index

CANDIDATE_COUNT = 1_000
QUERY_COUNT = 100


def run(work: Work) -> None:
    """Measure databases of a tenth of Swiss-Prot's size, and of its full size."""
    proteins = held_out_proteins(work)[::2][:QUERY_COUNT]  # the other half is for choosing the index's constants
    queries = [IndexQuery(embedding.vectors, len(record.sequence), CANDIDATE_COUNT) for record, embedding in proteins]
    Index(Catalogue([work.ecoli()])).warm()  # so that compiling is not timed
    for size in (SWISS_PROT_SIZE // 10, SWISS_PROT_SIZE):
        database, cost = synthetic_database(work, size)
        _report_searches(*_open_and_report(database), queries)
        print(f"  built in {cost.seconds:.0f} s with no model, in {cost.bytes / 1e6:,.0f} MB of working memory")


def _open_and_report(built: Database) -> tuple[Index, Database]:
    """Open a database afresh, and print the time, the memory and the disk that it takes."""
    tracemalloc.start()  # it sees numpy's arrays, and a graph is as large as its file
    start = time.perf_counter()
    database = Database(built.folder)
    index = Index(Catalogue([database]))
    index.warm()
    seconds = time.perf_counter() - start
    array_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    file_bytes = {name: file["bytes"] for name, file in database.manifest.files.items()}
    graph_bytes = sum(size for name, size in file_bytes.items() if name.endswith(GRAPH))
    vector_count = database.vectors.lengths.sum()
    print(f"Index, {len(database):,} synthetic targets, {database.residue_count:,} residues, {vector_count:,} vectors")
    print(f"  opens in {seconds:.1f} s; {(array_bytes + graph_bytes) / len(database):,.0f} B a protein in memory")
    print(f"  {sum(file_bytes.values()) / database.residue_count:.1f} B a residue on disk")
    return index, database


def _report_searches(index: Index, database: Database, queries: list[IndexQuery]) -> None:
    """Print the speed and the recall with the graph, and then take the graph away and print them again."""
    exact_candidates = [_exact_candidates(index, database, query) for query in queries]
    partitions = index._shard(database, 0).partitions
    for name in ("graph", "scan"):
        start = time.perf_counter()
        targets = [index.candidates(database.snapshot, 0, query).targets for query in queries]
        milliseconds = 1e3 * (time.perf_counter() - start) / len(queries)
        recalls = [
            np.isin(expected, database.ordinals(chosen)).mean()
            for expected, chosen in zip(exact_candidates, targets, strict=True)
        ]
        recall = f"{np.mean(recalls):.1%} of the exact top {CANDIDATE_COUNT:,}"
        print(f"  {name:<6}{milliseconds:6.1f} ms a query on one core, {recall}")
        partitions[ALL] = replace(partitions[ALL], graph=None)


def _exact_candidates(index: Index, database: Database, query: IndexQuery) -> NDArray[np.integer]:
    """Return the ordinals of the targets that would be chosen if every one were rescored."""
    all_targets = index.candidates(database.snapshot, 0, query._replace(limit=len(database)))
    chosen = select_candidates(all_targets, database.sequences.lengths, query, database.model.vector_ranker)
    return database.ordinals(chosen.targets)
