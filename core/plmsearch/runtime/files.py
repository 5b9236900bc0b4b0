"""Reading users' text files, and writing files that appear whole or not at all."""

import hashlib
import json
import lzma
import os
import re
import resource
import secrets
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from xopen import xopen

from plmsearch.errors import InputError

PARTIAL = ".partial"  # ends the name of a file that is being written


def read_lines(path: Path, name: str | None = None) -> Iterator[str]:
    """The lines of a UTF-8 file, compressed or not. Errors call the file `name`."""
    try:
        with xopen(path, "rt", encoding="utf-8-sig", threads=0) as file:
            yield from (line.replace("\xa0", " ") for line in file)  # as text pasted from a web page has
    except UnicodeError:
        raise InputError(f"{name or path}: not UTF-8 text; save it as plain text in UTF-8") from None
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"{name or path}: {getattr(error, 'strerror', None) or error}") from None


def read_rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Numbered lines, cut at tabs or, in a line that has none, at commas, semicolons and spaces."""
    for number, line in enumerate(read_lines(path), 1):
        if line.strip() and not line.startswith("#"):
            cells = line.split("\t") if "\t" in line else re.split(r" *[,;] *| +", line.strip())
            yield number, [cell.strip().strip("\"'") for cell in cells]


def raise_open_file_limit() -> None:
    """Each mapped file stays open."""
    with suppress(ValueError):  # macOS refuses its own hard limit
        resource.setrlimit(resource.RLIMIT_NOFILE, resource.getrlimit(resource.RLIMIT_NOFILE)[1:] * 2)


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """A path to write to, whose content takes the place of `path` if the block succeeds."""
    if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
        yield path
        return
    final = path.resolve()
    partial = _partial(path, lambda file: file.touch(exist_ok=False))
    try:
        yield partial
        _flush(partial)
        partial.replace(final)
        _flush(final.parent)  # so that after a power cut, no later file is there without this one
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """A folder to fill, which takes the name `path` if the block succeeds. That must be unused, or an empty folder."""
    if path.is_file() or (path.is_dir() and any(path.iterdir())):
        raise InputError(f"{path}: exists; name a new or empty folder")
    partial = _partial(path, Path.mkdir)
    try:
        yield partial
        partial.replace(path.resolve())
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _partial(path: Path, create: Callable[[Path], None]) -> Path:
    """A new, hidden file or folder beside `path`."""
    partial = path.resolve().with_name(f".{secrets.token_hex(4)}{PARTIAL}")
    try:
        create(partial)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None
    return partial


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_json(path: Path, value: object) -> None:
    with atomic_write(path) as partial:
        partial.write_text(json.dumps(value, indent=1))


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
