import gzip
import os
import subprocess
from io import BytesIO

import numpy as np
import pytest

from support import COMMAND, MODEL, QUERIES, rows, run, small_esm1b


def test_align_adds_the_papers_score(plmsearch):
    hits = rows(plmsearch("align", QUERIES, QUERIES, "--paired", "--scoring", "paper", "--model", MODEL).stdout)
    assert [(hit[0] == hit[1], hit[2], len(hit)) for hit in hits] == [(True, "1.000", 13)] * 4


def test_embed_writes_arrays_with_their_ids(plmsearch, tmp_path, queries):
    plmsearch("embed", QUERIES, "-o", "out.npz.gz", "--per-residue", "--model", MODEL)
    saved = np.load(BytesIO(gzip.decompress((tmp_path / "out.npz.gz").read_bytes())))
    assert saved["ids"].tolist() == [query.id for query in queries]
    assert saved["codes"].shape == (saved["lengths"].sum(), 64)
    np.testing.assert_allclose(np.linalg.norm(saved["vectors"], axis=1), np.ones(4), atol=1e-5)


def test_embed_skips_invalid_records_and_writes_a_whole_archive_when_the_shell_appends(tmp_path):
    (tmp_path / "in.fa").write_text(">broken\nMK?V\n>a\nMKVLAAG\n")
    with (tmp_path / "out.npz").open("ab") as file:
        command = [*COMMAND, "embed", "in.fa", "-o", "-", "--skip-invalid", "--model", MODEL]
        subprocess.run(command, cwd=tmp_path, stdout=file, check=True)
    saved = np.load(tmp_path / "out.npz")
    assert (saved["ids"].tolist(), saved["lengths"].tolist(), saved["vectors"].shape) == (["a"], [7], (1, 128))


def test_embed_and_align_take_another_backbone(plmsearch, tmp_path, queries):
    small_esm1b(tmp_path)
    first_length = len(queries[0].sequence)
    plmsearch("embed", QUERIES, "-o", "second.npz", "--per-residue", "--backbone", tmp_path, "--layer", 2)
    saved = np.load("second.npz")
    assert saved["states"].shape == (saved["lengths"].sum(), 96)
    np.testing.assert_allclose(saved["vectors"][0], saved["states"][:first_length].mean(0, np.float32), atol=1e-5)

    plmsearch("embed", QUERIES, "-o", "last.npz", "--per-residue", "--backbone", tmp_path)
    last_states = np.load("last.npz")["states"][:first_length].astype(np.float32)
    options = ["--paired", "--scoring", "paper", "--mode", "global", "--model", MODEL, "--plot", "plot.png"]
    hits = rows(plmsearch("align", QUERIES, QUERIES, *options, "--backbone", tmp_path).stdout)
    assert float(hits[0][12]) == pytest.approx(np.square(last_states).sum(axis=1).mean(), rel=1e-3)
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_a_downloaded_model_works_with_no_hub(plmsearch, tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    command = ["embed", QUERIES, "-o", tmp_path / "out.npz", "--model", MODEL]
    failed = run(*command, check=False, env=offline)
    assert failed.returncode == 75
    assert "plmsearch model download" in failed.stderr
    plmsearch("model", "download", "models", "--model", MODEL)
    run(*command, env=offline | {"PLMSEARCH_MODELS": str(tmp_path / "models")})
    assert len(np.load(tmp_path / "out.npz")["ids"]) == 4
