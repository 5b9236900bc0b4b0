"""The evidence that an exhaustive search would gather on every pair of some proteins, with no database."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from plmsearch.contracts import EmbeddedProtein
from plmsearch.kernels.spans import Spans
from plmsearch.model.predictor import Floats, Predictor
from plmsearch.model.ranker import Evidence, add_blosum_evidence
from plmsearch_aligner import blosum
from plmsearch_aligner.query import Costs, Query
from plmsearch_gateway.search.pairs import VectorComparer


class AllPairs:
    """Proteins go by their place in the list. Any number of threads may ask."""

    def __init__(self, proteins: Sequence[EmbeddedProtein], predictor: Predictor, costs: Costs) -> None:
        sequences, embeddings = zip(*proteins, strict=True)
        self._proteins, self._costs, self._compared = proteins, costs, VectorComparer(predictor, embeddings)
        self._codes, self._letters = Spans.of([each.codes for each in embeddings]), Spans.of_letters(sequences)

    def __len__(self) -> int:
        return len(self._proteins)

    def by_vectors(self, query: int) -> Evidence:
        return self._compared(self._proteins[query].embedding)

    def half_row(self, query: int) -> NDArray[np.float32]:
        """Its alignment scores up to itself, then zeros. They are symmetric, so `mirror` gives the rest."""
        scores = Query(self._proteins[query].embedding.codes, self._costs).scores(self._codes[: query + 1])
        return np.pad(scores, (0, len(self) - len(scores)))

    def with_alignment(self, query: int, scores: Floats) -> Evidence:
        evidence, sequence = self.by_vectors(query)._replace(alignment=scores), self._proteins[query].sequence
        return add_blosum_evidence(
            evidence, sequence, lambda text, rows: blosum.query(text).scores(self._letters[rows])
        )


def mirror(matrix: NDArray[np.number]) -> None:
    """Copy the lower triangle to the upper, in place."""
    for row in range(len(matrix)):
        matrix[:row, row] = matrix[row, :row]
