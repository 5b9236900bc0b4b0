"""This module writes one *part* of a database: the segments of one shard from one command, and that shard's graphs.

Segments are written one by one, each whole or not at all, and a receipt last. The inputs alone decide which
proteins each segment holds. So the same command, run again, embeds only the segments that are missing or damaged.
"""

import json
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, compress, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plmsearch.contracts import Embedder, Embedding
from plmsearch.database.database import GraphFiles, ShardFiles, StoredProteins
from plmsearch.database.manifest import CELLS, GRAPH, SEGMENT, FileEntry, digest
from plmsearch.database.segments import Segment, write_segment
from plmsearch.database.stored_file import FileStamp, StoredFile
from plmsearch.errors import InputError, StateError
from plmsearch.model.model import Model
from plmsearch.proteins.annotations import Annotations
from plmsearch.proteins.clans import ClanTable
from plmsearch.proteins.fasta import Fasta
from plmsearch.proteins.records import Record, batched
from plmsearch.runtime.files import checksum, write_json
from plmsearch.runtime.progress import progress
from plmsearch_gateway.build.folder import RECEIPT, file_entries, file_name, locked, part_folder
from plmsearch_gateway.embedding import CachingEmbedder, embed_records

log = logging.getLogger(__name__)

# With other values of these three, a command that is run again would not recognise its own segments.
SEGMENTS_PER_PART = 200  # a kill loses one segment, half a percent of the work
MIN_SEGMENT_RESIDUES = 2**13
MAX_SEGMENT_RESIDUES = 2**22  # writing such a segment takes 300 MB of memory

Ordinals = NDArray[np.intp]  # proteins by their numbers in the input, in order
GraphBuilder = Callable[[StoredProteins, Path, Mapping[str, GraphFiles]], dict[str, Path]]


@dataclass(frozen=True)
class BuildInputs:
    """All that decides what a command writes.

    Attributes
    ----------
    fastas
        The proteins.
    model
        The model that embeds them.
    annotations
        Their Pfam families, from a table.
    pfam
        The file of profiles that the embedder scans them with. Make this object before the embedder reads it.
    clan_table
        The clan of each family.
    shards
        The number of shards to divide them among.
    """

    fastas: Sequence[Fasta]
    model: Model
    annotations: Annotations | None = None
    pfam: Path | None = None
    clan_table: ClanTable = field(default_factory=ClanTable)
    shards: int = 1
    _pfam_stamp: FileStamp | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        if self.shards > len(self.lengths):
            raise InputError(f"{self.shards:,} shards need as many proteins, and there are {len(self.lengths):,}")
        if self.pfam:
            if not self.pfam.is_file():
                raise InputError(f"{self.pfam}: the profiles are read twice, so give a file and not a pipe")
            object.__setattr__(self, "_pfam_stamp", FileStamp.of(self.pfam))

    @cached_property
    def lengths(self) -> NDArray[np.int64]:
        """The number of residues of each protein."""
        return np.concatenate([fasta.lengths for fasta in self.fastas], dtype=np.int64)

    @cached_property
    def digest(self) -> str:
        """The hash by which a database recognises a command that is run again."""
        fasta_digests = [fasta.digest for fasta in self.fastas]
        table = self.annotations.families if self.annotations else None
        profiles = checksum(self.pfam) if self.pfam else None
        self.check_pfam_unchanged()
        return digest((fasta_digests, self.model.fingerprint, (table, profiles), self.clan_table.clan_of))

    def check_pfam_unchanged(self) -> None:
        """Raise InputError if the profiles that the embedder read may not be those that the digest covers."""
        if self.pfam and FileStamp.of(self.pfam) != self._pfam_stamp:
            raise InputError(f"{self.pfam}: changed while it was in use; run the command again")

    def annotated(self, record: Record) -> Record:
        """Return the record with the families that the table gives it."""
        return self.annotations.apply(record) if self.annotations else record

    def records(self, ordinals: Ordinals) -> Iterator[Record]:
        """Yield these proteins. If a file has changed, `Fasta` raises InputError before it yields any other."""
        is_wanted = np.zeros(len(self.lengths), np.bool_)
        is_wanted[ordinals] = True
        wanted = compress(chain.from_iterable(self.fastas), is_wanted)
        return map(self.annotated, islice(wanted, len(ordinals)))

    def shard_ordinals(self, shard: int) -> Ordinals:
        """Return the proteins of a shard. Shards are consecutive runs of about equal residues, and none is empty."""
        ends = self.lengths.cumsum()
        steps = np.arange(self.shards + 1)
        even_cuts = np.searchsorted(ends, ends[-1] * steps // self.shards, side="right")
        # Set one protein aside for each shard, keep the cuts among the rest in order, and give those proteins back.
        spare_cuts = np.minimum(np.maximum.accumulate(even_cuts - steps), len(ends) - self.shards)
        cuts = spare_cuts + steps
        return np.arange(cuts[shard], cuts[shard + 1])


class BuildWorkers(NamedTuple):
    """The services that a build needs. `build_graphs` is the index's function of that name."""

    embedder: Embedder
    build_graphs: GraphBuilder


@dataclass(frozen=True)
class Part:
    """The plan of a part: which of a command's proteins it holds, and where."""

    database_folder: Path
    inputs: BuildInputs
    number: int  # the shard for `createdb`, and 0 for an addition
    ordinals: Ordinals

    @property
    def folder(self) -> Path:
        """The folder that holds the part's files."""
        return part_folder(self.database_folder, self.inputs.digest, self.number)

    @cached_property
    def segments(self) -> dict[Path, Ordinals]:
        """The proteins of each segment, by the segment's path."""
        lengths = self.inputs.lengths[self.ordinals].tolist()
        max_residues = min(max(sum(lengths) // SEGMENTS_PER_PART, MIN_SEGMENT_RESIDUES), MAX_SEGMENT_RESIDUES)
        segments = {}
        start = 0
        for number, batch in enumerate(batched(lengths, max_residues, int)):
            segments[self.folder / f"{number:06}{SEGMENT}"] = self.ordinals[start : start + len(batch)]
            start += len(batch)
        return segments

    def ordinals_of(self, paths: Sequence[Path]) -> Ordinals:
        """Return the proteins of some of the segments."""
        return np.concatenate([np.empty(0, np.intp), *(self.segments[path] for path in paths)])

    def residue_count(self, ordinals: Ordinals) -> int:
        """Return the number of residues of these proteins."""
        return int(self.inputs.lengths[ordinals].sum())


class Receipt(NamedTuple):
    """What a finished part adds to a manifest, whose fields these are."""

    segments: list[str]
    graphs: dict[str, str]
    files: dict[str, FileEntry]


class WrittenSegments(NamedTuple):
    """A part's segments, and those among them that had to be embedded."""

    files: list[StoredFile]
    embedded: list[Path]


def read_receipt(part_path: Path) -> Receipt | None:
    """Return the receipt in a part's folder, or None if it is missing or damaged."""
    try:
        receipt = Receipt(**json.loads((part_path / RECEIPT).read_bytes()))
        files: dict[str, FileEntry] = {
            name: {"bytes": entry["bytes"], "sha256": entry["sha256"]} for name, entry in receipt.files.items()
        }
    except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
        return None
    return receipt._replace(files=files) if files.keys() >= set(receipt.segments) else None


def write_part(part: Part, workers: BuildWorkers, onto: ShardFiles | None = None) -> Receipt:
    """Write a part, or whatever it lacks. For an addition, `onto` is the shard that the part joins."""
    folder = part.database_folder
    part.folder.mkdir(parents=True, exist_ok=True)
    with locked(part.folder):
        old_receipt = read_receipt(part.folder)
        segments = write_segments(part, workers.embedder, old_receipt.files if old_receipt else {}).files
        shard_segments = [*(onto.segments if onto else []), *map(Segment, segments)]
        proteins = StoredProteins(shard_segments, part.inputs.clan_table)
        graphs, graph_files = write_graphs(folder, part.folder, proteins, workers, onto.graphs if onto else {})
        names = [file_name(folder, segment.path) for segment in segments]
        receipt = Receipt(names, graphs, file_entries(folder, [*segments, *graph_files]))
        write_json(part.folder / RECEIPT, receipt._asdict())
    return receipt


def write_graphs(
    folder: Path, part_path: Path, proteins: StoredProteins, workers: BuildWorkers, earlier: Mapping[str, GraphFiles]
) -> tuple[dict[str, str], list[StoredFile]]:
    """Bring a shard's graphs up to date. Return them as a manifest lists them, and the files that are new."""
    stems = workers.build_graphs(proteins, part_path, earlier)
    new_stems = [stem for stem in stems.values() if stem.parent == part_path]
    files = [StoredFile.describe(stem.with_suffix(suffix)) for stem in new_stems for suffix in (GRAPH, CELLS)]
    return {partition: file_name(folder, stem) for partition, stem in stems.items()}, files


def write_segments(part: Part, embedder: Embedder, expected: Mapping[str, FileEntry]) -> WrittenSegments:
    """Embed the segments that are not yet right. `expected` has the checksums of those that were finished before."""
    files = _intact_segments(part, expected)
    missing = [path for path in part.segments if path not in files]
    if files and missing:
        log.info("%s: resuming after %s proteins", part.folder, f"{len(part.ordinals_of(list(files))):,}")
    if missing:
        _embed_segments(part, missing, embedder)
        files |= {path: StoredFile.describe(path) for path in missing}
    return WrittenSegments([files[path] for path in part.segments], missing)


def _intact_segments(part: Part, expected: Mapping[str, FileEntry]) -> dict[Path, StoredFile]:
    """Return the segments that are there, hold the planned proteins, and have the checksum that is expected."""
    paths = [path for path in part.segments if path.is_file()]
    if not paths:
        return {}
    records = part.inputs.records(part.ordinals_of(paths))
    intact = {}
    for path in progress(paths, "checking", len(paths), unit="segments"):
        planned = list(islice(records, len(part.segments[path])))
        file = StoredFile.describe(path)
        entry = expected.get(file_name(part.database_folder, path))
        if (entry is None or entry["sha256"] == file.sha256) and _holds(file, planned):
            intact[path] = file
    return intact


def _holds(file: StoredFile, records: Sequence[Record]) -> bool:
    """Return whether a segment opens, and holds exactly these headers and sequences."""
    try:
        proteins = StoredProteins([Segment(file)], ClanTable())
        targets = proteins.targets_of_segment(0)
        stored = list(zip(proteins.headers.texts(targets), proteins.sequences.texts(targets), strict=True))
    except StateError:
        return False
    return stored == [(record.header, record.sequence) for record in records]


def _embed_segments(part: Part, paths: Sequence[Path], embedder: Embedder) -> None:
    inputs = part.inputs
    ordinals = part.ordinals_of(paths)
    embedder = CachingEmbedder(embedder, (record.sequence for record in inputs.records(ordinals)))
    embedded = embed_records(embedder, inputs.model, inputs.records(ordinals), scan=True)
    doing = f"embedding shard {part.number}" if inputs.shards > 1 else "embedding"
    total = part.residue_count(part.ordinals)
    done = total - part.residue_count(ordinals)

    remaining = list(reversed(paths))
    proteins = []
    for protein in progress(embedded, doing, total, _embedded_length, done=done):
        proteins.append(protein)
        if len(proteins) == len(part.segments[remaining[-1]]):
            inputs.check_pfam_unchanged()
            write_segment(remaining.pop(), proteins)
            proteins = []


def _embedded_length(protein: tuple[Record, Embedding]) -> int:
    record, _ = protein
    return len(record.sequence)
