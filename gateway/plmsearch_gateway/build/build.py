"""Making a database from parts, and adding to one. Either takes effect by one swap of the manifest."""

import json
import logging
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

from plmsearch.database.database import Database
from plmsearch.database.manifest import (
    CELLS,
    CLANS,
    FORMAT,
    GRAPH,
    KEPT_REVISIONS,
    MANIFEST,
    MODEL,
    PARTS,
    REVISIONS,
    UNFINISHED,
    Manifest,
    describe_files,
)
from plmsearch.errors import InputError, StateError
from plmsearch.runtime.files import PARTIAL, write_json
from plmsearch_gateway.build.parts import (
    LOCK,
    BuildInputs,
    BuildWorkers,
    Receipt,
    locked,
    part_folder,
    read_receipt,
    write_part,
)

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 60.0  # for the builder of one shard, while that of another begins or seals the folder


def build(folder: Path, inputs: BuildInputs, workers: BuildWorkers) -> Database:
    """Make the database, finish it, or just open it if it was already made from these inputs."""
    with locked(_ours(folder)):
        if _begin(folder, inputs):
            for shard in range(inputs.shards):
                write_part(folder, inputs, shard, workers)
        _seal(folder)
    return Database(folder)


def build_shard(folder: Path, inputs: BuildInputs, workers: BuildWorkers, shard: int) -> Database | None:
    """Others may build the other shards meanwhile. The last to finish seals the database, and gets it."""
    with locked(_ours(folder), PATIENCE_SECONDS):
        unfinished = _begin(folder, inputs)
    if unfinished:
        write_part(folder, inputs, shard, workers)
    with locked(folder, PATIENCE_SECONDS):
        return None if _seal(folder) else Database(folder)


def seal(folder: Path) -> Database:
    """For shards that were built in different folders and then copied into one."""
    if (folder / UNFINISHED).exists():
        with locked(folder):
            if missing := _seal(folder):
                raise StateError(f"{folder}: these shards are not built yet: {', '.join(map(str, missing))}")
    return Database(folder)


def add(folder: Path, inputs: BuildInputs, workers: BuildWorkers) -> Database:
    """The proteins go to the smallest shard, and come after all others in the database's order."""
    with locked(folder):
        database = Database(folder)
        if inputs.digest in database.manifest.inputs:
            log.warning("%s: already has these inputs", folder)
        else:
            sizes = np.bincount(database.manifest.segment_shards, [len(part) for part in database.codes.parts])
            shard, old = int(sizes.argmin()), database.manifest
            # Graphs that an interrupted addition left would lack whatever has been added since.
            _remove_unused(folder, old, spare=part_folder(folder, inputs.digest, 0))
            receipt = write_part(folder, inputs, 0, workers, database.shard(shard))
            earlier = [database.revision, *old.earlier][:KEPT_REVISIONS]
            _with_part(replace(old, inputs=[*old.inputs, inputs.digest], earlier=earlier), shard, receipt).write(folder)
        _remove_unused(folder, Manifest.read(folder))
    return Database(folder)


def _ours(folder: Path) -> Path:
    """It must be new, empty, or begun by a build."""
    names = {path.name for path in folder.iterdir() if path.suffix != PARTIAL} if folder.is_dir() else set()
    if folder.is_file() or not (names <= {LOCK} or UNFINISHED in names or {MANIFEST, PARTS} <= names):
        raise InputError(f"{folder}: exists and is not a database; the last argument names the folder to make")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _begin(folder: Path, inputs: BuildInputs) -> bool:
    """Whether there is anything left to build."""
    if (folder / MANIFEST).exists():
        manifest = Manifest.read(folder)
        if (manifest.inputs[0], len(manifest.graphs)) != (inputs.digest, inputs.shards):
            raise StateError(
                f"{folder}: is a database of other inputs or shards; use `db add`, or choose another folder"
            )
        log.info("%s: already built from these inputs", folder)
        return False
    marker = {"format": FORMAT, "inputs": inputs.digest, "shards": inputs.shards}
    if any(folder.glob(f"{PARTS}/*/*.safetensors")) and json.loads((folder / UNFINISHED).read_bytes()) != marker:
        raise StateError(f"{folder}: holds an unfinished build of other inputs; finish that one, or delete the folder")
    write_json(folder / UNFINISHED, marker)
    write_json(folder / CLANS, inputs.clan_table.clan_of)
    inputs.model.write(folder / MODEL)
    return True


def _seal(folder: Path) -> list[int]:
    """Write the manifest, unless some shards are missing. Gives those."""
    if not (folder / MANIFEST).exists():
        marker = json.loads((folder / UNFINISHED).read_bytes())
        receipts = [read_receipt(part_folder(folder, marker["inputs"], shard)) for shard in range(marker["shards"])]
        if missing := [shard for shard, receipt in enumerate(receipts) if not receipt]:
            return missing
        files = describe_files(folder, [folder / CLANS, *sorted((folder / MODEL).glob("[!.]*"))])
        manifest = Manifest([marker["inputs"]], graphs=[{} for _ in receipts], files=files)
        for shard, receipt in enumerate(filter(None, receipts)):
            manifest = _with_part(manifest, shard, receipt)
        for fault in manifest.faults(folder, manifest.files, thorough=False):
            raise StateError(f"{folder}: {fault}; copy that part again, or delete it and build it again")
        manifest.write(folder)
    (folder / UNFINISHED).unlink(missing_ok=True)
    return []


def _with_part(manifest: Manifest, shard: int, receipt: Receipt) -> Manifest:
    dropped = {
        stem + suffix
        for stem in {*manifest.graphs[shard].values()} - {*receipt.graphs.values()}
        for suffix in (GRAPH, CELLS)
    }
    return replace(
        manifest,
        segments=manifest.segments + receipt.segments,
        segment_shards=manifest.segment_shards + [shard] * len(receipt.segments),
        graphs=[receipt.graphs if number == shard else own for number, own in enumerate(manifest.graphs)],
        files={name: file for name, file in manifest.files.items() if name not in dropped} | receipt.files,
    )


def _remove_unused(folder: Path, manifest: Manifest, spare: Path | None = None) -> None:
    """Old revisions, the graphs that only they had, and the parts of abandoned additions."""
    revisions = {manifest.revision, *manifest.earlier}
    kept = [path for path in (folder / REVISIONS).glob("*.json") if path.stem in revisions]
    used = {
        folder / name
        for each in (manifest, *(Manifest.read(folder, path.stem) for path in kept))
        for name in each.files
    }
    for path in {*(folder / REVISIONS).iterdir()} - {*kept}:
        path.unlink()
    for part in {*(folder / PARTS).iterdir()} - {spare}:
        if part not in {path.parent for path in used}:
            shutil.rmtree(part)
        for path in {*part.glob("graph-*")} - used:
            path.unlink()
