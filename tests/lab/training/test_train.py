import logging

import pytest
from click.testing import CliRunner

from plmsearch.model.model import Model
from plmsearch.model.shipped import DEFAULT_MODEL
from plmsearch.proteins.fasta import Fasta
from plmsearch_gateway.build.build import build
from plmsearch_gateway.build.parts import BuildInputs
from plmsearch_gateway.wiring import Services
from plmsearch_lab.training import batches, predictor, vector_head
from plmsearch_lab.training.cli import train
from support import MODEL, QUERIES


@pytest.fixture(autouse=True)
def less_work(monkeypatch):
    """These tests follow the command's way to a model. `test_heads.py` checks that the heads learn."""
    monkeypatch.setattr(batches, "BATCH_ANCHORS", 2)
    monkeypatch.setattr(vector_head, "BATCH_ANCHORS", 32)
    monkeypatch.setattr(predictor, "PENALTIES", [1e-4])


@pytest.mark.parametrize("data", ["public_data", "user_data"])
def test_train_makes_a_model_that_searches(request, data, tmp_path, queries, caplog):
    caplog.set_level(logging.INFO, "plmsearch_lab")
    arguments = [request.getfixturevalue(data), "-o", tmp_path / "mine", "--model", MODEL, "--layer", 3]
    arguments += ["--steps", 40, "--cache", tmp_path / "cache", "--threads", 1]
    result = CliRunner().invoke(train, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0
    assert "sensitivity with alignment: family 1.000" in caplog.text

    model = Model.load(str(tmp_path / "mine"))
    has_default_clan_bits = model.clan_evidence == Model.load(DEFAULT_MODEL).clan_evidence
    assert has_default_clan_bits == (data == "user_data")

    with Services([model]) as services:
        services.databases.add(build(tmp_path / "db", BuildInputs([Fasta(QUERIES)], model), services.workers))
        best_hits = [result.hits[0] for result in services.pipeline.search(queries, "db")]
    assert [hit.id for hit in best_hits] == [query.id for query in queries]
    assert max(hit.evalue for hit in best_hits) < 1e-3
