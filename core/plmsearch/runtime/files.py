"""This module writes files and folders that appear whole or not at all."""

import errno
import hashlib
import io
import json
import os
import re
import secrets
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, cast

from xopen import xopen

from plmsearch.errors import InputError

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

PARTIAL = ".partial"  # ends the name of a file that is being written
MAX_LINKS = 40  # as many as Linux follows

_COMPRESSIONS = {".gz": "gz", ".bz2": "bz2", ".xz": "xz", ".zst": "zst"}
_DESCRIPTOR = re.compile(r"(/dev|/proc/\d+(/task/\d+)?)/fd/\d+")
_DISK_FULL = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


@contextmanager
def open_output(path: Path) -> Iterator[BinaryIO]:
    """Open the file that a user named for a command's results.

    A regular file gets its content only if the block succeeds, and keeps its permissions. A pipe, a
    device or an open descriptor such as `/dev/stdout` is appended to as the block writes. The bytes
    are compressed if the name ends in `.gz`, `.bz2`, `.xz` or `.zst`. The file cannot seek.
    """
    with ExitStack() as stack:
        with write_errors(path):
            file = _open_stream(path) if is_stream(path) else stack.enter_context(_replacement(path)).open("wb")
        with _Output(file, path) as output:
            yield cast(BinaryIO, output)


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a path to write to, whose content takes the place of `path` if the block succeeds.

    An existing file keeps its permissions. A pipe, a device or an open descriptor cannot be
    replaced, so the content is appended to it.
    """
    if not is_stream(path):
        with _replacement(path) as partial, _disk_full_errors(path):
            yield partial
        return
    with tempfile.NamedTemporaryFile() as temporary:
        with _disk_full_errors(Path(temporary.name)):
            yield Path(temporary.name)
        with write_errors(path), open(temporary.name, "rb") as content, _open_stream(path) as stream:
            shutil.copyfileobj(content, stream)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield a folder to fill, which takes the name `path` if the block succeeds.

    That name must be unused, or be an empty folder's, whose permissions are then kept.
    """
    if path.is_file() or (path.is_dir() and any(path.iterdir())):
        raise InputError(f"{path}: exists; name a new or empty folder")
    final = path.resolve()
    partial = _partial_path(final)
    with write_errors(path):
        partial.mkdir(0o700 if final.exists() else 0o777)
    try:
        with _disk_full_errors(path):
            yield partial
        with write_errors(path):
            _copy_permissions(final, partial)
            partial.replace(final)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def write_json(path: Path, value: object) -> None:
    """Write `value` to a JSON file that appears whole or not at all."""
    with atomic_write(path) as partial:
        partial.write_text(json.dumps(value, indent=1))


def checksum(path: Path) -> str:
    """Return the SHA-256 of a file's content, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_stream(path: Path) -> bool:
    """Return whether the path is a pipe, a device or an open descriptor, which cannot be replaced or read twice."""
    is_special = os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)
    return is_special or _descriptor_path(path) is not None


@contextmanager
def write_errors(name: Path | str) -> Iterator[None]:
    """Turn an OSError of the block into an InputError that says what could not be written."""
    try:
        yield
    except BrokenPipeError:  # the reader has left, as `head` does, and the command ends quietly
        raise
    except OSError as error:
        raise _cannot_write(name, error) from None


@contextmanager
def _disk_full_errors(path: Path) -> Iterator[None]:
    """Name `path` if the disk fills up. The block is a caller's, so its other errors may concern other files."""
    try:
        yield
    except OSError as error:
        if error.errno not in _DISK_FULL:
            raise
        raise _cannot_write(path, error) from None


def _cannot_write(name: Path | str, error: OSError) -> InputError:
    return InputError(f"{name}: cannot be written: {error.strerror or error}")


class _Output(io.BufferedIOBase):
    """A writer that compresses as the suffix of `path` asks, and names `path` in its errors."""

    def __init__(self, file: BinaryIO, path: Path) -> None:
        self._file = file
        self._path = path
        self._compressor = xopen(file, "wb", format=_COMPRESSIONS.get(path.suffix), threads=0)

    def writable(self) -> bool:
        return True

    def write(self, data: "ReadableBuffer") -> int:
        with write_errors(self._path):
            return self._compressor.write(data)

    def flush(self) -> None:
        with write_errors(self._path):
            self._compressor.flush()

    def close(self) -> None:
        with write_errors(self._path), self._file, self._compressor:
            super().close()


@contextmanager
def _replacement(path: Path) -> Iterator[Path]:
    """Yield a new, empty file, and move it to `path` if the block succeeds."""
    final = Path(os.path.realpath(path))  # a symbolic link stays one
    partial = _partial_path(final)
    with write_errors(path):
        # What replaces a file is private until it has that file's permissions.
        partial.touch(0o600 if final.exists() else 0o666, exist_ok=False)
    try:
        yield partial
        with write_errors(path):
            _flush(partial)
            _copy_permissions(final, partial)
            partial.replace(final)
            _flush(final.parent)  # so that after a power cut, no later file is there without this one
    finally:
        partial.unlink(missing_ok=True)


def _partial_path(final: Path) -> Path:
    """Return an unused, hidden name beside `final`."""
    return final.parent / f".{secrets.token_hex(4)}{PARTIAL}"


def _copy_permissions(original: Path, replacement: Path) -> None:
    """Give `replacement` the mode of `original`, if that exists, and its owner and group where that is allowed."""
    if not original.exists():
        return
    status = original.stat()
    with suppress(OSError):
        os.chown(replacement, -1, status.st_gid)
        os.chown(replacement, status.st_uid, -1)
    mode = stat.S_IMODE(status.st_mode)
    if replacement.stat().st_gid != status.st_gid:
        others = mode & stat.S_IRWXO
        mode = (mode & ~stat.S_IRWXG) | (others << 3)  # another group gets only what everyone has
    with suppress(PermissionError):  # FAT and some network file systems have no modes
        replacement.chmod(mode)


def _flush(path: Path) -> None:
    """Wait until a file's content, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _descriptor_path(path: Path) -> Path | None:
    """Return the entry of a process's `fd` folder that `path` is or links to, or None if it is no descriptor."""
    for _ in range(MAX_LINKS):
        path = Path(os.path.realpath(path.parent), path.name)
        if _DESCRIPTOR.fullmatch(str(path)):
            return path
        if not os.path.islink(path):
            break
        path = path.parent / path.readlink()
    return None


def _open_stream(path: Path) -> BinaryIO:
    """Open a pipe, a device or a descriptor for appending."""
    descriptor = _descriptor_path(path)
    if descriptor and descriptor.parent == Path("/dev/fd").resolve():
        # Opened anew, it would have a position of its own, and the shell's next command would write over the results.
        return open(int(descriptor.name), "ab", closefd=False)
    return path.open("ab")
