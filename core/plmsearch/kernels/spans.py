"""This module lets a kernel read many proteins, wherever they lie in memory, without a copy."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Spans:
    """The places in memory of some proteins' codes or letters.

    Attributes
    ----------
    addresses
        The address of each protein's first residue.
    lengths
        The number of residues of each protein.
    owner
        Any object that keeps that memory alive.
    """

    addresses: NDArray[np.int64]
    lengths: NDArray[np.int64]
    owner: object

    @classmethod
    def of(cls, arrays: Sequence[NDArray[np.generic]]) -> "Spans":
        """Return the spans of arrays that each have a row for every residue of a protein."""
        contiguous = [np.ascontiguousarray(array) for array in arrays]
        addresses = np.array([array.ctypes.data for array in contiguous], np.int64)
        lengths = np.array([len(array) for array in contiguous], np.int64)
        return cls(addresses, lengths, contiguous)

    @classmethod
    def of_letters(cls, sequences: Sequence[str]) -> "Spans":
        """Return the spans of protein sequences, with a byte for each residue."""
        joined = letters("".join(sequences))
        lengths = np.array([len(sequence) for sequence in sequences], np.int64)
        starts = lengths.cumsum() - lengths
        return cls(joined.ctypes.data + starts, lengths, joined)

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, rows: NDArray[np.intp] | slice) -> "Spans":
        return Spans(self.addresses[rows], self.lengths[rows], self.owner)


def letters(sequence: str) -> NDArray[np.uint8]:
    """Return a sequence as a read-only array of bytes."""
    return np.frombuffer(sequence.encode(), np.uint8)
