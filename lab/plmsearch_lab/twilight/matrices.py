"""This module fills the slow matrices over all pairs of proteins, in blocks of rows that are kept on disk."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from plmsearch.contracts import EmbeddedProtein
from plmsearch.hits import SearchOptions
from plmsearch.kernels.spans import Spans
from plmsearch.model.alignment_table import AlignmentTable, Regions
from plmsearch.model.model import Model
from plmsearch.model.predictor import Floats
from plmsearch.model.statistics import SearchSpace
from plmsearch.runtime.progress import progress
from plmsearch_aligner import blosum
from plmsearch_aligner.code_query import HspQuery
from plmsearch_aligner.targets import TargetSpans
from plmsearch_gateway.search.hsps import HspFinder, Rows, further_room
from plmsearch_lab.cache import Arrays, Cache, digest
from plmsearch_lab.twilight.metrics import Scores

IdentityMethod = Literal["blosum62", "biopython"]
RowMaker = Callable[[int], NDArray[np.number]]  # gives a query's row of a matrix, up to the query itself and then zeros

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
        return matrix

    def search(self, model: Model, proteins: Sequence[EmbeddedProtein]) -> Scores:
        """Return the bits of each pair's best alignment, as an exhaustive search without Pfam gives them.

        Each pair is aligned once, with the later protein as the query. The other way round can differ a little,
        because only a query's tags and low complexity are masked.
        """
        matrix = np.empty((len(proteins), len(proteins)), np.float32)
        self._fill(matrix, "aligning", _SearchRows(model, proteins).lower_bits)
        return matrix

    def _fill(self, matrix: NDArray[np.number], activity: str, make_row: RowMaker) -> None:
        """Fill the lower triangle row by row, and copy it to the upper."""
        queries = list(range(len(matrix)))
        blocks = [queries[start : start + BLOCK_ROWS] for start in range(0, len(queries), BLOCK_ROWS)]
        with ThreadPoolExecutor(self.threads) as pool:
            for block in progress(blocks, activity, len(matrix), len, unit="proteins"):
                matrix[block] = self.cache.entry(_Workers(pool).matrix_rows, make_row, block).read("rows")
        for row in queries:
            matrix[:row, row] = matrix[row, :row]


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
        self._letters = TargetSpans.of_letters(Spans.of_letters(sequences))

    def lower_percentages(self, query: int) -> NDArray[np.uint8]:
        """Return the identities up to the query itself, then zeros."""
        sequence = self._sequences[query]
        targets = self._letters[: query + 1]
        identities: Floats
        if self._method == "blosum62":
            alignments = blosum.query(sequence, "global", masked=False).alignments(targets)
            identities = alignments.column("identities") / alignments.column("length")
        else:
            identities = blosum.plain_query(sequence).scores(targets) / np.maximum(targets.lengths, len(sequence))
        percentages = np.ceil(100 * identities - ROUNDING_TOLERANCE).astype(np.uint8)
        return np.pad(percentages, (0, len(self._sequences) - len(percentages)))


class _SearchRows:
    def __init__(self, model: Model, proteins: Sequence[EmbeddedProtein]) -> None:
        self.fingerprint = digest((model, proteins))
        self._model = model
        self._proteins = proteins
        self._targets = TargetSpans.of_embedded(proteins)

    def lower_bits(self, query: int) -> Scores:
        """Return the bits up to the query itself, then zeros."""
        hsps = self._finder(query).find(SearchOptions().max_hsps, further_room(len(self._proteins)))
        best = hsps.chosen(hsps.ranks == 0)
        bits = np.zeros(len(self._proteins), np.float32)
        bits[best.rows] = best.bits
        return bits

    def _finder(self, query: int) -> HspFinder:
        """Return the means to align a query with the proteins up to itself, as part of a search of them all."""
        protein = self._proteins[query]
        forwards = HspQuery(protein, self._model.scoring["local"])
        backwards = blosum.query(protein.sequence[::-1])

        def align(rows: Rows, excluded: Regions) -> AlignmentTable:
            return forwards.alignments(self._targets[rows].excluding(excluded))

        def score_reversed(rows: Rows) -> Floats:
            return backwards.scores(self._targets[rows])

        lengths = self._targets.lengths
        space = SearchSpace(len(protein.sequence), len(lengths), int(lengths.sum()))
        return HspFinder(self._model.alignment_ranker, space, lengths[: query + 1], align, score_reversed)
