"""This module defines the training set: classified domains, their structures, and a validation split."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plmsearch_lab.data.labels import FAMILY, Lineages, kinship
from plmsearch_lab.data.traces import Trace

Domains = NDArray[np.intp]  # indices into a dataset's sequences

NO_SOURCE = -1  # the source of a made-up sequence, which is unrelated to the domains of every source
# A domain is drawn less often by these powers of the sizes of its class, fold and superfamily.
DAMPING_POWERS = 0.3, 0.1, 0.1  # the class has the most, because mainly-beta domains are scarce


class AlignedPair(NamedTuple):
    """The structural alignment of two domains. In its CIGAR, P pairs residues that are close in space, and M others."""

    query: int
    target: int
    cigar: str


@dataclass(frozen=True)
class Dataset:
    """Classified domains, each of which is known by its index in `sequences`.

    Attributes
    ----------
    sequences, lineages
        Each domain's sequence, and its class, fold, superfamily and family.
    sources
        The classification that each domain comes from. Whether domains of two sources are related is unknown.
    training
        The domains that the heads learn from.
    validation
        Whole folds of one source, on which choices and calibration are made.
    alignments, traces
        The structural alignments and the structures that are known.
    folded_spans
        The part that is a domain, for the sequences that hold something else too.
    """

    sequences: list[str]
    lineages: Lineages
    sources: NDArray[np.intp]
    training: Domains
    validation: Domains = field(default_factory=lambda: np.empty(0, np.intp))
    alignments: list[AlignedPair] = field(default_factory=list)
    traces: dict[int, Trace] = field(default_factory=dict)
    folded_spans: dict[int, slice] = field(default_factory=dict)

    @classmethod
    def of_unfolded(cls, sequences: list[str]) -> "Dataset":
        """Return a training set of sequences that hold no domain, and are unrelated to each other."""
        indices = np.arange(len(sequences))
        return cls(
            sequences,
            lineages=indices[:, None].repeat(FAMILY, axis=1),
            sources=np.full(len(sequences), NO_SOURCE),
            training=indices,
            folded_spans=dict.fromkeys(indices.tolist(), slice(0)),
        )

    def __len__(self) -> int:
        return len(self.sequences)

    def lengths(self) -> NDArray[np.intp]:
        """Return the number of residues in each sequence."""
        return np.array([len(sequence) for sequence in self.sequences])

    def in_use(self) -> Domains:
        """Return the training and validation domains, in order. In a subset, these are not all the domains."""
        return np.union1d(self.training, self.validation)

    def extended(self, other: "Dataset") -> "Dataset":
        """Return these domains followed by others, whose sources and lineages are numbered in the same way."""
        offset = len(self)
        alignments = [AlignedPair(query + offset, target + offset, cigar) for query, target, cigar in other.alignments]
        return Dataset(
            self.sequences + other.sequences,
            np.concatenate([self.lineages, other.lineages]),
            np.concatenate([self.sources, other.sources]),
            np.concatenate([self.training, other.training + offset]),
            np.concatenate([self.validation, other.validation + offset]),
            self.alignments + alignments,
            self.traces | {domain + offset: trace for domain, trace in other.traces.items()},
            self.folded_spans | {domain + offset: span for domain, span in other.folded_spans.items()},
        )

    def with_new_source(self, other: "Dataset") -> "Dataset":
        """Return these domains followed by those of another classification, which share no group with them."""
        sources = np.where(other.sources == NO_SOURCE, NO_SOURCE, other.sources + self.sources.max() + 1)
        lineages = other.lineages + self.lineages.max() + 1
        return self.extended(replace(other, sources=sources, lineages=lineages))

    def kinship(self, domains: Domains) -> NDArray[np.int8]:
        """Return the kinship of each of these domains with each."""
        return kinship(self.lineages[domains], self.lineages[domains])

    def by_source(self, domains: Domains) -> list[Domains]:
        """Split domains by their source, and leave out the made-up ones."""
        sources = self.sources[domains]
        return [domains[sources == source] for source in np.unique(sources[sources != NO_SOURCE])]

    def unfolded_among(self, domains: Domains) -> Domains:
        """Return those that are made-up sequences with no domain."""
        unfolded: Domains = domains[self.sources[domains] == NO_SOURCE]
        return unfolded

    def alignments_within(self, domains: Domains) -> list[AlignedPair]:
        """Return the alignments that pair two of these domains."""
        members = set(domains.tolist())
        return [pair for pair in self.alignments if pair.query in members and pair.target in members]

    def sampling_probabilities(self, domains: Domains) -> NDArray[np.float64]:
        """Return the chance of drawing each domain, such that large groups do not fill the batches."""
        odds = np.ones(len(domains))
        for groups, power in zip(self.lineages[domains].T, DAMPING_POWERS, strict=False):
            group_sizes = np.bincount(groups)[groups]
            odds /= group_sizes**power
        return odds / float(odds.sum())
