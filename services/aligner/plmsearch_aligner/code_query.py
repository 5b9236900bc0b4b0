"""This module aligns proteins by their codes and their letters together."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from plmsearch.contracts import EmbeddedProtein
from plmsearch.hits import AlignmentMode
from plmsearch.kernels.letters import MATRIX, letter_indices
from plmsearch.model.alignment_table import AlignmentTable
from plmsearch.model.codes import SCORE_UNIT, Scoring, quantise_vectors
from plmsearch_aligner import blosum
from plmsearch_aligner.jobs import Map
from plmsearch_aligner.placement import place_ends, region_cosines
from plmsearch_aligner.query import Costs, Query
from plmsearch_aligner.targets import TargetSpans
from plmsearch_aligner.traceback import Paths


class CodeQuery(Query):
    """A query whose residues score the dot product of their codes, plus a little for their letters, less a shift.

    Its local alignments are the best paths as they are. Those of an `HspQuery` are what a search reports.
    """

    def __init__(
        self, protein: EmbeddedProtein, scoring: Scoring, mode: AlignmentMode = "local", mapper: Map = map
    ) -> None:
        indices = letter_indices(protein.sequence, masked=False)
        super().__init__(protein.sequence, indices, _costs(scoring), mode, protein.embedding.codes, mapper)


class HspQuery(CodeQuery):
    """A query whose local alignments end where the relationship ends, and come with all that a ranker needs."""

    def __init__(self, protein: EmbeddedProtein, scoring: Scoring, mapper: Map = map) -> None:
        super().__init__(protein, scoring, "local", mapper)
        masked_indices = letter_indices(protein.sequence, masked=True)
        self._residues = np.require(protein.embedding.codes, requirements=["C", "W"]), self._indices, masked_indices
        self._vectors = quantise_vectors(protein.embedding.vectors)
        self._scoring = (
            float(scoring.shift),
            float(scoring.gap_open),
            float(scoring.gap_extend),
            float(scoring.letter_weight),
        )

    def _describe(self, paths: Paths, targets: TargetSpans) -> AlignmentTable:
        scores, letter_scores = place_ends(
            paths.steps, paths.cursors, self._residues, targets.lanes, blosum.COSTS.table, self._scoring
        )
        table = super()._describe(paths, targets)
        vectors = targets.vectors
        cosines = region_cosines(
            table.regions.copy(), self._vectors, self._length, vectors.addresses, vectors.lengths, targets.lengths
        )
        return replace(table, scores=scores, letter_scores=letter_scores, cosines=cosines)


@lru_cache(16)
def _costs(scoring: Scoring) -> Costs:
    """Return costs in the units of the codes' dot products. The shift is part of every letter's score."""
    letter_scores = scoring.letter_weight * MATRIX - scoring.shift
    return Costs(
        table=blosum.substitution_table(np.rint(letter_scores * SCORE_UNIT)),
        gap_open=round(scoring.gap_open * SCORE_UNIT),
        gap_extend=round(scoring.gap_extend * SCORE_UNIT),
        unit=SCORE_UNIT,
    )
