"""The file that says what a database is. `docs/databases.md` describes the folder."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from plmsearch.errors import NotFoundError, StateError
from plmsearch.runtime.files import checksum, write_json

FORMAT = 1
MANIFEST, UNFINISHED, CLANS = "manifest.json", "unfinished.json", "clans.json"
MODEL, PARTS, REVISIONS = "model", "parts", "revisions"
GRAPH, CELLS = ".hnsw", ".npy"  # the two files of a partition that has a graph
KEPT_REVISIONS = 4  # before the current one; they can still be searched


@dataclass(frozen=True)
class Manifest:
    """Files go by their paths within the folder."""

    inputs: list[str] = field(default_factory=list)  # a hash for createdb's, and one for each addition's
    segments: list[str] = field(default_factory=list)  # in the order of the input
    segment_shards: list[int] = field(default_factory=list)
    graphs: list[dict[str, str]] = field(default_factory=list)  # for each shard, by partition, without the suffix
    files: dict[str, dict[str, Any]] = field(default_factory=dict)  # each one's bytes and sha256
    earlier: list[str] = field(default_factory=list)  # revisions, the latest first

    @property
    def revision(self) -> str:
        return digest(asdict(self))[:16]

    @classmethod
    def read(cls, folder: Path, revision: str = "") -> "Manifest":
        """The current one, or that of a revision that is still kept."""
        if not (folder / MANIFEST).is_file():
            if (folder / UNFINISHED).exists():
                raise StateError(f"{folder}: the database is unfinished; run the same createdb command to finish it")
            cause = "not a database; make one with createdb" if folder.exists() else "no such file or folder"
            raise NotFoundError(f"{folder}: {cause}")
        if revision and not (re.fullmatch("[0-9a-f]{16}", revision) and kept_path(folder, revision).is_file()):
            raise StateError(
                f"{folder.name} has no revision {revision[:40]!r}, and is at {cls.read(folder).revision}; "
                "ask for that one, and give every service the same copy of the database"
            )
        path = kept_path(folder, revision) if revision else folder / MANIFEST
        try:
            fields = json.loads(path.read_bytes())
            if (found := fields.pop("format")) != FORMAT:
                raise StateError(f"{folder}: database format {found} needs a newer plmsearch")
            stated, manifest = fields.pop("revision"), cls(**fields)
            if stated == manifest.revision:
                return manifest
        except (ValueError, KeyError, TypeError, AttributeError):
            pass
        raise StateError(f"{folder}: {path.relative_to(folder)} is damaged; copy or build it again")

    def write(self, folder: Path) -> None:
        """Make it the current one, by one rename."""
        (folder / REVISIONS).mkdir(exist_ok=True)
        for path in (kept_path(folder, self.revision), folder / MANIFEST):
            write_json(path, {"format": FORMAT, "revision": self.revision, **asdict(self)})

    def faults(self, folder: Path, names: Iterable[str], *, thorough: bool) -> Iterator[str]:
        """What is wrong with these files. Only if `thorough` are they read."""
        for name in names:
            if not (path := folder / name).is_file():
                yield f"{name} is missing"
            elif path.stat().st_size != self.files[name]["bytes"]:
                yield f"{name} has the wrong size"
            elif thorough and checksum(path) != self.files[name]["sha256"]:
                yield f"{name} is damaged"


def kept_path(folder: Path, revision: str) -> Path:
    return folder / REVISIONS / f"{revision}.json"


def describe_files(folder: Path, paths: Iterable[Path]) -> dict[str, dict[str, Any]]:
    return {
        path.relative_to(folder).as_posix(): {"bytes": path.stat().st_size, "sha256": checksum(path)} for path in paths
    }


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
