"""Many proteins' rows, wherever they lie in memory, in a form that a kernel can read with no copy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Spans:
    addresses: NDArray[np.int64]  # of each protein's first row
    lengths: NDArray[np.int64]  # in rows
    owner: object  # keeps that memory alive

    @classmethod
    def of(cls, arrays: Sequence[NDArray[Any]]) -> "Spans":
        joined = np.concatenate(arrays) if len(arrays) else np.empty(0)
        lengths = np.array([len(array) for array in arrays], np.int64)
        return cls(joined.ctypes.data + (lengths.cumsum() - lengths) * joined.strides[0], lengths, joined)

    @classmethod
    def of_letters(cls, sequences: Sequence[str]) -> "Spans":
        return cls.of([letters(sequence) for sequence in sequences])

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, which: NDArray[np.intp] | slice) -> "Spans":
        return Spans(self.addresses[which], self.lengths[which], self.owner)


def letters(sequence: str) -> NDArray[np.uint8]:
    return np.frombuffer(sequence.encode(), np.uint8)
