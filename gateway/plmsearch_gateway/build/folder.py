"""This module looks after a database's folder: who may write to it, and what may be deleted from it.

Only files that have the names that a build gives are ever deleted, so a user's own files are safe there.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from plmsearch.database.manifest import (
    CELLS,
    GRAPH,
    MANIFEST,
    PARTS,
    REVISIONS,
    SEGMENT,
    UNFINISHED,
    FileEntry,
    Manifest,
    kept_paths,
    part_prefix,
)
from plmsearch.database.stored_file import StoredFile
from plmsearch.errors import InputError, StateError
from plmsearch.runtime.files import PARTIAL

LOCK = ".lock"
RECEIPT = "receipt.json"
FOREVER = -1  # as a number of seconds to wait for a lock

_SYSTEM_FILES = {"Thumbs.db", "desktop.ini", "lost+found"}  # like hidden files, these appear in folders unasked
_PART_NAME = re.compile(r"[0-9a-f]{12}-\d{3}")
_PART_FILE_NAME = re.compile(rf"\d{{6}}\{SEGMENT}|graph-\d{{6}}(\{GRAPH}|\{CELLS})")
_PARTIAL_NAME = re.compile(rf"\.[0-9a-f]{{8}}\{PARTIAL}")


def claim(folder: Path) -> Path:
    """Make the folder if need be, and return its real path. It must be new, empty, or a database's."""
    names = {path.name for path in folder.iterdir()} if folder.is_dir() else set()
    names = {name for name in names - _SYSTEM_FILES if not name.startswith(".")}
    is_database = UNFINISHED in names or len(names & {MANIFEST, PARTS, REVISIONS}) > 1
    if folder.is_file() or (names and not is_database):
        raise InputError(f"{folder}: exists and is not a database; the last argument names the folder to make")
    real_folder = folder.resolve()
    real_folder.mkdir(parents=True, exist_ok=True)
    return real_folder


@contextmanager
def locked(folder: Path, wait_seconds: float = 0) -> Iterator[None]:
    """Be the only writer of a folder. The lock ends with its process, however that ends."""
    try:
        with FileLock(folder / LOCK, timeout=wait_seconds):
            _remove(_matching(folder, _PARTIAL_NAME))  # a writer was killed
            yield
    except Timeout:
        raise StateError(f"{folder}: another command is writing to it") from None


def part_folder(folder: Path, inputs_digest: str, number: int) -> Path:
    """Return the folder of one of the parts that a command with these inputs writes."""
    return folder / f"{part_prefix(inputs_digest)}-{number:03}"


def part_folders(folder: Path) -> list[Path]:
    """Return the folders of all the parts that are there, finished or not."""
    return [path for path in _matching(folder / PARTS, _PART_NAME) if path.is_dir()]


def part_files(part: Path) -> list[Path]:
    """Return the segments and graphs that are in a part's folder."""
    return _matching(part, _PART_FILE_NAME)


def file_name(folder: Path, path: Path) -> str:
    """Return the name by which a manifest knows a path."""
    return path.relative_to(folder).as_posix()


def file_entries(folder: Path, files: Iterable[StoredFile]) -> dict[str, FileEntry]:
    """Return what a manifest says of these files."""
    return {file_name(folder, file.path): {"bytes": file.size, "sha256": file.sha256} for file in files}


def remove_old_revisions(folder: Path, manifest: Manifest) -> None:
    """Delete the manifests of the revisions that `manifest` no longer keeps."""
    revisions = {manifest.revision, *manifest.earlier}
    _remove(path for path in kept_paths(folder) if path.stem not in revisions)


def remove_unused(folder: Path, manifest: Manifest) -> None:
    """Delete old revisions, the graphs that only they had, and the parts of abandoned additions."""
    remove_old_revisions(folder, manifest)
    manifests = [manifest, *Manifest.read_kept(folder).values()]
    used_files = {folder / name for kept in manifests for name in kept.files}
    used_parts = {path.parent for path in used_files}
    for part in part_folders(folder):
        _remove(path for path in part_files(part) if path not in used_files)
        if part not in used_parts:
            _remove([part / RECEIPT, part / LOCK, *_matching(part, _PARTIAL_NAME)])
            with suppress(OSError):  # it stays if it holds anyone else's file
                part.rmdir()


def _matching(folder: Path, pattern: re.Pattern[str]) -> list[Path]:
    return [path for path in folder.glob("*") if pattern.fullmatch(path.name)]


def _remove(paths: Iterable[Path]) -> None:
    for path in paths:
        path.unlink(missing_ok=True)
