import resource
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyhmmer
import pytest
from filelock import FileLock

from fake_builds import FakeEmbedder, fake_workers, flip_bit, inputs_of, interrupted, random_records
from plmsearch.database.database import Database
from plmsearch.errors import InputError, NotFoundError, StateError
from plmsearch.proteins.fasta import Fasta
from plmsearch.proteins.records import Record
from plmsearch_gateway.build.build import add, build, build_shard, seal
from plmsearch_gateway.build.parts import BuildInputs
from support import MODEL, QUERIES, TARGETS, rows, run, started, write_fasta

KILLS = 4  # of each command


@pytest.fixture
def halves(tmp_path, targets):
    """Rounds of the targets, each a residue shorter, so that each half has two segments."""
    records = [Record(f"{cut}{t.header}", t.sequence[cut:]) for cut in range(4) for t in targets]
    return [write_fasta(tmp_path / f"{n}.fa", half) for n, half in enumerate((records[::2], records[1::2]))]


def contents(folder):
    return [
        (record, stored.codes.tobytes(), stored.vectors.tobytes()) for record, stored in Database(folder).embedded()
    ]


def test_builds_and_additions_survive_being_killed_at_any_moment(tmp_path, halves, everything, rng):
    def command(step, folder):
        arguments = ("db", "add", folder, halves[1]) if step else ("createdb", halves[0], folder, "--model", MODEL)
        return *arguments, "--server", everything.address

    folder = tmp_path / "db"
    states = []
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


def test_a_build_resumes_after_its_last_segment(tmp_path, model, caplog):
    caplog.set_level("INFO")
    records = random_records("p", 100)
    inputs = inputs_of(tmp_path / "in.fa", records, model)
    workers = fake_workers(model)
    with pytest.raises(KeyboardInterrupt):
        build(tmp_path / "db", inputs, interrupted(fake_workers(model), after=90))
    for other in (inputs_of(tmp_path / "other.fa", records[1:], model), replace(inputs, shards=2)):
        with pytest.raises(StateError, match="unfinished build of other inputs"):
            build(tmp_path / "db", other, workers)
    assert list(build(tmp_path / "db", inputs, workers)) == records
    assert "resuming after 80 proteins" in caplog.text
    assert workers.embedder.embedded == [record.sequence for record in records[80:]]


def test_a_full_disk_is_named_and_leaves_the_old_state_whole(tmp_path, database, everything):
    """A limit on the size of files stands in for it."""
    folder = shutil.copytree(database.folder, tmp_path / "db")
    command = "db", "add", folder, QUERIES, "--server", everything.address
    failed = run(*command, check=False, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**4, 10**4)))
    assert failed.returncode == 1
    assert "000000.safetensors: cannot be written: File too large" in failed.stderr
    assert contents(folder) == contents(database.folder)
    assert not list(folder.rglob("*.partial"))
    run(*command)
    assert list(Database(folder)) == [*database, *Fasta(QUERIES)]


@pytest.mark.parametrize("change", ["cut", "replaced"])
def test_a_fasta_file_that_changes_seals_nothing_and_the_build_can_be_finished(tmp_path, model, change):
    records = random_records("p", 100)
    inputs = inputs_of(tmp_path / "in.fa", records, model, shards=2)
    workers = fake_workers(model)

    def build_graphs_and_change_the_file(*arguments):
        write_fasta(tmp_path / "in.fa", records[:70] if change == "cut" else random_records("q", 100))
        return workers.build_graphs(*arguments)

    with pytest.raises(InputError, match=r"in\.fa: .*changed"):
        build(tmp_path / "db", inputs, workers._replace(build_graphs=build_graphs_and_change_the_file))
    with pytest.raises(StateError, match="unfinished"):
        Database(tmp_path / "db")
    assert list(build(tmp_path / "db", inputs_of(tmp_path / "in.fa", records, model, shards=2), workers)) == records


def test_a_pfam_file_that_changes_seals_nothing(tmp_path, model):
    (tmp_path / "Pfam.hmm").write_text("the profiles")
    inputs = inputs_of(tmp_path / "in.fa", random_records("p", 3), model, pfam=tmp_path / "Pfam.hmm")

    class LoadingOtherProfiles(FakeEmbedder):
        def embed(self, *arguments, **options):
            (tmp_path / "Pfam.hmm").write_text("other profiles")
            return super().embed(*arguments, **options)

    with pytest.raises(InputError, match=r"Pfam\.hmm: changed"):
        build(tmp_path / "db", inputs, fake_workers(model)._replace(embedder=LoadingOtherProfiles(model)))
    assert not list(tmp_path.glob("db/parts/*/*.safetensors"))


def test_a_resumed_build_keeps_no_segment_of_other_proteins(tmp_path, model):
    records = random_records("p", 200)
    inputs = inputs_of(tmp_path / "in.fa", records, model, shards=2)
    build_shard(tmp_path / "db", inputs, fake_workers(model), 0)
    (part,) = tmp_path.glob("db/parts/*")
    (part / "receipt.json").unlink()
    shutil.copyfile(part / "000000.safetensors", part / "000001.safetensors")
    (tmp_path / "db/unfinished.json").write_text("damaged")

    workers = fake_workers(model)
    assert list(build(tmp_path / "db", inputs, workers)) == records
    assert workers.embedder.embedded == [record.sequence for record in records[40:80] + records[100:]]


def test_the_commands_find_and_repair_damage(tmp_path, everything):
    folder = tmp_path / "db"
    createdb = "createdb", QUERIES, folder, "--model", MODEL, "--server", everything.address
    run(*createdb)
    flip_bit(folder / "model/heads.safetensors")
    for command in [("db", "verify", folder), ("db", "add", folder, TARGETS)]:
        failed = run(*command, check=False)
        assert failed.returncode == 1
        assert "model/heads.safetensors is damaged" in failed.stderr.splitlines()[-1]
    assert "repaired model/heads.safetensors" in run(*createdb).stderr
    assert "are whole" in run("db", "verify", folder).stdout


def test_shards_built_apart_seal_into_the_same_database(tmp_path, model):
    inputs = inputs_of(tmp_path / "in.fa", random_records("p", 100), model, shards=2)

    def build_one(name, shard):
        return build_shard(tmp_path / name, inputs, fake_workers(model), shard)

    whole = build(tmp_path / "whole", inputs, fake_workers(model))
    with ThreadPoolExecutor() as pool:
        list(pool.map(build_one, ["shared", "shared", "a", "b"], [0, 1, 0, 1]))
    with pytest.raises(StateError, match="not built yet: 1"):
        seal(tmp_path / "a")
    shutil.copytree(tmp_path / "b/parts", tmp_path / "a/parts", dirs_exist_ok=True)
    assert seal(tmp_path / "a").revision == Database(tmp_path / "shared").revision == whole.revision


@pytest.mark.parametrize("lengths", [[900, 1, 1], [1, 1, 900], [1, 900, 1, 1], [5] * 10])
def test_no_shard_is_empty(tmp_path, model, lengths):
    fasta = Fasta(write_fasta(tmp_path / "in.fa", [Record(str(n), "M" * length) for n, length in enumerate(lengths)]))
    spans = [BuildInputs([fasta], model, shards=3).shard_ordinals(shard).tolist() for shard in range(3)]
    assert all(spans)
    assert [n for span in spans for n in span] == list(range(len(lengths)))


def test_a_build_overwrites_nothing(tmp_path, database, model):
    inputs = BuildInputs([Fasta(QUERIES)], model)
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "busy").mkdir()
    with FileLock(tmp_path / "busy/.lock"):
        for folder, cause in [
            (tmp_path, "exists and is not a database"),
            (tmp_path / "notes.txt", "exists and is not a database"),
            (database.folder, "a database of other inputs"),
            (tmp_path / "busy", "another command"),
        ]:
            with pytest.raises((InputError, StateError), match=cause):
                build(folder, inputs, fake_workers(model))
    with FileLock(database.folder / ".lock"), pytest.raises(StateError, match="another command"):
        add(database.folder, inputs, fake_workers(model))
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
