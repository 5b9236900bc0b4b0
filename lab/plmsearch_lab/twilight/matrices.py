"""This module fills the slow matrices over all pairs of proteins, in blocks of rows that are kept on disk."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from plmsearch.contracts import EmbeddedProtein
from plmsearch.kernels.spans import Spans
from plmsearch.model.model import Model
from plmsearch.model.predictor import Floats
from plmsearch.runtime.progress import progress
from plmsearch_aligner import blosum
from plmsearch_aligner.query import Costs
from plmsearch_lab.cache import Arrays, Cache, digest
from plmsearch_lab.evaluation.all_pairs import AllPairs, mirror
from plmsearch_lab.twilight.metrics import Scores

IdentityMethod = Literal["blosum62", "biopython"]
RowMaker = Callable[[int], NDArray[np.number]]  # gives a query's row of a matrix

BLOCK_ROWS = 256  # the work that an interruption can lose
ROUNDING_TOLERANCE = 1e-4  # so that an error of float32 does not raise a whole percentage to the next


@dataclass(frozen=True)
class Matrices:
    """A maker of `[sequences, sequences]` matrices."""

    sequences: Sequence[str]
    cache: Cache
    threads: int

    def identity(self, method: IdentityMethod) -> NDArray[np.uint8]:
        """Return the sequence identity of each pair in percent, rounded up."""
        matrix = np.empty((len(self.sequences), len(self.sequences)), np.uint8)
        self._fill(matrix, "identity", _IdentityRows(self.sequences, method).lower_percentages)
        mirror(matrix)
        return matrix

    def search(self, model: Model, proteins: Sequence[EmbeddedProtein]) -> Scores:
        """Return the bits that an exhaustive search without Pfam gives each pair."""
        matrix = np.empty((len(proteins), len(proteins)), np.float32)
        rows = _SearchRows(model, proteins, code_scores=matrix)
        self._fill(matrix, "aligning codes", rows.lower_code_scores)
        mirror(matrix)
        # A row's bits need only that row's code scores, so they take its place.
        self._fill(matrix, "aligning letters", rows.bits)
        return matrix

    def _fill(self, matrix: NDArray[np.number], activity: str, make_row: RowMaker) -> None:
        queries = list(range(len(matrix)))
        blocks = [queries[start : start + BLOCK_ROWS] for start in range(0, len(queries), BLOCK_ROWS)]
        with ThreadPoolExecutor(self.threads) as pool:
            for block in progress(blocks, activity, len(matrix), len, unit="proteins"):
                matrix[block] = self.cache.entry(_Workers(pool).matrix_rows, make_row, block).read("rows")


@dataclass(frozen=True)
class _Workers:
    pool: Executor = field(compare=False)

    def matrix_rows(self, make_row: RowMaker, queries: list[int]) -> Arrays:
        return {"rows": np.stack(list(self.pool.map(make_row, queries)))}


class _IdentityRows:
    def __init__(self, sequences: Sequence[str], method: IdentityMethod) -> None:
        self.fingerprint = digest((sequences, method))
        self._sequences = sequences
        self._method = method
        self._letters = Spans.of_letters(sequences)

    def lower_percentages(self, query: int) -> NDArray[np.uint8]:
        """Return the identities up to the query itself, then zeros."""
        sequence = self._sequences[query]
        targets = self._letters[: query + 1]
        identities: Floats
        if self._method == "blosum62":
            identities = blosum.query(sequence, "global", masked=False).identities(targets, sequence, targets)
        else:
            identities = blosum.plain_query(sequence).scores(targets) / np.maximum(targets.lengths, len(sequence))
        percentages = np.ceil(100 * identities - ROUNDING_TOLERANCE).astype(np.uint8)
        return np.pad(percentages, (0, len(self._sequences) - len(percentages)))


class _SearchRows:
    """The two passes of a search. The caller puts the results of the first in `code_scores` before the second."""

    def __init__(self, model: Model, proteins: Sequence[EmbeddedProtein], code_scores: Scores) -> None:
        self.fingerprint = digest((model, proteins))
        self._pairs = AllPairs(proteins, model.predictor, Costs.of(model.scoring["local"]))
        self._ranker = model.aligned_ranker
        self._code_scores = code_scores

    def lower_code_scores(self, query: int) -> Scores:
        return self._pairs.lower_scores(query)

    def bits(self, query: int) -> Scores:
        evidence = self._pairs.aligned_evidence(query, self._code_scores[query])
        return self._ranker.bits(evidence).astype(np.float32)
