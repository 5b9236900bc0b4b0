"""This module checks a database's files against what the manifest says of them, and maps them into memory."""

import ctypes
import hashlib
import mmap
import os
import weakref
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plmsearch.errors import StateError
from plmsearch.runtime.files import checksum

CREATEDB_REMEDY = "copy it again, or run the same createdb command again"


class FileStamp(NamedTuple):
    """What tells, without reading a file, whether it was replaced or written to."""

    inode: int
    size: int
    modified_ns: int

    @classmethod
    def of(cls, file: Path | int) -> "FileStamp":
        """Return the stamp of a path or of an open descriptor."""
        status = os.stat(file)
        return cls(status.st_ino, status.st_size, status.st_mtime_ns)


class StoredFile(NamedTuple):
    """A file of a database, with the size and the checksum that it should have."""

    path: Path
    size: int
    sha256: str
    remedy: str = CREATEDB_REMEDY  # what the user can do if the file is damaged

    @classmethod
    def describe(cls, path: Path) -> "StoredFile":
        """Read a file through, and return its present size and checksum."""
        return cls(path, path.stat().st_size, checksum(path))

    def fault(self, *, thorough: bool) -> str | None:
        """Return what is wrong with the file, such as "is missing". Its content is read only if `thorough`."""
        if not self.path.is_file():
            return "is missing"
        if self.path.stat().st_size != self.size:
            return "has the wrong size"
        if thorough and checksum(self.path) != self.sha256:
            return "is damaged"
        return None

    def error(self, fault: str = "is damaged") -> StateError:
        """Return the error that tells the user of a fault in this file."""
        return StateError(f"{self.path} {fault}; {self.remedy}")

    def check(self, *, thorough: bool) -> None:
        """Raise StateError if the file has a `fault`."""
        fault = self.fault(thorough=thorough)
        if fault:
            raise self.error(fault)

    def check_content(self, content: bytes | memoryview) -> None:
        """Raise StateError unless `content`, which came from the file, has the right checksum."""
        if hashlib.sha256(content).hexdigest() != self.sha256:
            raise self.error()

    def read(self) -> bytes:
        """Return the file's content, or raise StateError if that is not what was written."""
        self.check(thorough=False)
        content = self.path.read_bytes()
        self.check_content(content)
        return content

    def map(self) -> tuple[NDArray[np.uint8], FileStamp]:
        """Return a read-only mapping of the file, and the file's stamp. Only the size is checked."""
        self.check(thorough=False)
        with self.path.open("rb") as file:
            stamp = FileStamp.of(file.fileno())
            return np.asarray(_Mapping(file.fileno(), stamp.size, self.path)), stamp


class _Mapping:
    """A file's mapping, which lasts as long as any array that views it.

    Before Python 3.13, `mmap.mmap` keeps a descriptor open for each mapping. A database can have more segments
    than the 1,024 descriptors that a process usually gets, so this calls the C library instead.
    """

    def __init__(self, descriptor: int, size: int, path: Path) -> None:
        library = _c_library()
        address = library.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, descriptor, 0)
        if address == ctypes.c_void_p(-1).value:
            code = ctypes.get_errno()
            raise OSError(code, os.strerror(code), str(path))
        unmap = weakref.finalize(self, library.munmap, address, size)
        unmap.atexit = False  # other threads may still be reading it then
        self.__array_interface__ = {"version": 3, "shape": (size,), "typestr": "|u1", "data": (address, True)}


@cache
def _c_library() -> ctypes.CDLL:
    library = ctypes.CDLL(None, use_errno=True)
    library.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_int64]
    library.mmap.restype = ctypes.c_void_p
    library.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
    return library
