"""Pfam families by HMMER, at each profile's gathering threshold."""

from collections.abc import Sequence
from pathlib import Path

import pyhmmer
from pyhmmer.easel import Alphabet, DigitalSequenceBlock, TextSequence
from pyhmmer.plan7 import Background, HMMFile

from plmsearch.errors import InputError
from plmsearch.proteins.clans import accession


class Pfam:
    """The profiles of a HMMER file, held in memory. Scan from one thread at a time."""

    def __init__(self, path: Path, threads: int) -> None:
        self._alphabet: Alphabet = Alphabet.amino()
        self._threads = threads
        self._profiles = []
        background: Background[Alphabet] = Background(self._alphabet)
        try:
            with HMMFile(path) as file:
                for hmm in file:
                    if not hmm.cutoffs.gathering_available():
                        raise InputError(f"profile {hmm.name} has no gathering threshold (GA)")
                    self._profiles.append(hmm.to_profile(background).to_optimized())
        except (OSError, ValueError, EOFError) as error:
            raise InputError(f"{path}: cannot be read as Pfam profiles: {error}") from None

    def __len__(self) -> int:
        return len(self._profiles)

    def scan(self, sequences: Sequence[str]) -> list[tuple[str, ...]]:
        """The families of each sequence. A profile that has no Pfam accession goes by its name."""
        texts = (TextSequence(name=str(i), sequence=s.replace("*", "X")) for i, s in enumerate(sequences))
        block = DigitalSequenceBlock(self._alphabet, (text.digitize(self._alphabet) for text in texts))
        families: list[set[str]] = [set() for _ in sequences]
        # On a batch, searching with each profile beats scanning each sequence.
        for hits in pyhmmer.hmmsearch(self._profiles, block, cpus=self._threads, bit_cutoffs="gathering"):
            for hit in hits.included:
                families[int(hit.name)].add(accession(hits.query.accession or "") or str(hits.query.name))
        return [tuple(sorted(found)) for found in families]
