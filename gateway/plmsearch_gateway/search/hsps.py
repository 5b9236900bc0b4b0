"""This module finds the separate local alignments of one query with each of some targets, and scores each.

BLAST calls such an alignment a high-scoring segment pair, or HSP. The aligner gives the best one that keeps out
of some regions of the table. So a pair that has a promising alignment is aligned again without that region,
until nothing promising is left. That finds repeats and swapped domains.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plmsearch.hits import SIGNIFICANT_EVALUE, Alignment, Hsp
from plmsearch.model.alignment_table import AlignmentTable, Regions, no_regions
from plmsearch.model.predictor import Floats, Lengths
from plmsearch.model.ranker import AlignmentRanker
from plmsearch.model.statistics import SearchSpace, bias_bits, letter_bits

PROMISING_EVALUE = 1.0  # after a weaker alignment, a pair is not aligned again
MIN_ROUNDS = 5  # however few alignments are wanted, since the best need not be the first that is found
MIN_UNALIGNED_RESIDUES = 20  # if neither protein has a stretch this long outside an alignment, it has no other
# A query's alignments beyond each target's first are limited, which bounds its memory and its time.
FURTHER_ALIGNMENTS_PER_TARGET = 3  # on average
MIN_FURTHER_ALIGNMENTS = 1_000
MAX_FURTHER_ALIGNMENTS = 30_000

Rows = NDArray[np.intp]  # indices into the targets


def further_room(target_count: int) -> int:
    """Return how many alignments a query may have with so many targets, beyond one with each."""
    return min(MIN_FURTHER_ALIGNMENTS + FURTHER_ALIGNMENTS_PER_TARGET * target_count, MAX_FURTHER_ALIGNMENTS)


class Hsps(NamedTuple):
    """Scored alignments, with the row of each one's target. A target's alignments stand together, best first."""

    rows: Rows
    alignments: AlignmentTable
    bits: Floats

    @classmethod
    def joined(cls, parts: Sequence["Hsps"]) -> "Hsps":
        """Return the alignments of all the parts, in order."""
        rows = np.concatenate([np.empty(0, np.intp), *(part.rows for part in parts)])
        bits = np.concatenate([np.empty(0), *(part.bits for part in parts)])
        alignments = AlignmentTable.joined(part.alignments for part in parts)
        return cls(rows, alignments, bits).chosen(np.lexsort((-bits, rows)))

    def chosen(self, which: NDArray[np.intp] | NDArray[np.bool_]) -> "Hsps":
        """Return some of the alignments, by their indices or by a mask."""
        return Hsps(self.rows[which], self.alignments[which], self.bits[which])

    @property
    def ranks(self) -> NDArray[np.intp]:
        """The rank of each alignment among those of its target, from 0."""
        return np.arange(len(self.rows)) - np.searchsorted(self.rows, self.rows)

    def of_best_targets(self, count: int) -> "Hsps":
        """Return the alignments of the `count` best targets."""
        if len(self.rows) <= count:
            return self
        firsts = np.flatnonzero(self.ranks == 0)
        best = firsts[np.argsort(-self.bits[firsts], kind="stable")[:count]]
        return self.chosen(np.isin(self.rows, self.rows[best]))

    def count_significant_targets(self, space: SearchSpace) -> int:
        """Return the number of targets that have a significant alignment."""
        return int((space.evalues(self.bits[self.ranks == 0]) <= SIGNIFICANT_EVALUE).sum())

    def by_target(self, space: SearchSpace, *, with_alignments: bool = True) -> dict[int, list[Hsp]]:
        """Return the alignments as objects, by the row of their target."""
        evalues = space.evalues(self.bits)
        alignments = self.alignments.alignments() if with_alignments else [Alignment()] * len(evalues)
        hsps = map(Hsp, evalues.tolist(), self.bits.tolist(), space.probabilities(self.bits).tolist(), alignments)
        grouped: dict[int, list[Hsp]] = {}
        for row, hsp in zip(self.rows.tolist(), hsps, strict=True):
            grouped.setdefault(row, []).append(hsp)
        return grouped


@dataclass(frozen=True)
class HspFinder:
    """The means to align one query with some targets, whether or not they are in a database.

    Attributes
    ----------
    align
        A function that returns the best local alignment with the targets in some rows, outside some regions.
    score_reversed
        A function that returns the BLOSUM62 score of the reversed query with the targets in some rows.
    """

    ranker: AlignmentRanker
    space: SearchSpace
    target_lengths: Lengths
    align: Callable[[Rows, Regions], AlignmentTable]
    score_reversed: Callable[[Rows], Floats]

    def find(self, max_hsps: int, room: int | None = None) -> Hsps:
        """Return each target's best alignment, and up to `room` other significant ones: by default `further_room`."""
        rows = np.arange(len(self.target_lengths))
        room = further_room(len(rows)) if room is None else room
        excluded = no_regions(len(rows))
        biases = np.full(len(rows), np.nan)
        rounds: list[Hsps] = []
        while not rounds or (len(rows) and len(rounds) < max(max_hsps, MIN_ROUNDS)):
            alignments = self.align(rows, excluded)
            rounds.append(Hsps(rows, alignments, self._bits(rows, alignments, biases)))
            again = self._worth_another_round(rounds[-1], room)
            room -= len(again)
            rows = rows[again]
            excluded = np.concatenate([excluded[again], alignments.regions[again, None]], axis=1)
        hsps = Hsps.joined(rounds)
        return hsps.chosen((hsps.ranks == 0) | (self.space.evalues(hsps.bits) <= SIGNIFICANT_EVALUE))

    def _bits(self, rows: Rows, alignments: AlignmentTable, biases: Floats) -> Floats:
        """Return the higher of what the ranker and the letters alone give each alignment.

        The letters score close pairs as BLAST does, and find those that the language model makes nothing of.
        `biases` keeps each target's correction for its composition, which is measured when it first matters.
        """
        learned = self.ranker.bits(alignments)
        letters = letter_bits(alignments.letter_scores)
        letters_count = (letters > learned) & (letters > self.space.bits_per_target)
        unmeasured = rows[letters_count & np.isnan(biases[rows])]
        if len(unmeasured):
            lengths = self.target_lengths[unmeasured]
            biases[unmeasured] = bias_bits(self.score_reversed(unmeasured), self.space.query_length, lengths)
        return np.maximum(learned, letters - np.where(letters_count, biases[rows], 0))

    def _worth_another_round(self, last: Hsps, room: int) -> NDArray[np.intp]:
        """Return the indices of the alignments whose pairs may have another. At most `room` of the best are chosen."""
        query_start, query_end, target_start, target_end = last.alignments.regions.T
        query_left = np.maximum(query_start - 1, self.space.query_length - query_end)
        target_left = np.maximum(target_start - 1, self.target_lengths[last.rows] - target_end)
        has_room = np.maximum(query_left, target_left) >= MIN_UNALIGNED_RESIDUES
        is_promising = self.space.size * np.exp2(-last.bits) <= PROMISING_EVALUE
        indices = np.flatnonzero(has_room & is_promising & (query_end > 0))
        return np.sort(indices[np.argsort(-last.bits[indices], kind="stable")[:room]])
