"""This module writes and reads segments: immutable safetensors files that hold consecutive proteins.

A segment has a few columns. Each is the proteins' values end to end, beside `NAME.ends`, which says
where each protein's part ends. Segments are read by mapping, as the safetensors library would copy
them into memory.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save

from plmsearch.contracts import Embedding, Targets
from plmsearch.database.stored_file import FileStamp, StoredFile
from plmsearch.kernels.spans import Spans
from plmsearch.model.codes import CODE_WIDTH, VECTOR_LENGTH, VECTOR_WIDTH, quantise_vectors
from plmsearch.proteins.records import Record
from plmsearch.runtime.files import atomic_write

VECTOR_LENGTH_TOLERANCE = 2  # rounding to int16 moves a vector's length with a standard deviation of 0.29


class _ArrayType(NamedTuple):
    name: str  # in a safetensors header
    dtype: type[np.integer]
    row_shape: list[int]


_TEXT = _ArrayType("U8", np.uint8, [])
_ENDS = _ArrayType("I64", np.int64, [])
_COLUMNS = {
    "headers": _TEXT,
    "sequences": _TEXT,
    "families": _TEXT,
    "codes": _ArrayType("I8", np.int8, [CODE_WIDTH]),
    "vectors": _ArrayType("I16", np.int16, [VECTOR_WIDTH]),
}
_ARRAYS = _COLUMNS | {f"{name}.ends": _ENDS for name in _COLUMNS}


def write_segment(path: Path, proteins: Sequence[tuple[Record, Embedding]]) -> None:
    """Write a segment, which appears whole or not at all."""
    columns: dict[str, list[NDArray[Any]]] = {
        "headers": [_utf8(record.header) for record, _ in proteins],
        "sequences": [_utf8(record.sequence) for record, _ in proteins],
        "families": [_utf8(" ".join(record.families)) for record, _ in proteins],
        "codes": [embedding.codes for _, embedding in proteins],
        "vectors": [quantise_vectors(embedding.vectors) for _, embedding in proteins],
    }
    arrays = {}
    for name, values in columns.items():
        arrays[name] = np.concatenate(values)
        arrays[f"{name}.ends"] = np.cumsum([len(value) for value in values], dtype=np.int64)
    with atomic_write(path) as partial:
        partial.write_bytes(save(arrays))


def _utf8(text: str) -> NDArray[np.uint8]:
    return np.frombuffer(text.encode(), np.uint8)


class Segment:
    """A segment that is mapped into memory. It can still be read after its file is deleted or replaced.

    Opening checks the layout, which the kernels trust: whatever else is damaged, they read only within the file.

    Attributes
    ----------
    file
        The file that was mapped.
    arrays
        Views of the columns and of their ends, by name.
    """

    def __init__(self, file: StoredFile) -> None:
        self.file = file
        self._content, self._stamp = file.map()
        self._is_verified = False
        try:
            self.arrays = _view_arrays(self._content)
            _check_ends(self.arrays)
        except (ValueError, KeyError, TypeError, AttributeError):
            raise file.error() from None

    def __len__(self) -> int:
        return len(self.arrays["headers.ends"])

    def verify(self) -> None:
        """Read the whole segment, and raise StateError unless it has the right checksum."""
        if not self._is_verified:
            self.file.check_content(self._content.data)
            self._is_verified = True

    def check_vectors(self) -> None:
        """Raise StateError if damage has changed a vector's length. Unless one is odd, this reads nothing else."""
        if self._is_verified:
            return
        vectors = self.arrays["vectors"].astype(np.float32)
        lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
        if np.abs(lengths - VECTOR_LENGTH).max() > VECTOR_LENGTH_TOLERANCE:
            self.verify()

    def is_overwritten(self) -> bool:
        """Return whether the file was written to where it lies, which changes what the mapping shows."""
        try:
            stamp = FileStamp.of(self.file.path)
        except OSError:
            return False
        return stamp.inode == self._stamp.inode and stamp != self._stamp


def _view_arrays(content: NDArray[np.uint8]) -> dict[str, NDArray[Any]]:
    """Return views of a file's arrays. Raise ValueError unless they have a segment's types, and fill the file."""
    header_end = 8 + int.from_bytes(content[:8].tobytes(), "little")
    if header_end > len(content):
        raise ValueError("the header is longer than the file")
    entries = json.loads(content[8:header_end].tobytes())
    data = content[header_end:]
    arrays = {}
    position = 0
    for name in sorted(_ARRAYS, key=lambda name: entries[name]["data_offsets"]):
        entry = entries[name]
        expected = _ARRAYS[name]
        start, stop = entry["data_offsets"]
        if start != position or entry["dtype"] != expected.name or entry["shape"][1:] != expected.row_shape:
            raise ValueError(f"{name} has the wrong place or type")
        arrays[name] = data[start:stop].view(expected.dtype).reshape(entry["shape"])
        position = stop
    if position != len(data):
        raise ValueError("the arrays do not fill the file")
    return arrays


def _check_ends(arrays: dict[str, NDArray[Any]]) -> None:
    """Raise ValueError unless the ends divide every column among the same proteins."""
    protein_count = len(arrays["headers.ends"])
    if not protein_count or not np.array_equal(arrays["codes.ends"], arrays["sequences.ends"]):
        raise ValueError("the codes do not go with the sequences")
    for name in _COLUMNS:
        ends = arrays[f"{name}.ends"]
        min_length = 0 if name == "families" else 1
        if len(ends) != protein_count or ends[-1] != len(arrays[name]) or np.diff(ends, prepend=0).min() < min_length:
            raise ValueError(f"the ends of {name} are wrong")


class SegmentColumn:
    """One column of some segments. The targets that it is asked for must exist.

    Attributes
    ----------
    parts
        The column's array in each segment.
    lengths
        The number of rows of each protein, by ordinal.
    """

    def __init__(self, segments: Sequence[Segment], name: str) -> None:
        ends = [segment.arrays[f"{name}.ends"] for segment in segments]
        self.parts = [segment.arrays[name] for segment in segments]
        self.lengths: NDArray[np.int64] = np.concatenate([np.diff(segment_ends, prepend=0) for segment_ends in ends])
        self._files = [segment.file for segment in segments]
        self._starts = np.concatenate(ends) - self.lengths
        self._first_ordinals = first_ordinals(segments)
        self._addresses = np.array([part.ctypes.data for part in self.parts], np.int64)

    def spans(self, targets: Targets) -> Spans:
        """Return where the targets' rows lie in memory, for a kernel."""
        starts, lengths = self._extents(targets)
        row_bytes = self.parts[0].strides[0]
        return Spans(self._addresses[targets[:, 0]] + starts * row_bytes, lengths, self)

    def arrays(self, targets: Targets) -> list[NDArray[Any]]:
        """Return a view of each target's rows."""
        starts, lengths = self._extents(targets)
        extents = zip(targets[:, 0].tolist(), starts.tolist(), (starts + lengths).tolist(), strict=True)
        return [self.parts[segment][start:stop] for segment, start, stop in extents]

    def texts(self, targets: Targets) -> list[str]:
        """Return each target's text."""
        texts: list[str] = []
        try:
            for array in self.arrays(targets):
                texts.append(array.tobytes().decode())
        except UnicodeDecodeError:
            segment = targets[len(texts), 0]
            raise self._files[segment].error() from None
        return texts

    def _extents(self, targets: Targets) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Return each target's first row within its segment, and its number of rows."""
        ordinals = self._first_ordinals[targets[:, 0]] + targets[:, 1]
        return self._starts[ordinals], self.lengths[ordinals]


def first_ordinals(segments: Sequence[Segment]) -> NDArray[np.int64]:
    """Return the ordinal of each segment's first protein, and then the number of proteins in all."""
    return np.cumsum([0, *map(len, segments)], dtype=np.int64)
