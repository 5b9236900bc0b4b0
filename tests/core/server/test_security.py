"""TLS and tokens, with real server processes."""

import os
import shutil
import subprocess
from contextlib import ExitStack

import pytest

from plmsearch import Client
from plmsearch.errors import AccessError, UnavailableError
from plmsearch.rpc.peer import Peer
from plmsearch.rpc.security import Tls
from plmsearch.v1 import index_pb2, index_pb2_grpc
from support import QUERIES, ROOT, Server, peers, rows, run


def make_secrets(folder):
    subprocess.run([ROOT / "k8s/make-secrets", folder], check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module")
def secrets(tmp_path_factory):
    return make_secrets(tmp_path_factory.mktemp("secrets"))


@pytest.fixture(scope="module")
def servers(secrets, database):
    options = [
        "--db",
        database.folder,
        "--tls-cert",
        secrets / "tls.crt",
        "--tls-key",
        secrets / "tls.key",
        "--tls-ca",
        secrets / "ca.crt",
    ]
    with ExitStack() as stack:
        running = {name: stack.enter_context(Server(name, *options)) for name in ("embedder", "index", "aligner")}
        gateway = stack.enter_context(
            Server("gateway", *options, "--tokens", secrets / "tokens", *peers(*running.values()))
        )
        yield running | {"gateway": gateway.ready()}


def test_the_authority_and_token_come_from_options_or_the_environment(servers, secrets):
    command = "search", QUERIES, "examples", "--server", servers["gateway"].address
    token = (secrets / "tokens").read_text()
    by_options = run(*command, "--ca", secrets / "ca.crt", "--token-file", secrets / "tokens").stdout
    environment = os.environ | {"PLMSEARCH_CA": str(secrets / "ca.crt"), "PLMSEARCH_TOKEN": token}
    assert rows(run(*command, env=environment).stdout) == rows(by_options) != []
    refused = run(*command, "--ca", secrets / "ca.crt", check=False)
    assert refused.returncode == 1
    assert "PLMSEARCH_TOKEN" in refused.stderr
    assert token.strip() not in "".join(line for server in servers.values() for line in server.lines)


def test_a_token_can_be_added_and_withdrawn_with_no_restart(servers, secrets):
    kept = (secrets / "tokens").read_text()
    with Client(servers["gateway"].address, ca=secrets / "ca.crt", token="a-second-long-token") as client:
        (secrets / "tokens").write_text(kept + "a-second-long-token\r\n")
        assert client.info().databases
        (secrets / "tokens").write_text(kept + "\n")
        with pytest.raises(AccessError):
            client.info()


def test_a_service_answers_only_a_certificate_from_its_authority(servers, secrets, tmp_path):
    def ask(tls):
        peer = Peer("index", servers["index"].address, tls and tls.for_client())
        return peer.call(index_pb2_grpc.IndexServiceStub(peer.channel).Info, index_pb2.IndexServiceInfoRequest())

    other = make_secrets(tmp_path)
    ca = secrets / "ca.crt"
    assert ask(Tls(secrets / "tls.crt", secrets / "tls.key", ca)).databases
    for tls in (None, Tls(ca=ca), Tls(other / "tls.crt", other / "tls.key", ca)):
        with pytest.raises(UnavailableError):
            ask(tls)


def test_a_new_certificate_is_served_with_no_restart(tmp_path, database):
    old = make_secrets(tmp_path / "old")
    new = make_secrets(tmp_path / "new")
    with Server("all", "--db", database.folder, "--tls-cert", old / "tls.crt", "--tls-key", old / "tls.key") as server:
        with Client(server.ready().address, ca=new / "ca.crt", retries=0) as client, pytest.raises(UnavailableError):
            client.info()
        shutil.copytree(new, old, dirs_exist_ok=True)
        with Client(server.address, ca=new / "ca.crt") as client:
            assert client.info().databases


def test_serve_all_says_why_it_takes_no_authority():
    refused = run("serve", "all", "--tls-ca", QUERIES, check=False)
    assert refused.returncode == 1
    assert "whose services share a process" in refused.stderr
