"""Two shards behind real server processes, which are killed, frozen, restarted and outrun."""

import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from itertools import count

import grpc
import psutil
import pytest

from plmsearch import Client, Fasta, Record
from plmsearch.database.database import Database
from plmsearch.errors import DeadlineError, OverloadError, StateError, UnavailableError
from plmsearch.hits import SearchOptions
from plmsearch.proteins.annotations import Annotations
from plmsearch.rpc import messages
from plmsearch.rpc.addresses import Address
from plmsearch.v1 import gateway_pb2, gateway_pb2_grpc
from plmsearch_gateway.build.build import add, build
from plmsearch_gateway.build.parts import BuildInputs
from plmsearch_gateway.remote.stubs import RemoteEmbedder
from support import QUERIES, TARGETS, Server, eventually, peers, random_protein, run

EVERYTHING = {"evalue": float("inf"), "exhaustive": True}


@pytest.fixture(scope="module")
def sharded(tmp_path_factory, database, local):
    annotations = Annotations({record.id: record.families for record in database})
    inputs = BuildInputs([Fasta(TARGETS)], database.model, annotations, None, database.clan_table, shards=2)
    local.databases.add(built := build(tmp_path_factory.mktemp("faults") / "sharded", inputs, local.workers))
    return built


@pytest.fixture(scope="module")
def growing(tmp_path_factory, sharded):
    return shutil.copytree(sharded.folder, tmp_path_factory.mktemp("faults") / "growing")


@pytest.fixture(scope="module")
def running(sharded, growing):
    """Two of everything, but for shard 1 only one index and one aligner."""
    databases = "--db", sharded.folder, "--db", growing
    shares = {"embedder": [None] * 2, "index": ["0/2", "2/2", "1/2"], "aligner": ["0/2", "2/2", "1/2"]}
    with ExitStack() as stack:
        servers = {
            name: [stack.enter_context(Server(name, *databases, *(["--shard", s] if s else []))) for s in own]
            for name, own in shares.items()
        }
        options = peers(*(server for own in servers.values() for server in own))
        servers["gateway"] = [
            stack.enter_context(Server("gateway", *databases, *options, "--max-calls", 4)) for _ in "ab"
        ]
        yield servers


def is_known_to_be_up(server, gateway):
    up, lost = f"the {server.name} at {server.address} is up", f"lost the {server.name} at {server.address}:"
    return [entry["message"] for entry in gateway.log() if entry["message"].startswith((up, lost))][-1:] == [up]


@pytest.fixture
def cluster(running):
    """With every replica known to the gateways."""
    for gateway in running["gateway"]:
        for server in (server for name, own in running.items() for server in own if name != "gateway"):
            server.ready()
            eventually(partial(is_known_to_be_up, server, gateway))
        gateway.ready()
    return running


@pytest.fixture
def client(cluster):
    with Client(",".join(gateway.address for gateway in cluster["gateway"])) as connected:
        yield connected


@pytest.fixture(scope="module")
def stream(local, sharded, targets):
    """A second's worth of distinct queries, and their results."""
    queries = [Record(f"{cut} {t.id}", t.sequence[cut:]) for cut in (0, 1) for t in targets]
    return queries, list(local.pipeline.search(queries, "sharded"))


@pytest.mark.parametrize("options", [EVERYTHING, {"candidates": 6, "max_seqs": 6}, {"clans": "filter"}], ids=str)
def test_shards_change_no_hit(client, local, database, queries, options):
    queries = [*queries, *list(database)[:4]]  # some borrow clans, and some have their own
    expected = [result.hits for result in local.pipeline.search(queries, "examples", **options)]
    assert [result.hits for result in client.search(queries, "sharded", **options)] == expected


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM], ids=lambda each: each.name)
@pytest.mark.parametrize("name", ["embedder", "index", "aligner", "gateway"])
def test_a_second_replica_completes_the_stream(cluster, client, stream, name, fault):
    queries, expected = stream
    results = client.search(queries, "sharded")
    first, victim = next(results), cluster[name][0]
    if name == "embedder":
        (victim,) = (each for each in cluster[name] if each.metric("plmsearch_rpc_running_calls"))
    victim.process.send_signal(fault)
    try:
        assert [first, *results] == expected
        assert fault != signal.SIGTERM or victim.process.wait(60) == 0
    finally:
        victim.process.send_signal(signal.SIGCONT) if fault == signal.SIGSTOP else victim.restart()


@pytest.mark.parametrize("name", ["index", "aligner"])
def test_a_missing_shard_fails_by_name_and_the_rest_can_be_resumed(cluster, client, stream, name):
    (queries, expected), gateway, victim = stream, cluster["gateway"][0], cluster[name][2]
    with grpc.insecure_channel(gateway.address) as channel:
        call = gateway_pb2_grpc.GatewayServiceStub(channel).Search(
            messages.encode_search("sharded", queries, SearchOptions())
        )
        blocks = [next(call).block]
        victim.process.kill()
        with pytest.raises(grpc.RpcError, match=f"the {name} at"):
            blocks.extend(reply.block for reply in call)
    assert gateway.metric("plmsearch_gateway_replicas_up", peer=name) == 0
    victim.restart()
    done = list(messages.decode_results(queries, blocks))
    assert (blocks[-1].status, blocks[-1].ordinal) == (gateway_pb2.QUERY_STATUS_FAILED, len(done))
    victim.ready()
    assert done + list(client.search(queries[len(done) :], "sharded")) == expected


def test_sigterm_lets_a_call_finish_with_no_retry(cluster, stream):
    (queries, expected), gateway = stream, cluster["gateway"][0]
    with Client(gateway.address, retries=0) as client:
        results = client.search(queries, "sharded")
        first = next(results)
        gateway.process.terminate()
        assert [first, *results] == expected
    assert gateway.process.wait(60) == 0
    assert run("search", QUERIES, "sharded", "--server", gateway.address, "--retries", 0, check=False).returncode == 75
    gateway.restart()


def test_a_replica_that_joins_a_name_gets_traffic(cluster, model, monkeypatch):
    first, second = cluster["embedder"]
    found = [Address.parse(first.address)]
    monkeypatch.setattr("plmsearch_gateway.remote.replicas.resolve", lambda name: set(found))
    with closing(RemoteEmbedder([Address("embedder", 1)])) as remote:
        remote.wait()
        found.append(Address.parse(second.address))
        before = second.metric("plmsearch_embedder_residues_total")
        eventually(
            lambda: (
                list(remote.embed(model.fingerprint, ["MK"]))
                and second.metric("plmsearch_embedder_residues_total") > before
            )
        )


def test_an_addition_fails_no_query_and_mixes_no_states(client, local, growing, queries):
    old, results = Database(growing), []
    with ThreadPoolExecutor(1) as pool:
        adding = pool.submit(add, growing, BuildInputs([Fasta(QUERIES)], old.model), local.workers)
        while not adding.done():
            results += client.search(queries, "growing", **EVERYTHING)
    new = adding.result()
    results += client.search(queries, "growing", **EVERYTHING)
    results += client.search(queries, "growing", revision=old.revision, **EVERYTHING)
    assert {(result.revision, len(result.hits)) for result in results} == {
        (old.revision, len(old)),
        (new.revision, len(new)),
    }
    assert [result.revision for result in results[-5:-3]] == [new.revision, old.revision]
    with pytest.raises(StateError, match="has no revision"):
        list(client.search(queries, "growing", revision="0" * 16))


def bulk(rng):
    """A minute's work in one request."""
    return messages.encode_search(
        "sharded", [Record(str(n), random_protein(rng, 900)) for n in range(600)], SearchOptions()
    )


def busy(cluster):
    return sum(
        server.metric("plmsearch_rpc_running_calls") + server.metric("plmsearch_embedder_queued_tokens")
        for own in cluster.values()
        for server in own
    )


@pytest.mark.parametrize("timeout", [None, 1.5], ids=["cancelled", "deadline"])
def test_work_stops_at_every_stage_when_its_caller_leaves(cluster, rng, timeout):
    def embedded():
        return sum(server.metric("plmsearch_embedder_residues_total") for server in cluster["embedder"])

    before = embedded()
    with grpc.insecure_channel(cluster["gateway"][0].address) as channel:
        call = gateway_pb2_grpc.GatewayServiceStub(channel).Search(bulk(rng), timeout=timeout)
        if timeout:
            with pytest.raises(grpc.RpcError, match="DEADLINE_EXCEEDED"):
                list(call)
        else:
            next(call)
            call.cancel()
        eventually(lambda: not busy(cluster))
    assert embedded() - before < 60_000  # less than the embedder was given in its first call


def test_a_deadline_is_an_error_of_its_own(cluster, stream):
    with Client(cluster["gateway"][0].address, timeout=0.05) as client, pytest.raises(DeadlineError):
        list(client.search(stream[0], "sharded"))


def test_a_bulk_job_starves_no_single_query(cluster, client, queries, rng):
    gateway = cluster["gateway"][0]
    with grpc.insecure_channel(gateway.address) as channel:
        call = gateway_pb2_grpc.GatewayServiceStub(channel).Search(bulk(rng))
        next(call)
        before = gateway.metric("plmsearch_gateway_queries_total")
        assert all(next(client.search(queries[:1], "sharded")).hits for _ in cluster["embedder"])
        assert gateway.metric("plmsearch_gateway_queries_total") - before < 40  # the embedder holds 72 of the bulk's
        call.cancel()
    eventually(lambda: not busy(cluster))


def test_slow_readers_hold_no_more_memory_and_the_excess_is_refused(cluster, queries):
    gateway, request = (
        cluster["gateway"][0],
        messages.encode_search("sharded", queries[:1] * 20_000, SearchOptions(sequences=True, **EVERYTHING)),
    )
    with grpc.insecure_channel(gateway.address, [("grpc.http2.bdp_probe", 0)]) as channel:
        before, counted = psutil.Process(gateway.process.pid).memory_info().rss, []
        calls = [gateway_pb2_grpc.GatewayServiceStub(channel).Search(request) for _ in range(4)]
        assert all(next(call).block.hits for call in calls)
        for _ in count():
            counted.append(gateway.metric("plmsearch_gateway_queries_total"))
            if counted[-3:] == counted[-1:] * 3:
                break
            time.sleep(0.3)
        assert counted[-1] - counted[0] < 4_000  # all 80,000 results would be 1.5 GB
        assert psutil.Process(gateway.process.pid).memory_info().rss - before < 200e6
        with Client(gateway.address, retries=0) as client, pytest.raises(OverloadError, match="4 calls"):
            next(client.search(queries, "sharded"))
        with Client(gateway.address) as client, ThreadPoolExecutor(1) as pool:
            waiting = pool.submit(list, client.search(queries, "sharded"))
            eventually(lambda: gateway.metric("plmsearch_rpc_calls_total", grpc_code="RESOURCE_EXHAUSTED") >= 2)
            for call in calls:
                call.cancel()
            assert len(waiting.result()) == len(queries)


def test_an_unreachable_gateway_says_what_to_check(cluster):
    with Server("aligner") as stopped:
        address = stopped.address
    with Client(address, retries=1) as client, pytest.raises(UnavailableError, match="Check the address"):
        client.info()
