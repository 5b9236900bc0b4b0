import json
import resource
import shutil
from dataclasses import dataclass, replace

import numpy as np
import pytest

from fake_builds import flip_bit, random_records
from plmsearch.contracts import EmbeddedProtein
from plmsearch.database.catalogue import Catalogue
from plmsearch.database.database import Database
from plmsearch.database.manifest import Manifest, digest
from plmsearch.database.segments import Segment
from plmsearch.database.stored_file import StoredFile
from plmsearch.errors import InputError, StateError
from plmsearch.model.alignment_table import no_regions
from plmsearch_aligner.aligner import Aligner

SEGMENT = "parts/*/000000.safetensors"


@pytest.fixture
def large(monkeypatch):
    """Every database counts as too large to be read whole when it is opened."""
    monkeypatch.setattr("plmsearch.database.database.MAX_VERIFIED_BYTES", 0)


def byte_range(path, array):
    """Return the positions of an array in a segment's file, or of its header."""
    content = path.read_bytes()
    header_end = 8 + int.from_bytes(content[:8], "little")
    if array == "header":
        return range(header_end)
    start, stop = json.loads(content[8:header_end])[array]["data_offsets"]
    return range(header_end + start, header_end + stop)


def test_a_copy_holds_the_same_proteins_and_model(tmp_path, database, targets, model):
    copy = Database(shutil.copytree(database.folder, tmp_path / "copy"))
    assert [(record.header, record.sequence) for record in copy] == [(t.header, t.sequence) for t in targets]
    assert (copy.revision, copy.model.fingerprint) == (database.revision, model.fingerprint)
    assert {clan: len(members) for clan, members in copy.clan_members.items()} == {"CL0090": 2, "PF00462": 1}


@pytest.mark.parametrize("target", [(0, -1), (-1, 0), (0, 4), (1, 0)])
def test_a_target_outside_the_database_is_refused(folder, target):
    with pytest.raises(InputError):
        Database(folder).ordinals(np.array([target], np.int32))


def test_a_field_that_a_later_release_adds_changes_no_revision(folder):
    @dataclass(frozen=True)
    class LaterManifest(Manifest):
        taxonomy: str = ""

    revision = Manifest.read(folder).revision
    assert LaterManifest.read(folder).revision == revision

    later = replace(LaterManifest.read(folder), taxonomy="taxa.json")
    later.write(folder)
    assert Database(folder).revision == digest(vars(later)["stored_fields"])[:16] != revision


def test_only_a_later_format_needs_a_newer_plmsearch(folder, monkeypatch):
    with monkeypatch.context() as later_release:
        later_release.setattr("plmsearch.database.manifest.FORMAT", 2)
        assert len(Database(folder)) == 4
    for number, message in [(99, "format 99 needs a newer plmsearch$"), (0, "manifest.json is damaged")]:
        (folder / "manifest.json").write_text(json.dumps({"format": number}))
        with pytest.raises(StateError, match=message):
            Database(folder)


@pytest.mark.parametrize("name", [SEGMENT, "parts/*/*.hnsw", "model/heads.safetensors", "manifest.json"])
def test_a_truncated_file_is_named(folder, name):
    (path,) = folder.glob(name)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(StateError, match=f"{path.name} .*run the same createdb command again"):
        Database(folder)


@pytest.mark.parametrize("name", [SEGMENT, "model/heads.safetensors", "model/model.json", "clans.json"])
def test_a_flipped_bit_in_a_small_database_is_named(folder, name):
    (path,) = folder.glob(name)
    flip_bit(path)
    with pytest.raises(StateError, match=f"{path.name} is damaged"):
        Database(folder)


@pytest.mark.parametrize("array", ["header", "sequences.ends", "codes.ends"])
def test_a_flipped_bit_in_the_layout_of_a_segment_is_found_without_its_checksum(folder, array):
    (path,) = folder.glob(SEGMENT)
    file = StoredFile.describe(path)
    for position in byte_range(path, array):
        for bit in range(8):
            flip_bit(path, position, bit)
            with pytest.raises(StateError, match=f"{path.name} is damaged"):
                Segment(file)
            flip_bit(path, position, bit)


@pytest.mark.parametrize(
    ("array", "offset", "bit"),
    [("vectors.ends", 0, 0), ("vectors", 1, 4), ("headers", 0, 7), ("sequences", 5, 5), ("headers.ends", 1, 0)],
)
def test_damage_in_a_large_database_is_named_when_it_is_read(folder, large, array, offset, bit):
    (path,) = folder.glob(SEGMENT)
    flip_bit(path, byte_range(path, array)[offset], bit)
    with pytest.raises(StateError, match=f"{path.name} is damaged"):
        list(Database(folder).embedded())


def test_the_kernels_survive_any_codes_and_letters(folder, large, rng):
    """Only `db verify` finds such damage in a large database. It must stay within the protein that has it."""
    record, embedding = next(Database(folder).embedded())
    (path,) = folder.glob(SEGMENT)
    content = bytearray(path.read_bytes())
    for array in ("codes", "sequences"):
        positions = byte_range(path, array)
        last_three = positions[len(positions) // 4 :]
        content[last_three.start : last_three.stop] = rng.bytes(len(last_three))
    path.write_bytes(content)

    database = Database(folder)
    targets = database.targets(np.arange(4))
    aligner = Aligner(Catalogue([database]), threads=1)
    scores = aligner.score(database.snapshot, record.sequence, targets)
    alignments = aligner.trace(database.snapshot, EmbeddedProtein(record.sequence, embedding), targets, no_regions(4))
    aligner.close()
    assert np.isfinite([scores, alignments.scores]).all()
    assert alignments.cigars[0] == "200M"
    assert alignments.regions.max() <= 200


def test_a_database_can_have_more_segments_than_a_process_has_descriptors(folder):
    manifest = Manifest.read(folder)
    replace(manifest, segments=manifest.segments * 1_500, segment_shards=[0] * 1_500).write(folder)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1_024, limits[1]))
    try:
        database = Database(folder)
        assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] == 1_024
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert list(database.records(database.targets_of_segment(1_499))) == random_records("p", 4)


def test_an_array_outlives_its_database_and_its_file(folder):
    database = Database(folder)
    (letters,) = database.sequences.arrays(database.targets(np.array([3])))
    del database
    shutil.rmtree(folder)
    assert letters.tobytes().decode() == random_records("p", 4)[3].sequence
