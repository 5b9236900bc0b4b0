"""Overlapping windows for sequences that are longer than the model's context."""

from itertools import pairwise
from typing import NamedTuple

from plmsearch_embedder.backbones.encoder import CONTEXT

OVERLAP = 200  # so a residue has 100 neighbours, most of a domain, on the side of a cut


class Piece(NamedTuple):
    """What the model reads, and which of those residues take their embedding from it."""

    sequence: str
    kept: slice

    @property
    def tokens(self) -> int:
        return len(self.sequence) + 2


def split(sequence: str) -> list[Piece]:
    """The fewest equal windows that fit. Their kept parts, end to end, are the sequence."""
    length = len(sequence)
    if length <= CONTEXT:
        return [Piece(sequence, slice(0, length))]
    count = -((length - OVERLAP) // -(CONTEXT - OVERLAP))
    size = OVERLAP - (length - OVERLAP) // -count
    starts = [(length - size) * i // (count - 1) for i in range(count)]
    cuts = [0, *((a + size + b) // 2 for a, b in pairwise(starts)), length]
    return [
        Piece(sequence[start : start + size], slice(first - start, last - start))
        for start, (first, last) in zip(starts, pairwise(cuts), strict=True)
    ]
