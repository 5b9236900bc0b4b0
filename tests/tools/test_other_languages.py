"""These tests call the gateway from other languages. They need grpcurl, and npm with its registry."""

import json
import shutil
import subprocess

import pytest

from plmsearch import Client
from support import ROOT, code_blocks, rows


def shell(command, folder=ROOT):
    done = subprocess.run(command, shell=True, cwd=folder, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    """The installed JavaScript example, in a folder that has the protos and nothing else of the project."""
    root = tmp_path_factory.mktemp("node")
    for name in ("examples/node", "protos"):
        shutil.copytree(ROOT / name, root / name)
    shell("npm install --no-audit --no-fund", root / "examples/node")
    return root / "examples/node"


def test_the_protos_pass_buf_lint(node):
    assert shell("npx buf lint ../../protos", node) == ""


def test_a_generated_javascript_client_gets_the_same_hits(node, everything, queries):
    shell("npx buf generate ../../protos", node)
    output = shell(f"node search.js http://{everything.address} examples {queries[2].sequence}", node)
    with Client(everything.address) as client:
        (expected,) = client.search(queries[2:3], "examples", evalue=0.01)
    printed = [(header, float(evalue)) for header, evalue in rows(output)]
    assert printed == [(hit.header, hsp.evalue) for hit in expected.hits for hsp in hit.hsps] != []


def test_the_grpcurl_example_runs_through_reflection(everything):
    (command,) = (code for code in code_blocks("docs/api.md", "sh") if code.startswith("grpcurl"))
    block = json.loads(shell(command.replace("localhost:7400", everything.address)))["block"]
    assert block["status"] == "QUERY_STATUS_COMPLETE"
    assert "glutaredoxin" in block["hits"][0]["header"].lower()
