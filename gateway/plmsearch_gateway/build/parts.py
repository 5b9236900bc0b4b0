"""Writing one part of a database: the segments of one shard from one command, and that shard's graphs.

Segments are written one by one, each whole or not at all, and a receipt last. Run again, the same
command carries on after the last segment.
"""

import json
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from plmsearch.contracts import Embedder
from plmsearch.database.database import ShardFiles, StoredProteins
from plmsearch.database.manifest import CELLS, GRAPH, PARTS, describe_files, digest
from plmsearch.database.segments import write_segment
from plmsearch.errors import InputError, StateError
from plmsearch.model.model import Model
from plmsearch.proteins.annotations import Annotations
from plmsearch.proteins.clans import ClanTable
from plmsearch.proteins.fasta import Fasta
from plmsearch.proteins.records import Record, batched
from plmsearch.runtime.files import PARTIAL, checksum, write_json
from plmsearch.runtime.progress import progress
from plmsearch_gateway.embedding import CachingEmbedder, embed_records

log = logging.getLogger(__name__)

LOCK, RECEIPT = ".lock", "receipt.json"
# A kill loses one segment, half a percent of the work. The largest takes 300 MB of memory.
SEGMENT_COUNT, FEWEST_SEGMENT_RESIDUES, MOST_SEGMENT_RESIDUES = 200, 2**13, 2**22

GraphBuilder = Callable[[StoredProteins, Path, Mapping[str, Path]], dict[str, Path]]


@dataclass(frozen=True)
class BuildInputs:
    """All that decides what a command writes."""

    fastas: Sequence[Fasta]
    model: Model
    annotations: Annotations | None = None
    pfam: Path | None = None  # the embedder does the scanning
    clan_table: ClanTable = field(default_factory=ClanTable)
    shards: int = 1

    def __post_init__(self) -> None:
        if self.shards > len(self.lengths):
            raise InputError(f"{self.shards:,} shards need as many proteins, and there are {len(self.lengths):,}")

    @cached_property
    def lengths(self) -> NDArray[np.int64]:
        return np.concatenate([fasta.lengths for fasta in self.fastas], dtype=np.int64)

    @cached_property
    def digest(self) -> str:
        families = self.annotations and self.annotations.families, self.pfam and checksum(self.pfam)
        return digest(([f.digest for f in self.fastas], self.model.fingerprint, families, self.clan_table.clan_of))

    def records(self, start: int, stop: int) -> Iterator[Record]:
        records = islice(chain.from_iterable(self.fastas), start, stop)
        return map(self.annotations.apply, records) if self.annotations else records

    def span(self, piece: int) -> tuple[int, int]:
        """The input is cut into consecutive runs of about equal residues, one for each shard, and none empty."""
        ends, steps = self.lengths.cumsum(), np.arange(self.shards + 1)
        cuts = np.searchsorted(ends, ends[-1] * steps // self.shards, side="right")
        cuts = np.minimum(np.maximum.accumulate(cuts - steps), len(ends) - self.shards) + steps
        return int(cuts[piece]), int(cuts[piece + 1])


class BuildWorkers(NamedTuple):
    embedder: Embedder
    build_graphs: GraphBuilder


class Receipt(NamedTuple):
    """Of a finished part, in the terms of the manifest."""

    segments: list[str]
    graphs: dict[str, str]
    files: dict[str, dict[str, Any]]


def part_folder(folder: Path, inputs: str, piece: int) -> Path:
    return folder / PARTS / f"{inputs[:12]}-{piece:03}"


def read_receipt(part: Path) -> Receipt | None:
    return Receipt(**json.loads((part / RECEIPT).read_bytes())) if (part / RECEIPT).exists() else None


@contextmanager
def locked(folder: Path, patience: float = 0) -> Iterator[None]:
    """The lock ends with its process, however that ends."""
    try:
        with FileLock(folder / LOCK, timeout=patience):
            for leftover in folder.glob(f".*{PARTIAL}"):
                leftover.unlink()
            yield
    except Timeout:
        raise StateError(f"{folder}: another command is writing to it") from None


def write_part(
    folder: Path, inputs: BuildInputs, piece: int, workers: BuildWorkers, onto: ShardFiles | None = None
) -> Receipt:
    """`onto` is the shard that the part is added to."""
    (part := part_folder(folder, inputs.digest, piece)).mkdir(parents=True, exist_ok=True)
    with locked(part):
        if receipt := read_receipt(part):
            return receipt
        segments, onto = _write_segments(part, inputs, piece, workers.embedder), onto or ShardFiles((), (), ())
        stems = workers.build_graphs(
            StoredProteins([*onto.paths, *segments], inputs.clan_table), part, dict(onto.graphs)
        )
        graph_files = (stem.with_suffix(suffix) for stem in stems.values() for suffix in (GRAPH, CELLS))
        receipt = Receipt(
            [path.relative_to(folder).as_posix() for path in segments],
            {name: stem.relative_to(folder).as_posix() for name, stem in stems.items()},
            describe_files(folder, [*segments, *(path for path in graph_files if path.parent == part)]),
        )
        write_json(part / RECEIPT, receipt._asdict())
        return receipt


def _write_segments(part: Path, inputs: BuildInputs, piece: int, embedder: Embedder) -> list[Path]:
    def path(number: int) -> Path:
        return part / f"{number:06}.safetensors"

    paths: list[Path] = []
    while path(len(paths)).exists():
        paths.append(path(len(paths)))
    (first, stop), done = inputs.span(piece), len(StoredProteins(paths, inputs.clan_table)) if paths else 0
    if done:
        log.info("%s: resuming after %s proteins", part, f"{done:,}")

    start, total = first + done, int(inputs.lengths[first:stop].sum())
    size = min(max(total // SEGMENT_COUNT, FEWEST_SEGMENT_RESIDUES), MOST_SEGMENT_RESIDUES)
    embedder = CachingEmbedder(embedder, (record.sequence for record in inputs.records(start, stop)))
    embedded = embed_records(embedder, inputs.model, inputs.records(start, stop), scan=True)
    doing = "embedding" + f" shard {piece}" * (inputs.shards > 1)
    for batch in batched(
        progress(embedded, doing, total, _residues, done=int(inputs.lengths[first:start].sum())), size, _residues
    ):
        paths.append(path(len(paths)))
        write_segment(paths[-1], batch)
    return paths


def _residues(embedded: tuple[Record, object]) -> int:
    return len(embedded[0].sequence)
