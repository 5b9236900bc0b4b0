"""This module cuts a sequence that is longer than the language model's context into overlapping windows."""

from itertools import pairwise
from math import ceil
from typing import NamedTuple

from plmsearch_embedder.backbones.encoder import CONTEXT

OVERLAP = 200  # so a residue has 100 neighbours, most of a domain, on the side of a cut


class Window(NamedTuple):
    """A stretch of a protein that the language model reads at once. Most proteins are a single window.

    Attributes
    ----------
    sequence
        The residues that the model reads.
    kept
        Those of them that take their embedding from this window. The others are there as context.
    """

    sequence: str
    kept: slice

    @property
    def tokens(self) -> int:
        """The number of tokens that the window takes in a batch."""
        return count_tokens(self.sequence)


def count_tokens(sequence: str) -> int:
    """Return the number of residues, plus the two tokens that mark the start and the end."""
    return len(sequence) + 2


def split_into_windows(sequence: str) -> list[Window]:
    """Return the fewest equal windows that fit the context. Their kept parts, end to end, are the sequence."""
    length = len(sequence)
    if length <= CONTEXT:
        return [Window(sequence, slice(0, length))]
    count = ceil((length - OVERLAP) / (CONTEXT - OVERLAP))
    size = OVERLAP + ceil((length - OVERLAP) / count)
    starts = [(length - size) * number // (count - 1) for number in range(count)]
    overlap_middles = [(start + size + next_start) // 2 for start, next_start in pairwise(starts)]
    kept_spans = pairwise([0, *overlap_middles, length])
    return [
        Window(sequence[start : start + size], slice(kept_start - start, kept_end - start))
        for start, (kept_start, kept_end) in zip(starts, kept_spans, strict=True)
    ]
