"""The training set: classified domains, their structures, and a validation split."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plmsearch_lab.data.labels import FAMILY, Lineages, kinship
from plmsearch_lab.data.traces import Trace

NO_SOURCE = -1  # of a made-up sequence, which is unrelated to the domains of every source


class AlignedPair(NamedTuple):
    query: int
    target: int
    cigar: str  # P marks a pair of residues that are close in space, and M a distant pair


@dataclass(frozen=True)
class Dataset:
    """Domains go by their place in `sequences`."""

    sequences: list[str]
    lineages: Lineages
    sources: NDArray[np.intp]  # each is a classification; whether domains of two are related is unknown
    training: NDArray[np.intp]
    validation: NDArray[np.intp]  # whole folds of one source, on which choices and calibration are made
    alignments: list[AlignedPair] = field(default_factory=list)
    traces: dict[int, Trace] = field(default_factory=dict)
    folded: dict[int, slice] = field(default_factory=dict)  # where only that part of a sequence is a domain

    def __len__(self) -> int:
        return len(self.sequences)

    def __add__(self, other: "Dataset") -> "Dataset":
        """Ours, then the other's. Numbers of sources and lineages are kept as they are."""
        shift = len(self)
        return Dataset(
            self.sequences + other.sequences,
            np.concatenate([self.lineages, other.lineages]),
            np.concatenate([self.sources, other.sources]),
            np.concatenate([self.training, other.training + shift]),
            np.concatenate([self.validation, other.validation + shift]),
            self.alignments + [AlignedPair(a + shift, b + shift, cigar) for a, b, cigar in other.alignments],
            self.traces | {domain + shift: trace for domain, trace in other.traces.items()},
            self.folded | {domain + shift: span for domain, span in other.folded.items()},
        )

    def beside(self, other: "Dataset") -> "Dataset":
        """With the domains of another classification."""
        sources = np.where(other.sources == NO_SOURCE, NO_SOURCE, other.sources + self.sources.max() + 1)
        return self + replace(other, sources=sources, lineages=other.lineages + self.lineages.max() + 1)

    @classmethod
    def unrelated(cls, sequences: list[str]) -> "Dataset":
        """Sequences that hold no domain, to train on."""
        every = np.arange(len(sequences))
        sources, folded = np.full(len(every), NO_SOURCE), dict.fromkeys(every.tolist(), slice(0))
        return cls(sequences, every[:, None].repeat(FAMILY, axis=1), sources, every, every[:0], folded=folded)

    def kinship(self, domains: NDArray[np.intp]) -> NDArray[np.int8]:
        return kinship(self.lineages[domains], self.lineages[domains])

    def by_source(self, domains: NDArray[np.intp]) -> list[NDArray[np.intp]]:
        sources = self.sources[domains]
        return [domains[sources == source] for source in np.unique(sources[sources != NO_SOURCE])]

    def alignments_within(self, domains: Sequence[int] | NDArray[np.intp]) -> list[AlignedPair]:
        members = set(map(int, domains))
        return [pair for pair in self.alignments if pair.query in members and pair.target in members]
