"""This module gathers all that the aligner reads of some targets, wherever it lies in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from plmsearch.contracts import EmbeddedProtein, Targets
from plmsearch.database.database import StoredProteins
from plmsearch.kernels.spans import Spans
from plmsearch.model.alignment_table import Regions, no_regions
from plmsearch.model.codes import quantise_vectors
from plmsearch_aligner.kernel import Lanes


@dataclass(frozen=True)
class TargetSpans:
    """The places in memory of some targets' letters, codes and stored vectors.

    `excluded` has, for each target, the regions of the alignment table that an alignment may not use.
    """

    letters: Spans
    codes: Spans
    vectors: Spans
    excluded: Regions

    @classmethod
    def of_stored(cls, proteins: StoredProteins, targets: Targets) -> "TargetSpans":
        """Return the spans of targets in a database."""
        columns = proteins.sequences, proteins.codes, proteins.vectors
        letters, codes, vectors = (column.spans(targets) for column in columns)
        return cls(letters, codes, vectors, no_regions(len(targets)))

    @classmethod
    def of_embedded(cls, proteins: Sequence[EmbeddedProtein]) -> "TargetSpans":
        """Return the spans of targets that are in no database."""
        letters = Spans.of_letters([sequence for sequence, _ in proteins])
        codes = Spans.of([embedding.codes for _, embedding in proteins])
        vectors = Spans.of([quantise_vectors(embedding.vectors) for _, embedding in proteins])
        return cls(letters, codes, vectors, no_regions(len(proteins)))

    @classmethod
    def of_letters(cls, letters: Spans) -> "TargetSpans":
        """Return the spans of targets that only a query of letters may be aligned with."""
        nothing = Spans(np.zeros_like(letters.addresses), np.zeros_like(letters.lengths), None)
        return cls(letters, nothing, nothing, no_regions(len(letters)))

    def excluding(self, regions: Regions | None) -> "TargetSpans":
        """Return the same targets, whose alignments must now keep out of `regions`."""
        return self if regions is None else replace(self, excluded=regions)

    def __len__(self) -> int:
        return len(self.letters)

    def __getitem__(self, rows: NDArray[np.intp] | slice) -> "TargetSpans":
        return TargetSpans(self.letters[rows], self.codes[rows], self.vectors[rows], self.excluded[rows])

    @property
    def lengths(self) -> NDArray[np.int64]:
        """The number of residues of each target."""
        return self.letters.lengths

    @property
    def lanes(self) -> Lanes:
        """The targets as the kernel takes them."""
        return self.letters.addresses, self.codes.addresses, self.lengths, np.ascontiguousarray(self.excluded)
