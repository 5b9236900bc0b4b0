"""The index beside an exact scan, on synthetic databases and with real queries that did not seed them."""

import time
import tracemalloc
from dataclasses import replace

import numpy as np

from benchmarks.synthetic import SWISS_PROT, held_out, synthetic
from benchmarks.work import Work
from plmsearch.contracts import IndexQuery
from plmsearch.database.catalogue import Catalogue
from plmsearch.database.database import Database
from plmsearch.database.manifest import GRAPH
from plmsearch.model.candidate_selection import select_candidates
from plmsearch_index.cells import ALL
from plmsearch_index.search import Index

LIMIT, QUERIES = 1_000, 100


def run(work: Work) -> None:
    # The other half of the held-out proteins is for choosing the index's constants.
    probes = [IndexQuery(own.vectors, len(record.sequence), LIMIT) for record, own in held_out(work)[0][::2][:QUERIES]]
    Index(Catalogue([work.ecoli()])).warm()
    for count in (SWISS_PROT // 10, SWISS_PROT):
        built, facts = synthetic(work, count)
        _measure(built, probes)
        print(f"  built in {facts['seconds']:.0f} s with no model, in {facts['bytes'] / 1e6:,.0f} MB of working memory")


def _measure(built: Database, probes: list[IndexQuery]) -> None:
    tracemalloc.start()  # it sees numpy's arrays, and a graph is as large as its file
    start = time.perf_counter()
    index = Index(Catalogue([database := Database(built.folder)]))
    index.warm()
    opening, memory = time.perf_counter() - start, tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    memory += sum(file["bytes"] for name, file in database.manifest.files.items() if name.endswith(GRAPH))

    def timed() -> tuple[float, list[np.ndarray]]:
        start = time.perf_counter()
        found = [database.ordinals(index.candidates(database.snapshot, 0, probe).targets) for probe in probes]
        return 1e3 * (time.perf_counter() - start) / len(probes), found

    exact = []
    for probe in probes:
        every = index.candidates(database.snapshot, 0, probe._replace(limit=len(database)))
        exact.append(
            database.ordinals(
                select_candidates(every, database.sequences.lengths, probe, database.model.vector_ranker).targets
            )
        )
    disk, vectors = sum(file["bytes"] for file in database.manifest.files.values()), database.vectors.lengths.sum()
    print(f"Index, {len(database):,} synthetic targets, {database.residue_count:,} residues, {vectors:,} vectors")
    print(f"  opens in {opening:.1f} s; {memory / len(database):,.0f} B a protein in memory")
    print(f"  {disk / database.residue_count:.1f} B a residue on disk")
    partitions = index._shard(database, 0).partitions
    for name in ("graph", "scan"):
        milliseconds, found = timed()
        recall = np.mean([np.isin(wanted, own).mean() for wanted, own in zip(exact, found, strict=True)])
        print(f"  {name:<6}{milliseconds:6.1f} ms a query on one core, {recall:.1%} of the exact top {LIMIT:,}")
        partitions[ALL] = replace(partitions[ALL], graph=None)
