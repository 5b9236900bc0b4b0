import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import psutil
import pytest

from plmsearch.proteins.records import Record
from support import COMMAND, MODEL, QUERIES, TARGETS, random_protein, rows, run, small_esm1b, started, write_fasta


def test_every_way_to_give_the_proteins_finds_the_same_hits(tmp_path, database):
    columns = "--format-output", "query,target", "-e", 0.01, "--clans", "off"
    expected = run("search", QUERIES, TARGETS, "--model", MODEL, *columns).stdout
    assert len(rows(expected)) > 8
    run("search", "-", database.folder, "-o", tmp_path / "out", *columns, stdin=QUERIES.read_text())
    assert (tmp_path / "out").read_text() == expected
    run("createdb", QUERIES, tmp_path / "queries", "--model", MODEL)
    assert run("search", tmp_path / "queries", database.folder, *columns).stdout == expected


def test_the_shortest_proteins_find_themselves(tmp_path, queries):
    path = write_fasta(tmp_path / "in.fa", [Record("enkephalin", "YGGFM"), Record("odd", "MXBZ*UOJW"), *queries])
    hits = rows(run("search", path, path, "--model", MODEL, "--max-seqs", 1, "-e", 0.1).stdout)
    assert [(query, identity) for query, target, identity, *_ in hits[:2] if query == target] == [
        ("enkephalin", "1.000"),
        ("odd", "1.000"),
    ]


def test_db_info(database, targets):
    facts = dict(line.split(":") for line in run("db", "info", database.folder).stdout.splitlines())
    assert (int(facts["proteins"]), int(facts["clans"]), facts["model"].split()[0]) == (len(targets), 2, MODEL)


def test_align_adds_the_papers_score():
    hits = rows(run("align", QUERIES, QUERIES, "--paired", "--scoring", "paper", "--model", MODEL).stdout)
    assert [(hit[0] == hit[1], hit[2], len(hit)) for hit in hits] == [(True, "1.000", 13)] * 4


def test_embed_and_align_take_another_backbone(tmp_path, queries):
    small_esm1b(tmp_path)
    run("embed", QUERIES, "-o", tmp_path / "out.npz", "--per-residue", "--backbone", tmp_path, "--layer", 2)
    saved = np.load(tmp_path / "out.npz")
    assert saved["states"].shape == (saved["lengths"].sum(), 96)
    np.testing.assert_allclose(
        saved["vectors"][0], saved["states"][: saved["lengths"][0]].mean(0, np.float32), atol=1e-5
    )
    run("embed", QUERIES, "-o", tmp_path / "out.npz", "--per-residue", "--backbone", tmp_path)
    last = np.load(tmp_path / "out.npz")["states"][: saved["lengths"][0]].astype(np.float32)
    options = "--paired", "--scoring", "paper", "--mode", "global", "--model", MODEL, "--plot", tmp_path / "plot.png"
    hits = rows(run("align", QUERIES, QUERIES, *options, "--backbone", tmp_path).stdout)
    assert float(hits[0][12]) == pytest.approx(np.square(last).sum(axis=1).mean(), rel=1e-3)
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_a_downloaded_model_works_with_no_hub(tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    command = "embed", QUERIES, "-o", tmp_path / "out.npz", "--model", MODEL
    failed = run(*command, check=False, env=offline)
    assert (failed.returncode, "plmsearch model download" in failed.stderr) == (75, True)
    run("model", "download", tmp_path / "models", "--model", MODEL)
    run(*command, env=offline | {"PLMSEARCH_MODELS": str(tmp_path / "models")})
    assert len(np.load(tmp_path / "out.npz")["ids"]) == 4


def test_a_large_fasta_target_first_says_its_cost(tmp_path, rng):
    path = write_fasta(tmp_path / "in.fa", [Record(str(n), random_protein(rng, 200)) for n in range(500)])
    with started("search", QUERIES, path, "--model", MODEL) as process:
        assert re.search(r"500 proteins will take about \d+ min and 7 MB.*createdb", process.stderr.readline())
        process.terminate()
        assert process.wait() == 130


def test_a_35000_residue_protein_and_a_peptide_find_themselves(tmp_path, rng):
    path = write_fasta(tmp_path / "in.fa", [Record("titin", random_protein(rng, 35_000)), Record("five", "YGGFM")])
    with started("search", path, path, "--model", MODEL, "--max-seqs", 1, "-q", "-o", tmp_path / "out") as process:
        peak = 0
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, psutil.Process(process.pid).memory_info().rss)
            time.sleep(0.05)
    assert [hit[:4] for hit in rows((tmp_path / "out").read_text())] == [
        ["titin", "titin", "1.000", "35000"],
        ["five", "five", "1.000", "5"],
    ]
    assert peak < 2 * 2**30  # a whole table of flags would take 29 GB


def test_kernels_are_cached_when_the_usual_folder_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "file/cache"), "TMPDIR": str(tmp_path)}
    code = "from plmsearch_lab.data.cigars import columns; columns(['1M'], [0], [0])"
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)
    assert list(tmp_path.glob("plmsearch-*/*/*.nbi"))


def test_embed_writes_arrays_with_their_ids(tmp_path, queries):
    run("embed", QUERIES, "-o", tmp_path / "out.npz", "--per-residue", "--model", MODEL)
    saved = np.load(tmp_path / "out.npz")
    assert saved["ids"].tolist() == [query.id for query in queries]
    assert saved["codes"].shape == (saved["lengths"].sum(), 64)
    np.testing.assert_allclose(np.linalg.norm(saved["vectors"], axis=1), np.ones(4), atol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("search bad.fa good.fa -o out", "bad.fa: record 2 (second): '3' at position 2 is not an amino acid"),
        ("search good.fa missing.fa -o out", "missing.fa: No such file"),
        ("search good.fa . -o out", ".: not a database"),
        ("search good.fa good.fa -o good.fa", "would be overwritten"),
        ("search good.fa good.fa -o nowhere/out", "nowhere/out: cannot be written"),
        ("search good.fa good.fa -o out --format-output query,evalu", "did you mean evalue?"),
        ("search good.fa good.fa -o out --no-align --format-output qaln", "needs an alignment"),
        ("search good.fa good.fa -o out --max-seq 3", "--max-seqs"),
        ("search good.fa good.fa -o out -e nan", "evalue must be zero or more"),
        ("search good.fa good.fa -o out --model esm3", "no model 'esm3'"),
        ("search good.fa good.fa -o out --device tpu", "device 'tpu' is not available"),
        ("search good.fa good.fa -o out --pfam good.fa", "good.fa: cannot be read as Pfam profiles"),
        ("search good.fa db -o out --server nonsense", "HOST:PORT"),
        ("createdb good.fa bad.fa out", "bad.fa: record 2"),
        ("align good.fa bad.fa -o out", "bad.fa: record 2"),
        ("embed bad.fa -o out", "bad.fa: record 2"),
        ("serve index", "give --db"),
        ("serve all --listen 0.0.0.0:1", "needs TLS and authentication"),
        ("serve aligner --listen [::]:1 --tls-cert good.fa --tls-key good.fa", "--tls-ca, or --insecure"),
        ("serve all --tls-cert good.fa --tls-key good.fa", "are not a certificate"),
        ("serve all --tokens good.fa", "16 characters"),
        ("search good.fa good.fa -o out --min-seq-id 30", "a fraction from 0 to 1"),
        ("search good.fa good.fa -o out -c 0.5 --no-align", "need an alignment"),
        ("align good.fa good.fa -o out --plot out.jpg", "must end in .png"),
        ("embed good.fa -o out --backbone ./nowhere", "no such folder"),
        ("createdb good.fa out --shards 2", "need as many proteins"),
        ("train . -o out", "holds no PDB or mmCIF file"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_no_file(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "good.fa").write_text(">first\nMKV\n")
    (tmp_path / "bad.fa").write_text(">first\nMKV\n>second one\nM3V\n")
    done = run(*arguments.split(), check=False)
    assert (done.returncode in (1, 2), done.stdout, len(done.stderr.splitlines())) == (True, "", 1), done.stderr
    assert message in done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bad.fa", "good.fa"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_search_leaves_no_file(tmp_path, database, stop):
    with started("search", TARGETS, database.folder, "-o", tmp_path / "out") as process:
        assert "searching" in process.stderr.read(12)
        process.send_signal(stop)
        assert process.stderr.read().endswith("error: interrupted\n")
        assert (process.wait(), list(tmp_path.iterdir())) == (130, [])


def test_a_closed_pipe_ends_a_search_quietly(database):
    command = [*COMMAND, "search", database.folder, database.folder, "-q"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_help_and_the_client_load_neither_torch_nor_numba():
    code = "import sys, plmsearch.client, plmsearch_gateway.cli, plmsearch_lab.training.cli\n"
    code += "print({'torch', 'numba'} & {*sys.modules})"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
