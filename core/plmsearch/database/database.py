"""This module opens a finished database for reading."""

import json
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from os.path import abspath
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plmsearch.contracts import Embedding, Snapshot, Targets
from plmsearch.database.manifest import CELLS, CLANS, GRAPH, MANIFEST, MODEL, Manifest
from plmsearch.database.segments import Segment, SegmentColumn, first_ordinals
from plmsearch.database.stored_file import FileStamp, StoredFile
from plmsearch.errors import InputError, StateError
from plmsearch.model.codes import restore_vectors, windows
from plmsearch.model.model import MODEL_FILES, Model
from plmsearch.proteins.clans import ClanTable
from plmsearch.proteins.records import Record

MAX_VERIFIED_BYTES = 2**27  # segments of up to this size in all, a bacterial proteome's, are read whole on opening


class StoredProteins:
    """The proteins of some segments.

    A protein's *ordinal* is its number among them all. As a *target*, it is a segment and a row in that.

    Attributes
    ----------
    segments
        The segments, in order.
    headers, sequences, families, codes, vectors
        Their columns.
    clan_table
        The clan of each family.
    """

    def __init__(self, segments: Sequence[Segment], clan_table: ClanTable) -> None:
        self.segments = segments
        self.headers = SegmentColumn(segments, "headers")
        self.sequences = SegmentColumn(segments, "sequences")
        self.families = SegmentColumn(segments, "families")
        self.codes = SegmentColumn(segments, "codes")
        self.vectors = SegmentColumn(segments, "vectors")
        self.clan_table = clan_table
        self._first_ordinals = first_ordinals(segments)
        self._segment_sizes = np.diff(self._first_ordinals)

    def __len__(self) -> int:
        return int(self._first_ordinals[-1])

    def __iter__(self) -> Iterator[Record]:
        for number in range(len(self.segments)):
            yield from self.records(self.targets_of_segment(number))

    @cached_property
    def residue_count(self) -> int:
        """The number of residues of all the proteins."""
        return int(self.sequences.lengths.sum())

    def targets(self, ordinals: NDArray[np.intp]) -> Targets:
        """Return the segment and the row of each of these proteins."""
        segments = np.searchsorted(self._first_ordinals, ordinals, side="right") - 1
        rows = ordinals - self._first_ordinals[segments]
        return np.stack([segments, rows], axis=1).astype(np.int32)

    def targets_of_segment(self, number: int) -> Targets:
        """Return all the proteins of a segment, as targets."""
        return self.targets(np.arange(self._first_ordinals[number], self._first_ordinals[number + 1]))

    def ordinals(self, targets: Targets) -> NDArray[np.intp]:
        """Return the ordinal of each target, or raise InputError if one does not exist."""
        segments, rows = targets.T
        if (
            targets.min(initial=0) < 0
            or segments.max(initial=0) >= len(self.segments)
            or (rows >= self._segment_sizes[segments]).any()
        ):
            raise InputError("a target is not in the database")
        ordinals: NDArray[np.intp] = self._first_ordinals[segments] + rows
        return ordinals

    def records(self, targets: Targets) -> Iterator[Record]:
        """Yield the record of each target."""
        columns = self.headers.texts(targets), self.sequences.texts(targets), self.families.texts(targets)
        for segment, header, sequence, families in zip(targets[:, 0].tolist(), *columns, strict=True):
            try:
                record = Record(header, sequence, tuple(families.split()))
            except InputError:
                raise self.segments[segment].file.error() from None
            if record.sequence != sequence:  # damage turned a residue into something that a record cleans away
                raise self.segments[segment].file.error()
            yield record

    def clans(self, targets: Targets) -> list[tuple[str, ...]]:
        """Return the clans of each target."""

        @cache  # many targets have the same families
        def clans_of(families: str) -> tuple[str, ...]:
            return self.clan_table.clans(families.split())

        return [clans_of(families) for families in self.families.texts(targets)]

    @cached_property
    def clan_members(self) -> dict[str, NDArray[np.intp]]:
        """The ordinals of each clan's proteins, in order."""
        annotated = np.flatnonzero(self.families.lengths)
        members: dict[str, list[int]] = {}
        for ordinal, clans in zip(annotated.tolist(), self.clans(self.targets(annotated)), strict=True):
            for clan in clans:
                members.setdefault(clan, []).append(ordinal)
        return {clan: np.array(ordinals) for clan, ordinals in members.items()}

    def embedded(self) -> Iterator[tuple[Record, Embedding]]:
        """Yield every protein with its stored embedding."""
        for number, segment in enumerate(self.segments):
            segment.check_vectors()
            targets = self.targets_of_segment(number)
            columns = self.records(targets), self.codes.arrays(targets), self.vectors.arrays(targets)
            for record, codes, vectors in zip(*columns, strict=True):
                yield record, Embedding(codes, restore_vectors(vectors))

    def checked_vectors(self) -> Iterator[NDArray[np.int16]]:
        """Yield the stored vectors of each segment, once it has passed `Segment.check_vectors`."""
        for segment, vectors in zip(self.segments, self.vectors.parts, strict=True):
            segment.check_vectors()
            yield vectors


class GraphFiles(NamedTuple):
    """The files of a partition that has a graph."""

    graph: StoredFile
    cells: StoredFile


class ShardFiles(NamedTuple):
    """The segments and graphs of one shard, in one revision."""

    segment_numbers: list[int]  # in the whole database
    segments: list[Segment]
    graphs: dict[str, GraphFiles]  # by partition
    content_key: tuple[object, ...]  # equal for two shards only if they hold the same, wherever their files lie


class Database(StoredProteins):
    """One revision of a database, opened for reading.

    Iterating gives its proteins as records. `docs/databases.md` says which damage is noticed, and when.

    Parameters
    ----------
    folder
        The folder that `createdb` wrote, or a symbolic link to it. Switching the link does not affect this object.
    revision
        A revision that is still kept. The default is the latest.

    Attributes
    ----------
    name
        The last part of `folder`, by which requests name the database.
    shards
        The number of shards.
    model
        The model that embedded the proteins.
    manifest_stamp
        The stamp that the latest manifest had, or None if a revision was asked for.

    Examples
    --------
    >>> database = Database("swissprot")
    >>> lengths = {record.id: len(record.sequence) for record in database}
    """

    def __init__(self, folder: str | Path, revision: str = "") -> None:
        self.folder = Path(folder)
        self.name = Path(abspath(folder)).name
        self._real_folder = self.folder.resolve()
        folder_inode = _inode(self._real_folder)
        # The stamp comes first, so that a change during the opening is noticed later.
        self.manifest_stamp = None if revision else manifest_stamp(self._real_folder)
        self.manifest = Manifest.read(self._real_folder, revision)
        self.revision = self.manifest.revision
        self.shards = len(self.manifest.graphs)
        self._segment_shards = np.array(self.manifest.segment_shards)
        self.model = read_model(self._real_folder, self.manifest)
        segments = [Segment(self._file(name)) for name in self.manifest.segments]
        super().__init__(segments, read_clan_table(self._real_folder, self.manifest))
        self._check_graph_sizes()
        self._verify_doubtful_segments()
        if _inode(self._real_folder) != folder_inode:
            raise StateError(f"{folder}: was replaced while it was being opened; try again")

    @property
    def snapshot(self) -> Snapshot:
        """The name and revision by which a service is asked about this database."""
        return Snapshot(self.name, self.revision)

    def shards_of(self, targets: Targets) -> NDArray[np.intp]:
        """Return the shard of each target."""
        shards: NDArray[np.intp] = self._segment_shards[targets[:, 0]]
        return shards

    def shard(self, number: int) -> ShardFiles:
        """Return the segments and graphs of a shard."""
        segment_numbers = np.flatnonzero(self._segment_shards == number).tolist()
        segments = [self.segments[segment] for segment in segment_numbers]
        graphs = {
            partition: GraphFiles(self._file(stem + GRAPH), self._file(stem + CELLS))
            for partition, stem in self.manifest.graphs[number].items()
        }
        names = [CLANS, *self.manifest.segments_of_shard(number), *self.manifest.graph_files_of_shard(number)]
        checksums = tuple(self.manifest.files[name]["sha256"] for name in names)
        return ShardFiles(segment_numbers, segments, graphs, (tuple(segment_numbers), tuple(graphs), checksums))

    def is_overwritten(self) -> bool:
        """Return whether a segment was written to where it lies, so that this object must not be used any more."""
        return any(segment.is_overwritten() for segment in self.segments)

    def _file(self, name: str) -> StoredFile:
        return self.manifest.file(self._real_folder, name)

    def _check_graph_sizes(self) -> None:
        """Check that the graphs are there. Their content is checked by the index, which reads them."""
        for shard in range(self.shards):
            for name in self.manifest.graph_files_of_shard(shard):
                self._file(name).check(thorough=False)

    def _verify_doubtful_segments(self) -> None:
        """Verify a small database whole. Of a large one, verify the segments whose numbers of vectors are odd."""
        if sum(segment.file.size for segment in self.segments) <= MAX_VERIFIED_BYTES:
            doubtful = list(range(len(self.segments)))
        else:
            lengths, length_numbers = np.unique(self.sequences.lengths, return_inverse=True)
            vector_counts = np.array([len(windows(length)) for length in lengths.tolist()])
            odd_ordinals = np.flatnonzero(self.vectors.lengths != vector_counts[length_numbers])
            doubtful = np.unique(self.targets(odd_ordinals)[:, 0]).tolist()
        for number in doubtful:
            self.segments[number].verify()


def read_model(folder: Path, manifest: Manifest) -> Model:
    """Return a database's model, after checking its files."""
    files = {name: manifest.file(folder, f"{MODEL}/{name}").read() for name in MODEL_FILES}
    return Model.from_files(files, folder / MODEL)


def read_clan_table(folder: Path, manifest: Manifest) -> ClanTable:
    """Return a database's clan table, after checking its file."""
    return ClanTable(json.loads(manifest.file(folder, CLANS).read()))


def manifest_stamp(folder: Path) -> FileStamp | None:
    """Return the stamp of a database's current manifest, or None if it has none."""
    try:
        return FileStamp.of(folder / MANIFEST)
    except OSError:
        return None


def _inode(folder: Path) -> int | None:
    return folder.stat().st_ino if folder.exists() else None
