"""This module makes a database from parts, and adds to one. Either takes effect by one swap of the manifest.

Each function resolves a symbolic link to the folder once, so it writes to one folder even if the link is switched.
"""

import json
import logging
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from plmsearch.database.database import Database, StoredProteins
from plmsearch.database.manifest import (
    FORMAT,
    KEPT_REVISIONS,
    MANIFEST,
    MODEL,
    UNFINISHED,
    Manifest,
    kept_paths,
    part_prefix,
)
from plmsearch.database.segments import Segment
from plmsearch.errors import StateError
from plmsearch.model.model import Model
from plmsearch.model.shipped import WEIGHTS
from plmsearch.runtime.files import write_json
from plmsearch_gateway.build.duplicates import select_new, warn_of_shared_ids
from plmsearch_gateway.build.folder import FOREVER, claim, locked, part_files, part_folder, part_folders, remove_unused
from plmsearch_gateway.build.parts import BuildInputs, BuildWorkers, Part, Receipt, read_receipt, write_part
from plmsearch_gateway.build.repair import describe_common_files, read_or_recover_manifest, repair, write_common_files

log = logging.getLogger(__name__)

WAIT_SECONDS = 60.0  # for the builder of one shard, while that of another begins or seals the folder


class _Unfinished(NamedTuple):
    """The content of the file that marks a first build as under way."""

    format: int
    inputs: str
    shards: int


def model_to_build_with(folder: Path, chosen: Model) -> Model:
    """Return the chosen model, or the folder's own copy if that has the same heads under an earlier calibration.

    Their codes are the same, so a command that began the folder can still finish or repair it.
    """
    try:
        stored = Model.read(folder / MODEL)
    except StateError:
        return chosen
    is_same = (stored.files[WEIGHTS], stored.alignment_ranker) == (chosen.files[WEIGHTS], chosen.alignment_ranker)
    return stored if is_same and stored.backbone == chosen.backbone else chosen


def build(folder: Path, inputs: BuildInputs, workers: BuildWorkers) -> Database:
    """Make a database, and return it.

    If these inputs have made it before, finish it, or check it and repair whatever is damaged.
    """
    real_folder = claim(folder)
    warn_of_shared_ids(inputs.fastas)
    shards = range(inputs.shards)
    with locked(real_folder):
        if _is_sealed(real_folder):
            _repair_first_build(real_folder, inputs, workers, shards)
        else:
            _begin(real_folder, inputs)
            for shard in shards:
                write_part(_shard_part(real_folder, inputs, shard), workers)
        _seal(real_folder)
    return Database(folder)


def build_shard(folder: Path, inputs: BuildInputs, workers: BuildWorkers, shard: int) -> Database | None:
    """Build or repair one shard, while others may build the rest. Return the database if it is then finished."""
    real_folder = claim(folder)
    warn_of_shared_ids(inputs.fastas)
    # The builders of a finished database take turns to check their shards, and a turn has no time limit.
    with locked(real_folder, FOREVER if _is_sealed(real_folder) else WAIT_SECONDS):
        if _is_sealed(real_folder):
            _repair_first_build(real_folder, inputs, workers, [shard])
            _seal(real_folder)
            return Database(folder)
        _begin(real_folder, inputs)
    write_part(_shard_part(real_folder, inputs, shard), workers)
    with locked(real_folder, WAIT_SECONDS):
        missing_shards = _seal(real_folder)
        return None if missing_shards else Database(folder)


def seal(folder: Path) -> Database:
    """Finish a database whose shards were built in different folders, and then copied into this one."""
    real_folder = folder.resolve()
    if (real_folder / UNFINISHED).exists():
        with locked(real_folder):
            missing_shards = _seal(real_folder)
        if missing_shards:
            raise StateError(f"{folder}: these shards are not built yet: {', '.join(map(str, missing_shards))}")
    return Database(folder)


def add(folder: Path, inputs: BuildInputs, workers: BuildWorkers) -> Database:
    """Add the proteins that the database lacks, and return it.

    They go to the smallest shard, and come after all others in the database's order. If these inputs have been
    added before, check what they added and repair whatever is damaged.
    """
    real_folder = folder.resolve()
    with locked(real_folder):
        manifest = Manifest.read(real_folder)
        prefix = part_prefix(inputs.digest)
        segment_numbers = [number for number, name in enumerate(manifest.segments) if name.startswith(prefix)]
        if segment_numbers and inputs.digest != manifest.inputs[0]:
            _repair_addition(real_folder, manifest, segment_numbers[0], inputs, workers)
        else:
            _append(Database(real_folder), inputs, workers)
        remove_unused(real_folder, Manifest.read(real_folder))
    return Database(folder)


def _is_sealed(folder: Path) -> bool:
    return (folder / MANIFEST).exists() or bool(kept_paths(folder))


def _shard_part(folder: Path, inputs: BuildInputs, shard: int) -> Part:
    return Part(folder, inputs, shard, inputs.shard_ordinals(shard))


def _begin(folder: Path, inputs: BuildInputs) -> None:
    """Mark the folder as an unfinished build of these inputs, unless it holds the work of another."""
    marker = _read_marker(folder)
    planned_parts = {part_folder(folder, inputs.digest, shard) for shard in range(inputs.shards)}
    begun_parts = {part for part in part_folders(folder) if part_files(part)}
    has_other_shards = marker is not None and marker.shards != inputs.shards
    if begun_parts and (has_other_shards or not begun_parts <= planned_parts):
        raise StateError(f"{folder}: holds an unfinished build of other inputs; finish that one, or delete the folder")
    write_json(folder / UNFINISHED, _Unfinished(FORMAT, inputs.digest, inputs.shards)._asdict())
    write_common_files(folder, inputs)


def _read_marker(folder: Path) -> _Unfinished | None:
    """Return what an unfinished build is of, or None if its marker is missing or damaged."""
    try:
        return _Unfinished(**json.loads((folder / UNFINISHED).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return None


def _seal(folder: Path) -> list[int]:
    """Write the first manifest if every shard is built. Return the shards that are not."""
    if not (folder / MANIFEST).exists():
        marker = _read_marker(folder)
        if marker is None:
            raise StateError(f"{folder / UNFINISHED} is damaged; run the same createdb command again")
        receipts = [read_receipt(part_folder(folder, marker.inputs, shard)) for shard in range(marker.shards)]
        missing_shards = [shard for shard, receipt in enumerate(receipts) if receipt is None]
        if missing_shards:
            return missing_shards
        manifest = Manifest([marker.inputs], graphs=[{} for _ in receipts], files=describe_common_files(folder))
        for shard, receipt in enumerate(filter(None, receipts)):
            manifest = _with_part(manifest, shard, receipt)
        for name in manifest.files:
            manifest.file(folder, name).check(thorough=False)
        manifest.write(folder)
    (folder / UNFINISHED).unlink(missing_ok=True)
    return []


def _append(database: Database, inputs: BuildInputs, workers: BuildWorkers) -> None:
    """Write a part with the proteins that are new, and a revision that has it."""
    folder = database.folder
    if inputs.model.fingerprint != database.model.fingerprint:
        raise StateError(f"{folder}: was built again with another model; run the command again")
    selection = select_new(inputs, database)
    selection.report(folder)
    if not selection.new:
        return
    if inputs.digest in database.manifest.inputs:
        raise StateError(f"{folder}: lacks proteins that it was built from; run the same createdb command again")
    shard = _smallest_shard(database)
    receipt = write_part(Part(folder, inputs, 0, selection.ordinals), workers, onto=database.shard(shard))
    old = database.manifest
    earlier = [old.revision, *old.earlier][:KEPT_REVISIONS]
    _with_part(replace(old, inputs=[*old.inputs, inputs.digest], earlier=earlier), shard, receipt).write(folder)


def _smallest_shard(database: Database) -> int:
    segment_residues = [len(codes) for codes in database.codes.parts]
    return int(np.bincount(database.manifest.segment_shards, segment_residues).argmin())


def _with_part(manifest: Manifest, shard: int, receipt: Receipt) -> Manifest:
    """Return the manifest with a finished part at the end of a shard."""
    return replace(
        manifest.with_graphs(shard, receipt.graphs, receipt.files),
        segments=manifest.segments + receipt.segments,
        segment_shards=manifest.segment_shards + [shard] * len(receipt.segments),
    )


def _repair_first_build(folder: Path, inputs: BuildInputs, workers: BuildWorkers, shards: Iterable[int]) -> None:
    manifest = read_or_recover_manifest(folder)
    if manifest.inputs[0] != inputs.digest or len(manifest.graphs) != inputs.shards:
        raise StateError(f"{folder}: is a database of other inputs or shards; use `db add`, or choose another folder")
    if not repair(folder, manifest, {shard: _shard_part(folder, inputs, shard) for shard in shards}, workers):
        log.info("%s: already built from these inputs, and whole", folder)


def _repair_addition(
    folder: Path, manifest: Manifest, first_segment: int, inputs: BuildInputs, workers: BuildWorkers
) -> None:
    """Repair an addition. It holds the proteins that the segments before its `first_segment` lack."""
    earlier_segments = [Segment(manifest.file(folder, name)) for name in manifest.segments[:first_segment]]
    selection = select_new(inputs, StoredProteins(earlier_segments, inputs.clan_table))
    part = Part(folder, inputs, 0, selection.ordinals)
    if not repair(folder, manifest, {manifest.segment_shards[first_segment]: part}, workers):
        log.warning("%s: already has these inputs; skipped all %s proteins", folder, f"{len(inputs.lengths):,}")
