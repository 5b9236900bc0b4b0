"""Made-up stretches that resemble others of their kind without being related to them.

Training shows them to the heads as what to disregard, and calibration counts them among the unrelated.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plmsearch.model.tags import TAGS

# Each pool repeats a letter about as often as it occurs in such stretches.
ANY = "AAAACDDDEEEFFGGGGHIIIKKKLLLLLMNNPPQQRRRSSSTTTVVVWYY"
DISORDER = "AAADDEEEEGGGHIKKKLLMNNPPPPQQQRRSSSSSTTTVV"
MEMBRANE = "AAAACFFGGIIILLLLLLLMSTVVVW"
HEPTAD = (
    "LLLIIIVVAMNKY",
    "EEEKKQQARDSNT",
    "EEEKKQQADDSNR",
    "LLLLLLLAAIMYV",
    "EEEEKKQQRLAT",
    "AEEKKQRRDSNT",
    "EEEKKKQQRRLA",
)
LINKERS = "GGGGS", "GGS", "EAAAK", "AP", "GS"


@dataclass(frozen=True)
class Unfolded:
    rng: np.random.Generator
    domains: Sequence[str]  # to shuffle and to cut

    def alone(self) -> str:
        """A whole protein with no domain."""
        kinds = self.disorder, self.coil, self.repeat, self.shuffled, self.shuffled, self.signal_peptide, self.anchor
        return "".join(kinds[i]() for i in self.rng.integers(len(kinds), size=self.rng.choice([1, 1, 1, 2, 3])))

    def flanks(self) -> tuple[str, str]:
        """What comes before and after a domain."""
        before = self.signal_peptide, self.signal_peptide, self.disorder, self.coil, self.anchor, self.tag
        after = self.disorder, self.coil, self.repeat, self.anchor, self.tag, str, str
        first, last = (kinds[self.rng.integers(len(kinds))]() for kinds in (before, after))
        return first[:100], last[:100]

    def disorder(self) -> str:
        pool = self._letters(DISORDER, self._length(8, 60))  # a small pool makes a strong bias
        sequence = self._letters(pool + DISORDER[:: self.rng.integers(1, 6)], self._length(20, 250))
        at = self.rng.integers(len(sequence))
        return sequence[:at] + self.repeat()[:20] * (self.rng.random() < 0.3) + sequence[at:]

    def coil(self) -> str:
        heptads = (self._letters(pool, 1) for _ in range(self._length(4, 30)) for pool in HEPTAD)
        return self._mutated("".join(heptads), self.rng.uniform(0, 0.15))

    def repeat(self) -> str:
        unit = self._letters(DISORDER, self._length(1, 9)) if self.rng.random() < 0.8 else self.rng.choice(LINKERS)
        return self._mutated((unit * 100)[: self._length(15, 100)], self.rng.uniform(0, 0.25))

    def signal_peptide(self) -> str:
        start = self._letters("KKKKRRNSTILFMAP", self._length(2, 7))
        turn = self._letters("AAGPSSSTVLQ", self._length(2, 5))
        site = self._letters("AAAAVS", 1) + self._letters("LFHQYSWM", 1) + self._letters("AAAAAG", 1)
        return "M" + start + self._letters(MEMBRANE + "LLLAAA", self._length(9, 15)) + turn + site

    def anchor(self) -> str:
        """A single helix through the membrane."""
        before, after = self._letters(DISORDER, self._length(3, 12)), self._letters("KKRRRQSYWH", self._length(3, 7))
        return before + self._letters(MEMBRANE, self._length(18, 24)) + after

    def tag(self) -> str:
        return str(self.rng.choice(TAGS)) + self._letters("GGSSAM", self._length(1, 5))

    def peptide(self) -> str:
        """Too short a piece of a domain to fold."""
        domain, length = self._domain(), self._length(3, 30)
        return domain[self.rng.integers(max(len(domain) - length, 0) + 1) :][:length]

    def shuffled(self) -> str:
        return "".join(self.rng.permutation(list(self._domain())))

    def _domain(self) -> str:
        return self.domains[int(self.rng.integers(len(self.domains)))]

    def _length(self, least: int, most: int) -> int:
        return int(least * ((most + 1) / least) ** self.rng.random())

    def _letters(self, pool: str, count: int) -> str:
        return "".join(pool[i] for i in self.rng.integers(len(pool), size=count))

    def _mutated(self, sequence: str, share: float) -> str:
        others = self._letters(ANY, len(sequence))
        return "".join(b if self.rng.random() < share else a for a, b in zip(sequence, others, strict=True))
