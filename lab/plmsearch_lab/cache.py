"""This module keeps slow results on disk, so that an interrupted run resumes and a later one reuses them.

An entry's key is a digest of the function that makes it and of all its arguments. There is no version
number to raise and no list of files to keep: `reachable_code` finds the code and constants that the
function draws on.
"""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from types import FunctionType, MethodType
from typing import Any, TypeVarTuple

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from plmsearch.runtime.files import atomic_write
from plmsearch_lab.reachable_code import reachable_code

Arrays = dict[str, NDArray[Any]]
Inputs = TypeVarTuple("Inputs")

KEY_LENGTH = 20  # hexadecimal digits, which are 80 bits


@dataclass(frozen=True)
class Entry:
    """The named arrays of one result. Its file is open only during a read, so a run can hold thousands of entries."""

    path: Path

    def read_all(self) -> Arrays:
        """Return all the arrays by name."""
        return load_file(self.path)

    def read(self, name: str, rows: slice = slice(None)) -> NDArray[Any]:
        """Return one array, or only some of its rows."""
        with safe_open(self.path, "np") as file:
            array: NDArray[Any] = file.get_slice(name)[rows]
        return array


@dataclass(frozen=True)
class Cache:
    """A folder of slow results. Any of its files may be deleted between runs.

    Examples
    --------
    >>> def count_residues(sequences):
    ...     return {"lengths": np.array([len(sequence) for sequence in sequences])}
    >>> Cache(Path("cache")).entry(count_residues, ["MKV", "MKVLA"]).read("lengths")
    array([3, 5])
    """

    folder: Path

    def entry(self, make: Callable[[*Inputs], Arrays], *inputs: *Inputs) -> Entry:
        """Return the result of `make(*inputs)`, which is called only if the result is not here yet.

        `make` is a module's function, or a method of an object that `digest` accepts.
        """
        path = self.folder / f"{make.__name__.strip('_')}-{digest((make, inputs))}.safetensors"
        if not path.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            with atomic_write(path) as partial:
                arrays = make(*inputs)
                save_file({name: np.ascontiguousarray(array) for name, array in arrays.items()}, partial)
        return Entry(path)


def digest(value: object) -> str:
    """Return a hash of a value's content, which is the same in every process.

    Numbers, text, arrays, sequences, mappings and dataclasses count in full, and a function counts as the code
    that it can reach. An object that has a `fingerprint` counts as that alone. A dataclass field that cannot
    change a result, such as a thread pool, is left out by declaring it with `compare=False`.
    """
    hasher = hashlib.sha256()
    for part in _serialise(value):
        hasher.update(part)
    return hasher.hexdigest()[:KEY_LENGTH]


def _serialise(value: object) -> Iterator[bytes]:
    """Yield bytes that no different value would give."""
    if value is None or isinstance(value, str | int | float | slice):
        yield f"{value!r},".encode()
    elif isinstance(value, np.ndarray | np.generic):
        yield f"{value.dtype}{value.shape}".encode()
        yield value.tobytes()
    else:
        yield b"("
        for component in _components(value):
            yield from _serialise(component)
        yield b")"


def _components(value: object) -> Sequence[object]:
    """Return the simpler values that identify a compound one."""
    if hasattr(value, "fingerprint"):
        return [value.fingerprint]
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, Mapping):
        return list(value.items())
    if is_dataclass(value):
        return [getattr(value, field.name) for field in fields(value) if field.compare]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    # A closure is refused, because the variables that it captured would be missing from the key.
    if isinstance(value, FunctionType) and not value.__closure__:
        return [value.__qualname__, reachable_code(value)]
    raise TypeError(f"{value!r} cannot be part of a cache key")
