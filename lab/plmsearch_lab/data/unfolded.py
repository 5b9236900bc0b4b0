"""This module makes up stretches of sequence that resemble others of their kind without being related to them.

Training shows them to the heads as what to disregard, and calibration counts them among the unrelated.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from plmsearch.model.tags import TAGS

# Each pool repeats a letter about as often as it occurs in such stretches.
BACKGROUND_POOL = "AAAACDDDEEEFFGGGGHIIIKKKLLLLLMNNPPQQRRRSSSTTTVVVWYY"
DISORDER_POOL = "AAADDEEEEGGGHIKKKLLMNNPPPPQQQRRSSSSSTTTVV"
MEMBRANE_POOL = "AAAACFFGGIIILLLLLLLMSTVVVW"
HEPTAD_POOLS = (  # for the positions a to g of a coiled coil
    "LLLIIIVVAMNKY",
    "EEEKKQQARDSNT",
    "EEEKKQQADDSNR",
    "LLLLLLLAAIMYV",
    "EEEEKKQQRLAT",
    "AEEKKQRRDSNT",
    "EEEKKKQQRRLA",
)
LINKERS = "GGGGS", "GGS", "EAAAK", "AP", "GS"
MAX_FLANK_LENGTH = 100


@dataclass(frozen=True)
class Unfolded:
    """A generator of sequences that hold no folded domain.

    Attributes
    ----------
    rng
        The source of all its randomness.
    domains
        Real sequences, which it shuffles and cuts.
    """

    rng: np.random.Generator
    domains: Sequence[str]

    def protein(self) -> str:
        """Return a whole protein, made of one to three unfolded stretches."""
        kinds = self.disorder, self.coil, self.repeat, self.shuffled, self.shuffled, self.signal_peptide, self.anchor
        stretch_count = self.rng.choice([1, 1, 1, 2, 3])
        return "".join(kinds[kind]() for kind in self.rng.integers(len(kinds), size=stretch_count))

    def flanks(self) -> tuple[str, str]:
        """Return a stretch to put before a domain, and one to put after it, which may be empty."""
        before = self._one_of(self.signal_peptide, self.signal_peptide, self.disorder, self.coil, self.anchor, self.tag)
        after = self._one_of(self.disorder, self.coil, self.repeat, self.anchor, self.tag, _nothing, _nothing)
        return before[:MAX_FLANK_LENGTH], after[:MAX_FLANK_LENGTH]

    def disorder(self) -> str:
        """Return a disordered region with a biased composition, and sometimes a short repeat in it."""
        pool = self._letters(DISORDER_POOL, self._length(8, 60))  # a small pool makes a strong bias
        pool += DISORDER_POOL[:: self.rng.integers(1, 6)]
        sequence = self._letters(pool, self._length(20, 250))
        position = self.rng.integers(len(sequence))
        insertion = self.repeat()[:20]
        if self.rng.random() < 0.3:
            return sequence[:position] + insertion + sequence[position:]
        return sequence

    def coil(self) -> str:
        """Return a coiled coil of 4 to 30 heptads."""
        pools = HEPTAD_POOLS * self._length(4, 30)
        sequence = "".join(self._letters(pool, 1) for pool in pools)
        return self._mutate(sequence, self.rng.uniform(0, 0.15))

    def repeat(self) -> str:
        """Return an imperfect tandem repeat of a short unit, or of a linker."""
        is_linker = self.rng.random() >= 0.8
        unit = self.rng.choice(LINKERS) if is_linker else self._letters(DISORDER_POOL, self._length(1, 9))
        sequence = (unit * 100)[: self._length(15, 100)]
        return self._mutate(sequence, self.rng.uniform(0, 0.25))

    def signal_peptide(self) -> str:
        """Return a signal peptide: a charged start, a hydrophobic core, a turn and a cleavage site."""
        start = self._letters("KKKKRRNSTILFMAP", self._length(2, 7))
        turn = self._letters("AAGPSSSTVLQ", self._length(2, 5))
        cleavage_site = self._letters("AAAAVS", 1) + self._letters("LFHQYSWM", 1) + self._letters("AAAAAG", 1)
        core = self._letters(MEMBRANE_POOL + "LLLAAA", self._length(9, 15))
        return "M" + start + core + turn + cleavage_site

    def anchor(self) -> str:
        """Return a membrane anchor, which is a single helix through the membrane."""
        outside = self._letters(DISORDER_POOL, self._length(3, 12))
        inside = self._letters("KKRRRQSYWH", self._length(3, 7))
        helix = self._letters(MEMBRANE_POOL, self._length(18, 24))
        return outside + helix + inside

    def tag(self) -> str:
        """Return a laboratory tag with a short spacer."""
        return str(self.rng.choice(TAGS)) + self._letters("GGSSAM", self._length(1, 5))

    def peptide(self) -> str:
        """Return a part of a real domain that is too short to fold."""
        domain = self._domain()
        return random_fragment(domain, self._length(3, 30), self.rng)

    def shuffled(self) -> str:
        """Return the letters of a real domain in a random order."""
        return "".join(self.rng.permutation(list(self._domain())))

    def _one_of(self, *kinds: Callable[[], str]) -> str:
        return kinds[self.rng.integers(len(kinds))]()

    def _domain(self) -> str:
        return self.domains[int(self.rng.integers(len(self.domains)))]

    def _length(self, minimum: int, maximum: int) -> int:
        """Draw a length that is uniform on a logarithmic scale."""
        return int(minimum * ((maximum + 1) / minimum) ** self.rng.random())

    def _letters(self, pool: str, count: int) -> str:
        return "".join(pool[position] for position in self.rng.integers(len(pool), size=count))

    def _mutate(self, sequence: str, rate: float) -> str:
        substitutes = self._letters(BACKGROUND_POOL, len(sequence))
        return "".join(
            substitute if self.rng.random() < rate else letter
            for letter, substitute in zip(sequence, substitutes, strict=True)
        )


def random_fragment(sequence: str, length: int, rng: np.random.Generator) -> str:
    """Return `length` consecutive residues from anywhere in a sequence, or all of a shorter sequence."""
    start = rng.integers(max(len(sequence) - length, 0) + 1)
    return sequence[start : start + length]


def _nothing() -> str:
    return ""
