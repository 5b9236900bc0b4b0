"""Segments: immutable safetensors files that hold consecutive proteins, and are read by mapping.

A segment has a few columns. Each is the proteins' values end to end, beside `NAME.ends`, which says
where each protein's part ends.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save

from plmsearch.contracts import Embedding, Targets
from plmsearch.kernels.spans import Spans
from plmsearch.model.codes import quantise_vectors
from plmsearch.proteins.records import Record
from plmsearch.runtime.files import atomic_write

Segment = dict[str, NDArray[Any]]

_DTYPES = {"U8": np.uint8, "I8": np.int8, "I16": np.int16, "I64": np.int64}


def write_segment(path: Path, proteins: Sequence[tuple[Record, Embedding]]) -> None:
    def text(value: str) -> NDArray[np.uint8]:
        return np.frombuffer(value.encode(), np.uint8)

    columns: dict[str, list[NDArray[Any]]] = {
        "headers": [text(record.header) for record, _ in proteins],
        "sequences": [text(record.sequence) for record, _ in proteins],
        "families": [text(" ".join(record.families)) for record, _ in proteins],
        "codes": [embedding.codes for _, embedding in proteins],
        "vectors": [quantise_vectors(embedding.vectors) for _, embedding in proteins],
    }
    tensors = {name: np.concatenate(values) for name, values in columns.items()}
    tensors |= {f"{name}.ends": np.cumsum([*map(len, values)], dtype=np.int64) for name, values in columns.items()}
    with atomic_write(path) as partial:
        partial.write_bytes(save(tensors))


def map_segment(path: Path) -> Segment:
    """Views of the file's arrays. The safetensors library would copy them into memory."""
    content = np.asarray(np.memmap(path, mode="r"))
    start = 8 + int.from_bytes(content[:8].tobytes(), "little")
    return {
        name: content[start:][slice(*entry["data_offsets"])].view(_DTYPES[entry["dtype"]]).reshape(entry["shape"])
        for name, entry in json.loads(content[8:start].tobytes()).items()
    }


class SegmentColumn:
    """One column of all the segments of a database."""

    def __init__(self, segments: Sequence[Segment], name: str) -> None:
        self.parts = [segment[name] for segment in segments]
        ends = [segment[f"{name}.ends"] for segment in segments]
        self._firsts = np.cumsum([0, *map(len, ends)])
        self._ends = np.concatenate(ends)
        self.lengths: NDArray[np.int64] = np.concatenate([np.diff(part, prepend=0) for part in ends])
        self._addresses = np.array([part.ctypes.data for part in self.parts], np.int64)
        # Kernels trust these, so a damaged file must not get past.
        if (self.lengths < 0).any() or [own[-1] for own in ends] != [len(part) for part in self.parts]:
            raise ValueError(f"the ends of {name} are wrong")

    def spans(self, targets: Targets) -> Spans:
        """The targets must exist."""
        ordinals = self._firsts[targets[:, 0]] + targets[:, 1]
        starts = self._ends[ordinals] - self.lengths[ordinals]
        return Spans(self._addresses[targets[:, 0]] + starts * self.parts[0].strides[0], self.lengths[ordinals], self)

    def arrays(self, targets: Targets) -> list[NDArray[Any]]:
        ordinals = self._firsts[targets[:, 0]] + targets[:, 1]
        ends = self._ends[ordinals]
        spans = zip(targets[:, 0].tolist(), (ends - self.lengths[ordinals]).tolist(), ends.tolist(), strict=True)
        return [self.parts[segment][start:end] for segment, start, end in spans]

    def texts(self, targets: Targets) -> list[str]:
        return [array.tobytes().decode() for array in self.arrays(targets)]
