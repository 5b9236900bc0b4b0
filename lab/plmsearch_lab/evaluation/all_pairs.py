"""This module gathers the evidence that an exhaustive search would, on every pair of some proteins."""

from collections.abc import Iterator, Sequence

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
    """Proteins to compare with each other, without a database. Any number of threads may use it at once.

    A query is given as its index in `proteins`, and its targets are all the proteins.
    """

    def __init__(self, proteins: Sequence[EmbeddedProtein], predictor: Predictor, costs: Costs) -> None:
        embeddings = [protein.embedding for protein in proteins]
        self._proteins = proteins
        self._costs = costs
        self._compare_vectors = VectorComparer(predictor, embeddings)
        self._codes = Spans.of([embedding.codes for embedding in embeddings])
        self._letters = Spans.of_letters([protein.sequence for protein in proteins])

    def __len__(self) -> int:
        return len(self._proteins)

    def vector_evidence(self, query: int) -> Evidence:
        """Return what the vectors alone say."""
        return self._compare_vectors(self._proteins[query].embedding)

    def lower_scores(self, query: int) -> NDArray[np.float32]:
        """Return the codes' alignment scores up to the query itself, then zeros. `mirror` fills in the rest."""
        scores = Query(self._proteins[query].embedding.codes, self._costs).scores(self._codes[: query + 1])
        return np.pad(scores, (0, len(self) - len(scores)))

    def aligned_evidence(self, query: int, code_scores: Floats) -> Evidence:
        """Return all the evidence, given the query's whole row of the codes' alignment scores."""
        evidence = self.vector_evidence(query)._replace(alignment=code_scores)
        return add_blosum_evidence(evidence, self._proteins[query].sequence, self._blosum_scores)

    def _blosum_scores(self, sequence: str, targets: NDArray[np.intp]) -> NDArray[np.float32]:
        return blosum.query(sequence).scores(self._letters[targets])


def predicted_tm_scores(
    predictor: Predictor, vectors: NDArray[np.float32], lengths: NDArray[np.integer]
) -> Iterator[NDArray[np.float32]]:
    """Yield each protein's predicted TM-scores with them all, from their whole-protein vectors."""
    for vector, length in zip(vectors, lengths, strict=True):
        tm_scores, _ = predictor(vector, length, vectors, lengths)
        yield tm_scores


def mirror(matrix: NDArray[np.number]) -> None:
    """Copy the lower triangle of a matrix to the upper, in place."""
    for row in range(len(matrix)):
        matrix[:row, row] = matrix[row, :row]
