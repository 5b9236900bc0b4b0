"""This module finds the damaged files of a finished database, and makes them again.

A command that is run again repairs the segments that it wrote, as only it has their proteins. Graphs are made
from the segments, so any command repairs those of its shards.
"""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from plmsearch.database.database import StoredProteins
from plmsearch.database.manifest import (
    CLANS,
    KEPT_REVISIONS,
    MANIFEST,
    MODEL,
    PARTS,
    DamagedManifestError,
    FileEntry,
    Manifest,
    kept_path,
)
from plmsearch.database.segments import Segment
from plmsearch.database.stored_file import CREATEDB_REMEDY, StoredFile
from plmsearch.errors import StateError
from plmsearch.model.model import MODEL_FILES
from plmsearch.runtime.files import write_json
from plmsearch.runtime.progress import progress
from plmsearch_gateway.build.folder import RECEIPT, file_entries, file_name, locked, part_folders, remove_old_revisions
from plmsearch_gateway.build.parts import BuildInputs, BuildWorkers, Part, write_graphs, write_segments

log = logging.getLogger(__name__)

COMMON_FILES = (CLANS, *(f"{MODEL}/{name}" for name in MODEL_FILES))  # these belong to no shard

Faults = list[tuple[StoredFile, str]]  # files, and what is wrong with each


def verify(folder: Path) -> tuple[str, int]:
    """Read every file of every kept revision. Return the revision and the number of files, or raise StateError."""
    folder = folder.resolve()
    manifest = Manifest.read(folder)
    kept = Manifest.read_kept(folder)
    faults: Faults = []
    files = {name: manifest.file(folder, name) for name in manifest.files}
    for revision in (manifest.revision, *manifest.earlier):
        if revision in kept:
            files = {name: kept[revision].file(folder, name) for name in kept[revision].files} | files
        else:
            faults.append((StoredFile(kept_path(folder, revision), 0, ""), "is missing or damaged"))
    total = sum(file.size for file in files.values())
    faults += _faults(progress(files.values(), "verifying", total, lambda file: file.size, unit="B"))
    if faults:
        raise _faults_error(folder, faults)
    return manifest.revision, len(files)


def write_common_files(folder: Path, inputs: BuildInputs) -> None:
    """Write the database's own copies of the clan table and the model."""
    write_json(folder / CLANS, inputs.clan_table.clan_of)
    inputs.model.write(folder / MODEL)


def describe_common_files(folder: Path) -> dict[str, FileEntry]:
    """Return what a manifest says of the files that `write_common_files` wrote."""
    return file_entries(folder, (StoredFile.describe(folder / name) for name in COMMON_FILES))


def read_or_recover_manifest(folder: Path) -> Manifest:
    """Return the current manifest. If that is missing or damaged, put the latest whole copy in its place."""
    try:
        if (folder / MANIFEST).exists():
            return Manifest.read(folder)
    except DamagedManifestError:
        pass
    kept = Manifest.read_kept(folder).values()
    if not kept:
        raise StateError(f"{folder}: no whole manifest is left; copy the database again, or build it in a new folder")
    superseded = {revision for manifest in kept for revision in manifest.earlier}
    latest = max(kept, key=lambda manifest: (len(manifest.inputs), manifest.revision not in superseded))
    latest.write(folder)
    _check_no_addition_is_lost(folder, latest)
    log.warning("%s: restored %s at revision %s", folder, MANIFEST, latest.revision)
    return latest


def repair(folder: Path, manifest: Manifest, parts: Mapping[int, Part], workers: BuildWorkers) -> bool:
    """Make again whatever is damaged of a command's parts, given by shard. Return whether anything was.

    The revision changes only if a file comes out different, as it may on other hardware. Raise StateError
    afterwards if these shards still have damaged segments from other commands.
    """
    inputs = next(iter(parts.values())).inputs
    repairer = _Repairer(folder, manifest, workers)
    repairer.repair_common_files(inputs)
    for shard, part in parts.items():
        repairer.repair_shard(shard, part)
    repairer.publish()
    if repairer.remaining_faults:
        raise _faults_error(folder, repairer.remaining_faults)
    return bool(repairer.repaired)


class _Repairer:
    """The state of a repair. The caller holds the folder's lock."""

    def __init__(self, folder: Path, manifest: Manifest, workers: BuildWorkers) -> None:
        self._folder = folder
        self._workers = workers
        self._original = manifest
        self._manifest = manifest  # with the repairs so far
        self.repaired: list[str] = []
        self.remaining_faults: Faults = []

    def repair_common_files(self, inputs: BuildInputs) -> None:
        """Write the model and the clan table again if they are damaged."""
        names = [name for name in self._manifest.files if not name.startswith(f"{PARTS}/")]
        faults = self._faults_of(self._manifest, names)
        if faults:
            write_common_files(self._folder, inputs)
            self._manifest = self._manifest.with_files(names, describe_common_files(self._folder))
            self._note_repaired(file.path for file, _ in faults)

    def repair_shard(self, shard: int, part: Part) -> None:
        """Repair the part's segments, and the shard's graphs if they are damaged or no longer fit."""
        prefix = file_name(self._folder, part.folder) + "/"
        old_names = [name for name in self._manifest.segments if name.startswith(prefix)]
        other_names = [name for name in self._manifest.segments_of_shard(shard) if not name.startswith(prefix)]
        old_entries = {name: self._manifest.files[name] for name in old_names}

        part.folder.mkdir(parents=True, exist_ok=True)
        with locked(part.folder):
            written = write_segments(part, self._workers.embedder, old_entries)
        entries = file_entries(self._folder, written.files)
        self._note_repaired(written.embedded)
        if entries != old_entries:
            self._replace_segments(shard, old_names, entries)

        segment_faults = self._faults_of(self._manifest, other_names)
        graph_faults = self._faults_of(self._manifest, self._manifest.graph_files_of_shard(shard))
        self.remaining_faults += segment_faults
        self._note_repaired(file.path for file, _ in graph_faults)
        may_lack_graphs = bool(written.embedded) and not self._manifest.graphs[shard]
        if entries != old_entries or graph_faults or may_lack_graphs:
            # Without graphs a shard is scanned. The command that repairs its last damaged segment brings them back.
            self._manifest = self._manifest.with_graphs(shard, {}, {})
            if not segment_faults:
                self._build_graphs(shard, part.inputs)

    def publish(self) -> None:
        """Write the manifest if anything was repaired, which also tells running services to open the files again."""
        kept = Manifest.read_kept(self._folder)
        if self._original.revision not in kept:
            self._note_repaired([kept_path(self._folder, self._original.revision)])
        kept[self._original.revision] = self._original
        lost = [revision for revision in self._original.earlier if not self._is_whole(kept.get(revision))]
        if not (self.repaired or lost or self._manifest != self._original):
            return
        if lost or self._manifest != self._original:
            self._manifest = replace(self._manifest, earlier=self._revisions_to_keep(lost))
        self._manifest.write(self._folder)
        remove_old_revisions(self._folder, self._manifest)
        self.repaired = self.repaired or [MANIFEST]
        log.warning("%s: repaired %s", self._folder, ", ".join(self.repaired))

    def _revisions_to_keep(self, lost: list[str]) -> list[str]:
        """Return the `earlier` of the new revision, and warn of those that it cannot keep."""
        original = self._original
        if self._is_whole(original):
            original.write(self._folder)  # its copy may have been damaged
        else:
            lost = [original.revision, *lost]
        if lost:
            log.warning("%s: these revisions can no longer be searched: %s", self._folder, ", ".join(lost))
        whole = [revision for revision in (original.revision, *original.earlier) if revision not in lost]
        return whole[:KEPT_REVISIONS]

    def _is_whole(self, old: Manifest | None) -> bool:
        """Return whether an old revision can still be searched after the repair."""
        if old is None:
            return False
        current = self._manifest.files
        if any(current[name] != entry for name, entry in old.files.items() if name in current):
            return False
        return not self._faults_of(old, old.files.keys() - current.keys())

    def _build_graphs(self, shard: int, inputs: BuildInputs) -> None:
        files = [self._manifest.file(self._folder, name) for name in self._manifest.segments_of_shard(shard)]
        proteins = StoredProteins([Segment(file) for file in files], inputs.clan_table)
        graphs, graph_files = write_graphs(self._folder, files[-1].path.parent, proteins, self._workers, {})
        self._manifest = self._manifest.with_graphs(shard, graphs, file_entries(self._folder, graph_files))

    def _replace_segments(self, shard: int, old_names: list[str], entries: dict[str, FileEntry]) -> None:
        """Put a part's segments in the place that its old ones had in the database's order."""
        segments = list(self._manifest.segments)
        segment_shards = list(self._manifest.segment_shards)
        start = segments.index(old_names[0])
        place = slice(start, start + len(old_names))
        segments[place] = entries
        segment_shards[place] = [shard] * len(entries)
        self._manifest = replace(self._manifest, segments=segments, segment_shards=segment_shards)
        self._manifest = self._manifest.with_files(old_names, entries)

    def _note_repaired(self, paths: Iterable[Path]) -> None:
        self.repaired += [file_name(self._folder, path) for path in paths]

    def _faults_of(self, manifest: Manifest, names: Iterable[str]) -> Faults:
        return _faults(manifest.file(self._folder, name) for name in names)


def _check_no_addition_is_lost(folder: Path, manifest: Manifest) -> None:
    """Raise StateError if a finished part is unknown to a manifest that was restored."""
    known_parts = {(folder / name).parent for name in manifest.files}
    unknown = [part for part in part_folders(folder) if part not in known_parts and (part / RECEIPT).exists()]
    if unknown:
        raise StateError(
            f"{folder}: went back to revision {manifest.revision}, which lacks the proteins in "
            f"{', '.join(file_name(folder, part) for part in unknown)}; run the db add command that wrote them again"
        )


def _faults(files: Iterable[StoredFile]) -> Faults:
    faults = []
    for file in files:
        fault = file.fault(thorough=True)
        if fault:
            faults.append((file, fault))
    return faults


def _faults_error(folder: Path, faults: Faults) -> StateError:
    """Return an error that names every file. The remedies come in the order in which to apply them."""
    by_remedy: dict[str, list[str]] = {CREATEDB_REMEDY: []}
    for file, fault in faults:
        by_remedy.setdefault(file.remedy, []).append(f"{file_name(folder, file.path)} {fault}")
    sentences = [f"{', '.join(texts)}; {remedy}" for remedy, texts in by_remedy.items() if texts]
    return StateError(f"{folder}: {'. Also, '.join(sentences)}")
