"""This module holds the aligner service, which aligns a query with a database's targets or with given proteins."""

from collections.abc import Sequence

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
from plmsearch_aligner import blosum, paper
from plmsearch_aligner.jobs import Job
from plmsearch_aligner.query import Costs, Query
from plmsearch_aligner.scheduler import Scheduler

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
        protein = EmbeddedProtein("MK", Embedding(codes, np.empty(0, np.float32), np.eye(2, dtype=np.float16)))
        scoring = Scoring(0, 0, 0)
        for scheme in (scoring, "blosum62", "paper"):
            self.align(protein, [protein], "local", scheme)
        self._code_query(codes, scoring).scores(Spans.of([codes]))
        blosum.query(protein.sequence).scores(Spans.of_letters([protein.sequence]))

    def close(self) -> None:
        """Stop the aligner's threads, and fail any work that is left."""
        self._scheduler.close()

    def score(self, snapshot: Snapshot, query: Codes | str, targets: Targets) -> NDArray[np.float32]:
        """Return the local alignment score with each target: of codes, or of a sequence under BLOSUM62."""
        database = self._database_holding(snapshot, targets)
        if isinstance(query, str):
            spans = database.sequences.spans(targets)
            scores = blosum.query(query, mapper=self._scheduler.map).scores(spans)
            _count_cells("blosum62", len(query), spans)
        else:
            spans = database.codes.spans(targets)
            scores = self._code_query(query, database.model.scoring["local"]).scores(spans)
            _count_cells("score", len(query), spans)
        return scores

    def trace(self, snapshot: Snapshot, codes: Codes, sequence: str, targets: Targets) -> list[Alignment]:
        """Return the local alignment of the query's codes with each target."""
        _check_lengths(sequence, len(codes))
        database = self._database_holding(snapshot, targets)
        query = self._code_query(codes, database.model.scoring["local"])
        target_letters = database.sequences.spans(targets)
        alignments = query.alignments(database.codes.spans(targets), sequence, target_letters)
        _count_cells("trace", len(codes), target_letters)
        return alignments

    def align(
        self, query: EmbeddedProtein, targets: Sequence[EmbeddedProtein], mode: AlignmentMode, scheme: ScoringScheme
    ) -> list[Alignment]:
        """Align proteins that are in no database: by their codes, their letters, or the paper's method."""
        for sequence, embedding in (query, *targets):
            _check_lengths(sequence, len(embedding.codes))
        target_letters = Spans.of_letters([target.sequence for target in targets])
        _count_cells("trace", len(query.sequence), target_letters)
        if isinstance(scheme, Scoring):
            target_codes = Spans.of([target.embedding.codes for target in targets])
            code_query = self._code_query(query.embedding.codes, scheme, mode)
            return code_query.alignments(target_codes, query.sequence, target_letters)
        if scheme == "blosum62":
            letter_query = blosum.query(query.sequence, mode, self._scheduler.map)
            return letter_query.alignments(target_letters, query.sequence, target_letters)
        jobs = [_paper_job(query, target, mode) for target in targets]
        return list(self._scheduler.map(Job.result, jobs))

    def _code_query(self, codes: Codes, scoring: Scoring, mode: AlignmentMode = "local") -> Query:
        return Query(codes, Costs.of(scoring), mode, mapper=self._scheduler.map)

    def _database_holding(self, snapshot: Snapshot, targets: Targets) -> Database:
        """Return the database, after checking that the targets are in it and in this aligner's shards."""
        database = self.databases.at(snapshot)
        database.ordinals(targets)  # raises an error for a target that does not exist
        self.databases.check_held(database, set(database.shards_of(targets).tolist()))
        return database


def _paper_job(query: EmbeddedProtein, target: EmbeddedProtein, mode: AlignmentMode) -> Job[Alignment]:
    """Check that the paper's method can align a pair, and return the job that does it."""
    query_states = query.embedding.states
    target_states = target.embedding.states
    if query_states is None or target_states is None or query_states.shape[1] != target_states.shape[1]:
        raise InputError("the paper's scoring needs states of one width for both proteins")
    _check_lengths(query.sequence, len(query_states))
    _check_lengths(target.sequence, len(target_states))
    check_paper_size(len(query_states), len(target_states))
    return paper.alignment_job(query_states, target_states, mode, query.sequence, target.sequence)


def _check_lengths(sequence: str, embedding_length: int) -> None:
    if len(sequence) != embedding_length:
        raise InputError(f"a sequence of {len(sequence):,} residues came with an embedding of {embedding_length:,}")


def _count_cells(work: str, query_length: int, targets: Spans) -> None:
    CELLS.labels(work).inc(query_length * int(targets.lengths.sum()))
