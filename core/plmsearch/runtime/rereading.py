"""This module lets a text file be read many times, with the certainty that it is the same text each time."""

import hashlib
import os
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path

from plmsearch.errors import InputError
from plmsearch.runtime.files import is_stream, write_errors
from plmsearch.runtime.text import STANDARD_INPUT, read_blocks


class RereadableText:
    """A text file, a pipe or `-` for standard input, whose blocks can be iterated any number of times.

    The first iteration must run to its end. It notes a hash of each block, and copies a pipe to a
    temporary file. Later ones check each block before they yield it, so even a reader that stops
    early never sees text that has changed: it gets an InputError instead.
    """

    def __init__(self, path: str | Path) -> None:
        self.name = "standard input" if str(path) == STANDARD_INPUT else str(path)
        self._is_stream = str(path) == STANDARD_INPUT or is_stream(Path(path))
        self._path = Path(path) if self._is_stream else Path(path).absolute()
        self._hashes: list[bytes] | None = None

    def __iter__(self) -> Iterator[str]:
        return self._read_first() if self._hashes is None else self._read_again(self._hashes)

    def _read_first(self) -> Iterator[str]:
        hashes = []
        for block in self._copy_stream() if self._is_stream else self._read_file():
            hashes.append(_hash(block))
            yield block
        self._hashes = hashes

    def _read_file(self) -> Iterator[str]:
        """Yield the file's blocks. There are no hashes yet, so only its size and time can show a change."""
        version = _file_version(self._path)
        yield from read_blocks(self._path, self.name)
        if _file_version(self._path) != version:
            raise self._changed()

    def _copy_stream(self) -> Iterator[str]:
        """Yield the stream's blocks, and keep them in a temporary file that lasts as long as this object."""
        copy_name = f"the copy of {self.name} in {tempfile.gettempdir()} (TMPDIR)"
        with write_errors(copy_name):
            descriptor, copy_path = tempfile.mkstemp(prefix="plmsearch-")
            weakref.finalize(self, Path(copy_path).unlink, missing_ok=True)
            # The byte-order mark keeps text that starts like a compressed file from being taken for one.
            with open(descriptor, "w", encoding="utf-8-sig") as copy:
                for block in read_blocks(self._path, self.name):
                    copy.write(block)
                    yield block
        self._path = Path(copy_path)

    def _read_again(self, hashes: list[bytes]) -> Iterator[str]:
        try:
            for block, expected in zip_longest(read_blocks(self._path, self.name), hashes):
                if block is None or _hash(block) != expected:
                    break
                yield block
            else:
                return
        except InputError as error:  # it could be read before, so it has been cut or removed
            raise self._changed() from error
        raise self._changed()

    def _changed(self) -> InputError:
        return InputError(f"{self.name}: the file changed while it was in use; run the command again")


def _hash(block: str) -> bytes:
    return hashlib.sha256(block.encode()).digest()


def _file_version(path: Path) -> tuple[int, int] | None:
    """Return a file's size and the time when it was last written, or None if it cannot be found."""
    with suppress(OSError):
        status = os.stat(path)
        return status.st_size, status.st_mtime_ns
    return None
