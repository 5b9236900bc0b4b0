import resource
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import numpy as np
import pyhmmer
import pytest
from filelock import FileLock

from plmsearch.database.database import Database
from plmsearch.database.manifest import KEPT_REVISIONS
from plmsearch.errors import NotFoundError, StateError
from plmsearch.proteins.fasta import Fasta
from plmsearch.proteins.records import Record
from plmsearch_gateway import embedding
from plmsearch_gateway.build.build import add
from plmsearch_gateway.build.parts import BuildInputs
from plmsearch_index.cells import build_graphs
from support import MODEL, QUERIES, TARGETS, eventually, rows, run, started, write_fasta

KILLS = 10  # of each command


@pytest.fixture
def halves(tmp_path, targets):
    """Rounds of the targets, each a residue shorter, so that each half has two segments."""
    records = [Record(f"{cut}{t.header}", t.sequence[cut:]) for cut in range(4) for t in targets]
    return [write_fasta(tmp_path / f"{n}.fa", half) for n, half in enumerate((records[::2], records[1::2]))]


def contents(folder):
    return [(record, each.codes.tobytes(), each.vectors.tobytes()) for record, each in Database(folder).embedded()]


def test_builds_and_additions_survive_being_killed_at_any_moment(tmp_path, halves, everything, rng):
    def command(step, folder):
        arguments = ("db", "add", folder, halves[1]) if step else ("createdb", halves[0], folder, "--model", MODEL)
        return *arguments, "--server", everything.address

    folder, states = tmp_path / "db", []
    for step in (0, 1):
        start = time.monotonic()
        run(*command(step, tmp_path / "unbroken"))
        seconds = time.monotonic() - start
        states.append(contents(tmp_path / "unbroken"))
        for moment in np.sort(rng.uniform(0.15, 1, KILLS)):
            with started(*command(step, folder)) as process, suppress(subprocess.TimeoutExpired):
                process.wait(moment * seconds)
            if step or (folder / "manifest.json").exists():
                assert contents(folder) in states
            else:
                with pytest.raises((StateError, NotFoundError)):
                    Database(folder)
        run(*command(step, folder))
        assert Database(folder).revision == Database(tmp_path / "unbroken").revision
    assert "are whole" in run("db", "verify", folder).stdout
    assert not list(folder.rglob("*.partial"))


def test_a_build_resumes_after_its_last_segment(tmp_path, halves):
    folder = tmp_path / "db"
    with started("createdb", *halves, folder, "--model", MODEL):
        (first,) = eventually(lambda: list(folder.glob("parts/*/000000.safetensors")))
    written = first.stat().st_mtime_ns
    assert "other inputs" in run("createdb", QUERIES, folder, "--model", MODEL, check=False).stderr
    assert "resuming after" in run("createdb", *halves, folder, "--model", MODEL).stderr
    assert first.stat().st_mtime_ns == written
    assert list(Database(folder)) == [*Fasta(halves[0]), *Fasta(halves[1])]


def test_a_full_disk_leaves_the_old_state_whole(tmp_path, database, halves, everything):
    """A limit on the size of files stands in for it."""
    folder = shutil.copytree(database.folder, tmp_path / "db")
    command = "db", "add", folder, halves[0], "--server", everything.address
    failed = run(*command, check=False, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, 10**5)))
    assert (failed.returncode, "File too large" in failed.stderr) == (1, True)
    assert contents(folder) == contents(database.folder)
    assert not list(folder.rglob("*.partial"))
    run(*command)
    assert list(Database(folder)) == [*database, *Fasta(halves[0])]


def test_only_new_and_distinct_sequences_are_embedded(tmp_path, database, local, queries, monkeypatch):
    monkeypatch.setattr(embedding, "CALL_RESIDUES", 1)
    embedded, folder = [], shutil.copytree(database.folder, tmp_path / "db")

    class Counting:
        def embed(self, fingerprint, sequences, **options):
            embedded.extend(sequences)
            return local.embedder.embed(fingerprint, sequences, **options)

    inputs = BuildInputs([Fasta(QUERIES)] * 3, database.model)
    for _ in range(2):
        assert list(add(folder, inputs, local.workers._replace(embedder=Counting()))) == [*database, *queries * 3]
    assert embedded == [query.sequence for query in queries]
    assert contents(folder)[-4:] == contents(folder)[-8:-4]


def test_only_the_last_revisions_are_kept(tmp_path, database, local, targets):
    folder, revisions = shutil.copytree(database.folder, tmp_path / "db"), [database.revision]
    workers = local.workers._replace(build_graphs=partial(build_graphs, threads=1, fewest_vectors=1))
    for record in targets[: KEPT_REVISIONS + 2]:
        inputs = BuildInputs([Fasta(write_fasta(tmp_path / "in.fa", [record]))], database.model)
        revisions.append(add(folder, inputs, workers).revision)
    assert len(Database(folder, revisions[2])) == len(database) + 2
    with pytest.raises(StateError, match="has no revision"):
        Database(folder, revisions[1])
    assert "are whole" in run("db", "verify", folder).stdout


def test_verify_finds_a_flipped_bit_in_any_file(tmp_path, database):
    folder = shutil.copytree(database.folder, tmp_path / "db")
    for name in ("manifest.json", f"revisions/{database.revision}.json", *database.manifest.files):
        whole = (folder / name).read_bytes()
        middle = len(whole) // 2
        (folder / name).write_bytes(whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :])
        failed = run("db", "verify", folder, check=False)
        assert (failed.returncode, name in failed.stderr) == (1, True)
        (folder / name).write_bytes(whole)


def test_shards_built_apart_seal_into_the_same_database(tmp_path, everything):
    def create(name, *options):
        run(
            "createdb",
            TARGETS,
            tmp_path / name,
            "--model",
            MODEL,
            "--shards",
            2,
            "--server",
            everything.address,
            *options,
        )

    create("whole")
    with ThreadPoolExecutor() as pool:
        list(pool.map(create, ["shared", "shared", "a", "b"], ["--shard"] * 4, [0, 1, 0, 1]))
    assert "not built yet: 1" in run("db", "seal", tmp_path / "a", check=False).stderr
    shutil.copytree(tmp_path / "b/parts", tmp_path / "a/parts", dirs_exist_ok=True)
    run("db", "seal", tmp_path / "a")
    assert len({Database(tmp_path / name).revision for name in ("whole", "shared", "a")}) == 1


@pytest.mark.parametrize("lengths", [[900, 1, 1], [1, 1, 900], [1, 900, 1, 1], [5] * 10])
def test_no_shard_is_empty(tmp_path, model, lengths):
    fasta = Fasta(write_fasta(tmp_path / "in.fa", [Record(str(n), "M" * each) for n, each in enumerate(lengths)]))
    spans = [range(*BuildInputs([fasta], model, shards=3).span(shard)) for shard in range(3)]
    assert all(spans)
    assert [n for span in spans for n in span] == list(range(len(lengths)))


def test_a_build_overwrites_nothing(tmp_path, database):
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "busy").mkdir()
    with FileLock(tmp_path / "busy/.lock"):
        for folder, cause in [
            (tmp_path, "exists and is not a database"),
            (tmp_path / "notes.txt", "exists and is not a database"),
            (database.folder, "a database of other inputs"),
            (tmp_path / "busy", "another command"),
        ]:
            assert cause in run("createdb", QUERIES, folder, "--model", MODEL, check=False).stderr
    with FileLock(database.folder / ".lock"):
        assert "another command" in run("db", "add", database.folder, QUERIES, check=False).stderr
    assert (tmp_path / "notes.txt").read_text() == "mine"
    assert Database(database.folder).revision == database.revision


def test_pfam_profiles_give_targets_and_queries_their_clans(tmp_path, queries):
    alphabet = pyhmmer.easel.Alphabet.amino()
    ras = pyhmmer.easel.TextSequence(name="Ras", sequence=queries[2].sequence).digitize(alphabet)
    hmm, *_ = pyhmmer.plan7.Builder(alphabet).build(ras, pyhmmer.plan7.Background(alphabet))
    hmm.accession, hmm.cutoffs.gathering = "PF00071.25", (50, 50)
    with (tmp_path / "Ras.hmm").open("wb") as file:
        hmm.write(file)
    (tmp_path / "clans.tsv").write_text("PF00071\tCL0023\n")
    pfam = "--pfam", tmp_path / "Ras.hmm"

    run("createdb", TARGETS, tmp_path / "db", "--model", MODEL, *pfam, "--clan-table", tmp_path / "clans.tsv")
    hits = rows(run("search", QUERIES, tmp_path / "db", *pfam, "--format-output", "query,theader,clans").stdout)
    sharing = [(query, " Ras-" in header, clans) for query, header, clans in hits if clans != "-"]
    assert sharing == [(queries[2].id, True, "CL0023")] * 3
