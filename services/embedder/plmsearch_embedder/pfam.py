"""This module finds Pfam families with HMMER, at each profile's gathering threshold."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyhmmer
from pyhmmer.easel import Alphabet, DigitalSequenceBlock, TextSequence
from pyhmmer.plan7 import Background, HMMFile, OptimizedProfile

from plmsearch.errors import InputError
from plmsearch.proteins.clans import accession


class Pfam:
    """This holds the profiles of a HMMER file in memory. Only one thread may scan at a time.

    Parameters
    ----------
    path
        A file of profiles that have gathering thresholds, such as `Pfam-A.hmm`.
    threads
        The number of threads that a scan uses.
    """

    def __init__(self, path: Path, threads: int) -> None:
        self._alphabet: Alphabet = Alphabet.amino()
        self._threads = threads
        try:
            self._profiles = list(self._read_profiles(path))
        except (OSError, ValueError, EOFError) as error:
            raise InputError(f"{path}: cannot be read as Pfam profiles: {error}") from None

    def __len__(self) -> int:
        return len(self._profiles)

    def scan(self, sequences: Sequence[str]) -> list[tuple[str, ...]]:
        """Return the sorted families of each sequence. A profile that has no Pfam accession goes by its name."""
        families: list[set[str]] = [set() for _ in sequences]
        block = self._digitise(sequences)
        # On a batch, searching with each profile beats scanning each sequence.
        for hits in pyhmmer.hmmsearch(self._profiles, block, cpus=self._threads, bit_cutoffs="gathering"):
            for hit in hits.included:
                family = accession(hits.query.accession or "") or str(hits.query.name)
                families[int(hit.name)].add(family)
        return [tuple(sorted(sequence_families)) for sequence_families in families]

    def _read_profiles(self, path: Path) -> Iterator["OptimizedProfile[Alphabet]"]:
        background: Background[Alphabet] = Background(self._alphabet)
        with HMMFile(path) as file:
            for hmm in file:
                if not hmm.cutoffs.gathering_available():
                    raise InputError(f"profile {hmm.name} has no gathering threshold (GA)")
                yield hmm.to_profile(background).to_optimized()

    def _digitise(self, sequences: Sequence[str]) -> "DigitalSequenceBlock[Alphabet]":
        """Return the sequences in HMMER's form, each named by its position in the list."""
        block = DigitalSequenceBlock(self._alphabet)
        for position, sequence in enumerate(sequences):
            text = TextSequence(name=str(position), sequence=sequence.replace("*", "X"))
            block.append(text.digitize(self._alphabet))
        return block
