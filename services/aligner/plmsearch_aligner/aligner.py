"""Alignment against databases and between given proteins, on all cores."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from threading import BoundedSemaphore
from typing import Any

import numpy as np
from numpy.typing import NDArray
from prometheus_client import Counter

from plmsearch.contracts import EmbeddedProtein, Embedding, ScoringScheme, Snapshot, Targets
from plmsearch.database.catalogue import Catalogue
from plmsearch.database.database import Database
from plmsearch.errors import InputError
from plmsearch.hits import Alignment, AlignmentMode, check_paper_size
from plmsearch.kernels.spans import Spans
from plmsearch.model.codes import CODE_WIDTH, Codes, Scoring
from plmsearch.runtime.calls import ordered_map
from plmsearch_aligner import blosum, paper
from plmsearch_aligner.query import Costs, Query

CELLS = Counter("plmsearch_aligner_cells", "Pairs of residues compared.", ["work"])


class Aligner:
    def __init__(self, databases: Catalogue, threads: int) -> None:
        self.databases, self.threads = databases, threads
        self._pool = ThreadPoolExecutor(threads, "aligner")
        # A small job runs on its caller's thread. With every core allowed it takes no turn, as a thread would
        # keep its turn while it waits for the GIL, and leave a core idle.
        self._cores = BoundedSemaphore(threads) if threads < (os.cpu_count() or 1) else nullcontext()

    def warm(self) -> None:
        """Compile the kernels, or load them from numba's cache."""
        protein = EmbeddedProtein(
            "MK", Embedding(np.zeros((2, CODE_WIDTH), np.int8), np.empty(0, np.float32), np.eye(2, dtype=np.float16))
        )
        for by in (Scoring(0, 0, 0), "blosum62", "paper"):
            self.align(protein, [protein], "local", by)
        self._query(protein.embedding.codes, Scoring(0, 0, 0)).scores(Spans.of([protein.embedding.codes]))
        blosum.query("MK").scores(Spans.of_letters(["MK"]))

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def score(self, snapshot: Snapshot, query: Codes | str, targets: Targets) -> NDArray[np.float32]:
        database = self._holding(snapshot, targets)
        if isinstance(query, str):
            work, ready, column = "blosum62", blosum.query(query, mapper=self._map), database.sequences
        else:
            work, ready, column = "score", self._query(query, database.model.scoring["local"]), database.codes
        scores = ready.scores(spans := column.spans(targets))
        CELLS.labels(work).inc(len(query) * int(spans.lengths.sum()))
        return scores

    def trace(self, snapshot: Snapshot, codes: Codes, sequence: str, targets: Targets) -> list[Alignment]:
        _check_lengths(sequence, len(codes))
        database = self._holding(snapshot, targets)
        query, letters = self._query(codes, database.model.scoring["local"]), database.sequences.spans(targets)
        alignments = query.alignments(database.codes.spans(targets), sequence, letters)
        CELLS.labels("trace").inc(len(codes) * int(letters.lengths.sum()))
        return alignments

    def align(
        self, query: EmbeddedProtein, targets: Sequence[EmbeddedProtein], mode: AlignmentMode, by: ScoringScheme
    ) -> list[Alignment]:
        for sequence, embedding in (query, *targets):
            _check_lengths(sequence, len(embedding.codes))
        letters = Spans.of_letters([target.sequence for target in targets])
        CELLS.labels("trace").inc(len(query.sequence) * int(letters.lengths.sum()))
        if isinstance(by, Scoring):
            codes = Spans.of([target.embedding.codes for target in targets])
            return self._query(query.embedding.codes, by, mode).alignments(codes, query.sequence, letters)
        if by == "blosum62":
            return blosum.query(query.sequence, mode, self._map).alignments(letters, query.sequence, letters)
        return list(self._map(lambda target: _as_in_paper(query, target, mode), targets))

    def _map(self, function: Callable[[Any], Any], jobs: Iterable[Any]) -> Iterator[Any]:
        def on_a_core(job: Any) -> Any:
            with self._cores:
                return function(job)

        return ordered_map(self._pool, 2 * self.threads, on_a_core, jobs)

    def _query(self, codes: Codes, scoring: Scoring, mode: AlignmentMode = "local") -> Query:
        return Query(codes, Costs.of(scoring), mode, mapper=self._map)

    def _holding(self, snapshot: Snapshot, targets: Targets) -> Database:
        """The database, once the targets are known to be in it and in this aligner's shards."""
        database = self.databases.at(snapshot)
        database.ordinals(targets)
        self.databases.check_held(database, set(database.shards_of(targets).tolist()))
        return database


def _as_in_paper(query: EmbeddedProtein, target: EmbeddedProtein, mode: AlignmentMode) -> Alignment:
    a, b = query.embedding.states, target.embedding.states
    if a is None or b is None or a.shape[1] != b.shape[1]:
        raise InputError("the paper's scoring needs states of one width for both proteins")
    _check_lengths(query.sequence, len(a))
    _check_lengths(target.sequence, len(b))
    check_paper_size(len(a), len(b))
    return paper.align(a.astype(np.float32), b.astype(np.float32), mode, query.sequence, target.sequence)


def _check_lengths(sequence: str, rows: int) -> None:
    if len(sequence) != rows:
        raise InputError(f"a sequence of {len(sequence):,} residues came with an embedding of {rows:,}")
