"""This module holds the aligner service, which aligns a query with a database's targets or with given proteins."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from prometheus_client import Counter

from plmsearch.contracts import EmbeddedProtein, Embedding, ScoringScheme, Snapshot, Targets
from plmsearch.database.catalogue import Catalogue
from plmsearch.database.database import Database
from plmsearch.errors import InputError
from plmsearch.hits import MAX_HSPS, AlignmentMode, check_paper_size
from plmsearch.model.alignment_table import AlignmentTable, Regions
from plmsearch.model.codes import CODE_WIDTH, VECTOR_WIDTH, Scoring
from plmsearch_aligner import blosum, paper
from plmsearch_aligner.code_query import CodeQuery, HspQuery
from plmsearch_aligner.jobs import Job
from plmsearch_aligner.scheduler import Scheduler
from plmsearch_aligner.targets import TargetSpans

CELLS = Counter("plmsearch_aligner_cells", "Pairs of residues compared.", ["work"])


class Aligner:
    """The aligner of `plmsearch.contracts`, running in this process.

    Any number of threads may call it at once. They share its threads and its working memory.

    Parameters
    ----------
    databases
        The databases whose targets it aligns.
    threads
        The number of cores that it may use.
    """

    def __init__(self, databases: Catalogue, threads: int) -> None:
        self.databases = databases
        self.threads = threads
        self._scheduler = Scheduler(threads)

    def warm(self) -> None:
        """Compile the kernels, or load them from the cache."""
        codes = np.zeros((2, CODE_WIDTH), np.int8)
        vectors = np.eye(1, VECTOR_WIDTH, dtype=np.float32)
        protein = EmbeddedProtein("MK", Embedding(codes, vectors, np.eye(2, dtype=np.float16)))
        for scheme in (Scoring(0, 0, 0), "blosum62", "paper"):
            self.align(protein, [protein], "local", scheme)
        blosum.query(protein.sequence).scores(TargetSpans.of_embedded([protein]))

    def close(self) -> None:
        """Stop the aligner's threads, and fail any work that is left."""
        self._scheduler.close()

    def score(self, snapshot: Snapshot, sequence: str, targets: Targets) -> NDArray[np.float32]:
        """Return the BLOSUM62 score of a sequence's best local alignment with each target."""
        spans = TargetSpans.of_letters(self._database_holding(snapshot, targets).sequences.spans(targets))
        _count_cells("blosum62", sequence, spans)
        return blosum.query(sequence, mapper=self._scheduler.map).scores(spans)

    def trace(self, snapshot: Snapshot, query: EmbeddedProtein, targets: Targets, excluded: Regions) -> AlignmentTable:
        """Return the query's best local alignment with each target that keeps out of its `excluded` regions."""
        _check_protein(query)
        _check_regions(excluded, len(targets))
        database = self._database_holding(snapshot, targets)
        spans = TargetSpans.of_stored(database, targets).excluding(excluded)
        _count_cells("trace", query.sequence, spans)
        return HspQuery(query, database.model.scoring["local"], self._scheduler.map).alignments(spans)

    def align(
        self,
        query: EmbeddedProtein,
        targets: Sequence[EmbeddedProtein],
        mode: AlignmentMode,
        scheme: ScoringScheme,
        excluded: Regions | None = None,
    ) -> AlignmentTable:
        """Align proteins that are in no database: by their codes, their letters, or the paper's method."""
        for protein in (query, *targets):
            _check_protein(protein)
        spans = TargetSpans.of_embedded(targets)
        _count_cells("trace", query.sequence, spans)
        mapper = self._scheduler.map
        if scheme == "paper":
            jobs = [_paper_job(query, target, mode) for target in targets]
            return AlignmentTable.joined(mapper(Job.result, jobs))
        if scheme == "blosum62":
            return blosum.query(query.sequence, mode, mapper).alignments(spans)
        if mode == "global":
            return CodeQuery(query, scheme, mode, mapper).alignments(spans)
        if excluded is not None:
            _check_regions(excluded, len(targets))
        return HspQuery(query, scheme, mapper).alignments(spans.excluding(excluded))

    def _database_holding(self, snapshot: Snapshot, targets: Targets) -> Database:
        """Return the database, after checking that the targets are in it and in this aligner's shards."""
        database = self.databases.at(snapshot)
        database.ordinals(targets)  # raises an error for a target that does not exist
        self.databases.check_held(database, set(database.shards_of(targets).tolist()))
        return database


def _paper_job(query: EmbeddedProtein, target: EmbeddedProtein, mode: AlignmentMode) -> Job[AlignmentTable]:
    """Check that the paper's method can align a pair, and return the job that does it."""
    query_states = query.embedding.states
    target_states = target.embedding.states
    if query_states is None or target_states is None or query_states.shape[1] != target_states.shape[1]:
        raise InputError("the paper's scoring needs states of one width for both proteins")
    _check_lengths(query.sequence, len(query_states))
    _check_lengths(target.sequence, len(target_states))
    check_paper_size(len(query_states), len(target_states))
    return paper.alignment_job(query_states, target_states, mode, query.sequence, target.sequence)


def _check_protein(protein: EmbeddedProtein) -> None:
    _check_lengths(protein.sequence, len(protein.embedding.codes))
    if not len(protein.embedding.vectors):
        raise InputError("a protein came with no vector")


def _check_regions(excluded: Regions, target_count: int) -> None:
    if len(excluded) != target_count or excluded.min(initial=1) < 1:
        raise InputError("excluded must have a row for each target, with positions from 1")
    if excluded.shape[1] > MAX_HSPS:
        raise InputError(f"excluded may have up to {MAX_HSPS} regions for a target")


def _check_lengths(sequence: str, embedding_length: int) -> None:
    if len(sequence) != embedding_length:
        raise InputError(f"a sequence of {len(sequence):,} residues came with an embedding of {embedding_length:,}")


def _count_cells(work: str, sequence: str, targets: TargetSpans) -> None:
    CELLS.labels(work).inc(len(sequence) * int(targets.lengths.sum()))
