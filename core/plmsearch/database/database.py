"""A finished database, opened for reading."""

import json
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from os.path import abspath
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plmsearch.contracts import Embedding, Snapshot, Targets
from plmsearch.database.manifest import CLANS, MODEL, Manifest
from plmsearch.database.segments import SegmentColumn, map_segment
from plmsearch.errors import InputError, StateError
from plmsearch.model.codes import restore_vectors
from plmsearch.model.model import Model
from plmsearch.proteins.clans import ClanTable
from plmsearch.proteins.records import Record
from plmsearch.runtime.files import raise_open_file_limit


class StoredProteins:
    """The proteins of some segments. A protein's ordinal is its place among them all."""

    def __init__(self, paths: Iterable[Path], clan_table: ClanTable) -> None:
        raise_open_file_limit()
        segments = [map_segment(path) for path in paths]
        self.headers, self.sequences, self.families, self.codes, self.vectors = (
            SegmentColumn(segments, name) for name in ("headers", "sequences", "families", "codes", "vectors")
        )
        self.clan_table = clan_table
        self._firsts = np.cumsum([0, *(len(segment["headers.ends"]) for segment in segments)])
        self._sizes = np.diff(self._firsts)

    def __len__(self) -> int:
        return int(self._firsts[-1])

    @cached_property
    def residue_count(self) -> int:
        return int(self.sequences.lengths.sum())

    def targets(self, ordinals: NDArray[np.intp]) -> Targets:
        segments = np.searchsorted(self._firsts, ordinals, side="right") - 1
        return np.stack([segments, ordinals - self._firsts[segments]], axis=1).astype(np.int32)

    def ordinals(self, targets: Targets) -> NDArray[np.intp]:
        """Raises InputError unless every target exists."""
        segments, rows = targets.T
        sizes = self._sizes
        if targets.min(initial=0) < 0 or segments.max(initial=0) >= len(sizes) or (rows >= sizes[segments]).any():
            raise InputError("a target is not in the database")
        ordinals: NDArray[np.intp] = self._firsts[segments] + rows
        return ordinals

    def clans(self, targets: Targets) -> list[tuple[str, ...]]:
        return list(map(cache(lambda text: self.clan_table.clans(text.split())), self.families.texts(targets)))

    @cached_property
    def clan_members(self) -> dict[str, NDArray[np.intp]]:
        """The ordinals of each clan's proteins, in order."""
        annotated = np.flatnonzero(self.families.lengths)
        members: dict[str, list[int]] = {}
        for ordinal, clans in zip(annotated.tolist(), self.clans(self.targets(annotated)), strict=True):
            for clan in clans:
                members.setdefault(clan, []).append(ordinal)
        return {clan: np.array(ordinals) for clan, ordinals in members.items()}

    def __iter__(self) -> Iterator[Record]:
        return (record for record, _ in self.embedded())

    def embedded(self) -> Iterator[tuple[Record, Embedding]]:
        """Every protein with its stored embedding."""
        for segment in range(len(self._firsts) - 1):
            targets = self.targets(np.arange(*self._firsts[segment : segment + 2]))
            texts = (column.texts(targets) for column in (self.headers, self.sequences, self.families))
            arrays = (column.arrays(targets) for column in (self.codes, self.vectors))
            for header, sequence, families, codes, vectors in zip(*texts, *arrays, strict=True):
                yield Record(header, sequence, tuple(families.split())), Embedding(codes, restore_vectors(vectors))


class Database(StoredProteins):
    """One revision of a folder, whose files are all there at their full size. The default is the latest."""

    def __init__(self, folder: str | Path, revision: str = "") -> None:
        self.folder = folder = Path(folder)
        self.name, self.manifest = Path(abspath(folder)).name, Manifest.read(folder, revision)
        self.revision, self.shards = self.manifest.revision, len(self.manifest.graphs)
        for fault in self.manifest.faults(folder, self.manifest.files, thorough=False):
            raise StateError(f"{folder}: {fault}; copy or build it again")
        self.model, self._segment_shards = Model.read(folder / MODEL), np.array(self.manifest.segment_shards)
        try:
            clan_table = ClanTable(json.loads((folder / CLANS).read_bytes()))
            super().__init__([folder / name for name in self.manifest.segments], clan_table)
        except (ValueError, KeyError, TypeError) as error:
            raise StateError(f"{folder}: the database is damaged ({error!r}); copy or build it again") from None

    @property
    def snapshot(self) -> Snapshot:
        return Snapshot(self.name, self.revision)

    def shards_of(self, targets: Targets) -> NDArray[np.intp]:
        shards: NDArray[np.intp] = self._segment_shards[targets[:, 0]]
        return shards

    def shard(self, number: int) -> "ShardFiles":
        segments = np.flatnonzero(self._segment_shards == number).tolist()
        paths = (self.folder / self.manifest.segments[segment] for segment in segments)
        graphs = ((partition, self.folder / name) for partition, name in self.manifest.graphs[number].items())
        return ShardFiles(tuple(segments), tuple(paths), tuple(graphs))


class ShardFiles(NamedTuple):
    """They are equal in two revisions if the shard did not change."""

    segments: tuple[int, ...]  # their numbers in the database
    paths: tuple[Path, ...]
    graphs: tuple[tuple[str, Path], ...]  # by partition
