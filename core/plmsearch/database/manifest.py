"""This module reads and writes the manifest, which says what a database is.

`docs/databases.md` describes the folder. Files go by their *names*, which are their paths within it.
"""

import hashlib
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypedDict

from plmsearch.database.stored_file import CREATEDB_REMEDY, StoredFile
from plmsearch.errors import NotFoundError, StateError
from plmsearch.runtime.files import write_json

FORMAT = 1
OLDEST_FORMAT = 1
KEPT_REVISIONS = 4  # this many before the current one can still be searched
REVISION_PATTERN = "[0-9a-f]{16}"

# The files and folders of a database.
MANIFEST = "manifest.json"
UNFINISHED = "unfinished.json"
CLANS = "clans.json"
MODEL = "model"
PARTS = "parts"
REVISIONS = "revisions"

# The suffixes of a segment, and of the two files of a partition that has a graph.
SEGMENT = ".safetensors"
GRAPH = ".hnsw"
CELLS = ".npy"


class DamagedManifestError(StateError):
    """A manifest is not as it was written."""


class FileEntry(TypedDict):
    """What a manifest says of a file."""

    bytes: int
    sha256: str


@dataclass(frozen=True)
class Manifest:
    """One revision of a database.

    Attributes
    ----------
    inputs
        The hash of the inputs of `createdb`, and then that of each addition's.
    segments
        The segments' names, in the order of the input.
    segment_shards
        The shard of each segment.
    graphs
        For each shard, the name of each large partition's files without their suffixes.
    files
        The size and checksum of every file.
    earlier
        The revisions that are kept, the latest first.
    """

    inputs: list[str] = field(default_factory=list)
    segments: list[str] = field(default_factory=list)
    segment_shards: list[int] = field(default_factory=list)
    graphs: list[dict[str, str]] = field(default_factory=list)
    files: dict[str, FileEntry] = field(default_factory=dict)
    earlier: list[str] = field(default_factory=list)

    @cached_property
    def stored_fields(self) -> dict[str, Any]:
        """The fields in JSON: as they were read, so that a field which is added later changes no stored revision."""
        return asdict(self)

    @cached_property
    def revision(self) -> str:
        """The name of this state of the database, which is a hash of the stored fields."""
        return digest(self.stored_fields)[:16]

    @classmethod
    def read(cls, folder: Path, revision: str = "") -> "Manifest":
        """Return the current manifest of a database, or that of a revision which is still kept."""
        if not (folder / MANIFEST).is_file():
            raise _no_manifest_error(folder)
        if not revision:
            return cls._parse(folder, folder / MANIFEST)
        if not (re.fullmatch(REVISION_PATTERN, revision) and kept_path(folder, revision).is_file()):
            raise StateError(
                f"{folder.name} has no revision {revision[:40]!r}, and is at {cls.read(folder).revision}; "
                "ask for that one, and give every service the same copy of the database"
            )
        return cls._parse(folder, kept_path(folder, revision))

    @classmethod
    def read_kept(cls, folder: Path) -> dict[str, "Manifest"]:
        """Return the manifests in the folder of revisions, by revision. Damaged ones are left out."""
        manifests = {}
        for path in kept_paths(folder):
            with suppress(StateError):
                manifests[path.stem] = cls._parse(folder, path)
        return manifests

    @classmethod
    def _parse(cls, folder: Path, path: Path) -> "Manifest":
        with suppress(ValueError, KeyError, TypeError, AttributeError):
            stored = json.loads(path.read_bytes())
            stored_format = stored.pop("format")
            stated_revision = stored.pop("revision", "")
            if stored_format > FORMAT:
                raise _later_format_error(folder, path, stated_revision, stored_format)
            known = {known.name for known in fields(cls)}
            manifest = cls(**{name: value for name, value in stored.items() if name in known})
            object.__setattr__(manifest, "stored_fields", stored)
            if stored_format >= OLDEST_FORMAT and manifest.revision == stated_revision:
                return manifest
        raise DamagedManifestError(f"{path} is damaged; {CREATEDB_REMEDY}")

    def write(self, folder: Path) -> None:
        """Keep a copy among the revisions, and then make this the current manifest by one rename."""
        (folder / REVISIONS).mkdir(exist_ok=True)
        for path in (kept_path(folder, self.revision), folder / MANIFEST):
            write_json(path, {"format": FORMAT, "revision": self.revision, **self.stored_fields})

    def file(self, folder: Path, name: str) -> StoredFile:
        """Return the file of this name, in the database at `folder`."""
        entry = self.files[name]
        addition = self._addition_numbers.get(name.partition("-")[0]) if name.endswith(SEGMENT) else None
        if addition:
            remedy = f"copy it again, or run the db add command of addition {addition} again"
            return StoredFile(folder / name, entry["bytes"], entry["sha256"], remedy)
        return StoredFile(folder / name, entry["bytes"], entry["sha256"])

    def segments_of_shard(self, shard: int) -> list[str]:
        """Return the names of a shard's segments, in order."""
        return [name for name, number in zip(self.segments, self.segment_shards, strict=True) if number == shard]

    def graph_files_of_shard(self, shard: int) -> list[str]:
        """Return the names of the files of a shard's graphs."""
        return [stem + suffix for stem in self.graphs[shard].values() for suffix in (GRAPH, CELLS)]

    def with_files(self, old_names: Iterable[str], entries: dict[str, FileEntry]) -> "Manifest":
        """Return a manifest that lists the files of `entries` in place of those of `old_names`."""
        dropped = set(old_names)
        files = {name: entry for name, entry in self.files.items() if name not in dropped}
        return replace(self, files=files | entries)

    def with_graphs(self, shard: int, graphs: dict[str, str], entries: dict[str, FileEntry]) -> "Manifest":
        """Return a manifest in which a shard has these graphs, and which also lists the files of `entries`."""
        all_graphs = list(self.graphs)
        all_graphs[shard] = graphs
        manifest = replace(self, graphs=all_graphs)
        dropped = set(self.graph_files_of_shard(shard)) - set(manifest.graph_files_of_shard(shard))
        return manifest.with_files(dropped, entries)

    @cached_property
    def _addition_numbers(self) -> dict[str, int]:
        """The number of each addition, counted from 1, by its `part_prefix`."""
        return {part_prefix(inputs): number for number, inputs in enumerate(self.inputs[1:], 1)}


def part_prefix(inputs_digest: str) -> str:
    """Return how the names start of all that a command with these inputs writes."""
    return f"{PARTS}/{inputs_digest[:12]}"


def kept_path(folder: Path, revision: str) -> Path:
    """Return the path of the copy of a revision's manifest."""
    return folder / REVISIONS / f"{revision}.json"


def kept_paths(folder: Path) -> list[Path]:
    """Return the paths of all the copies of manifests."""
    return [path for path in (folder / REVISIONS).glob("*.json") if re.fullmatch(REVISION_PATTERN, path.stem)]


def digest(value: object) -> str:
    """Return the SHA-256 of a value in JSON, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _no_manifest_error(folder: Path) -> NotFoundError | StateError:
    if (folder / UNFINISHED).exists():
        return StateError(f"{folder}: the database is unfinished; run the same createdb command to finish it")
    if kept_paths(folder):
        return DamagedManifestError(f"{folder / MANIFEST} is missing; {CREATEDB_REMEDY}")
    if folder.exists():
        return NotFoundError(f"{folder}: not a database; make one with createdb")
    return NotFoundError(f"{folder}: no such file or folder")


def _later_format_error(folder: Path, path: Path, revision: str, stated_format: int) -> StateError:
    """Return the error for a later format. No hash covers that number, but a revision's two manifests should agree."""
    message = f"{path}: database format {stated_format} needs a newer plmsearch"
    for copy in (folder / MANIFEST, kept_path(folder, revision)):
        with suppress(OSError, ValueError, KeyError, TypeError):
            stored = json.loads(copy.read_bytes())
            if stored["revision"] == revision and stored["format"] != stated_format:
                return DamagedManifestError(f"{message}, or the file is damaged; if so, {CREATEDB_REMEDY}")
    return StateError(message)
