"""These tests serve two shards from real processes, and then kill, freeze, restart and overload them."""

import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial

import grpc
import psutil
import pytest

from plmsearch import Client, Fasta, Record
from plmsearch.database.database import Database
from plmsearch.errors import DeadlineError, NotFoundError, OverloadError, StateError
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
    built = build(tmp_path_factory.mktemp("faults") / "sharded", inputs, local.workers)
    local.databases.add(built)
    return built


@pytest.fixture(scope="module")
def growing(tmp_path_factory, sharded):
    return shutil.copytree(sharded.folder, tmp_path_factory.mktemp("faults") / "growing")


@pytest.fixture(scope="module")
def running(sharded, growing):
    """Two replicas of everything, except that shard 1 has only one index and one aligner.

    The second gateway lacks the database `growing`, as do the second index and aligner of shard 0.
    """
    only_sharded = ["--db", sharded.folder]
    both = [*only_sharded, "--db", growing]
    shard_options = [[*both, "--shard", "0/2"], [*only_sharded, "--shard", "2/2"], [*both, "--shard", "1/2"]]
    with ExitStack() as stack:

        def start(name, option_lists):
            return [stack.enter_context(Server(name, *options)) for options in option_lists]

        servers = {
            "embedder": start("embedder", [both, both]),
            "index": start("index", shard_options),
            "aligner": start("aligner", shard_options),
        }
        gateway_options = [*peers(*inner_servers(servers)), "--max-calls", 4]
        servers["gateway"] = start("gateway", [both + gateway_options, only_sharded + gateway_options])
        yield servers


def inner_servers(servers):
    return [*servers["embedder"], *servers["index"], *servers["aligner"]]


def is_known_to_be_up(server, gateway):
    """Return whether the gateway's last word on a server is that it is up."""
    up = f"the {server.name} at {server.address} is up"
    lost = f"lost the {server.name} at {server.address}:"
    verdicts = [entry["message"] for entry in gateway.log() if entry["message"].startswith((up, lost))]
    return verdicts[-1:] == [up]


@pytest.fixture
def cluster(running):
    """The running servers, once both gateways know every replica to be up."""
    for gateway in running["gateway"]:
        for server in inner_servers(running):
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
    queries = [Record(f"{cut} {target.id}", target.sequence[cut:]) for cut in (0, 1) for target in targets]
    return queries, list(local.pipeline.search(queries, "sharded"))


@pytest.mark.parametrize("options", [EVERYTHING, {"candidates": 6, "max_seqs": 6}, {"clans": "filter"}], ids=str)
def test_shards_change_no_hit(client, local, database, queries, options):
    queries = [*queries, *list(database)[:4]]  # the first get their clans by transfer, and the rest have their own
    expected = [result.hits for result in local.pipeline.search(queries, "examples", **options)]
    assert [result.hits for result in client.search(queries, "sharded", **options)] == expected


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM], ids=lambda fault: fault.name)
@pytest.mark.parametrize("name", ["embedder", "index", "aligner", "gateway"])
def test_a_second_replica_completes_the_stream(cluster, client, stream, name, fault):
    queries, expected = stream
    results = client.search(queries, "sharded")
    first = next(results)
    victim = cluster[name][0]
    if name == "embedder":
        (victim,) = (server for server in cluster[name] if server.metric("plmsearch_rpc_running_calls"))
    victim.process.send_signal(fault)
    try:
        assert [first, *results] == expected
        assert fault != signal.SIGTERM or victim.process.wait(60) == 0
    finally:
        if fault == signal.SIGSTOP:
            victim.process.send_signal(signal.SIGCONT)
        else:
            victim.restart()


@pytest.mark.parametrize("name", ["index", "aligner"])
def test_a_missing_shard_fails_by_name_and_the_rest_can_be_resumed(cluster, client, stream, name):
    queries, expected = stream
    gateway = cluster["gateway"][0]
    victim = cluster[name][2]
    assert gateway.metric("plmsearch_gateway_replicas_up", peer=name) == 1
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
    assert blocks[-1].cause == dict(call.trailing_metadata())["plmsearch-cause"] == "unavailable"
    victim.ready()
    assert done + list(client.search(queries[len(done) :], "sharded")) == expected


def test_sigterm_lets_a_call_finish_with_no_retry(cluster, stream):
    queries, expected = stream
    gateway = cluster["gateway"][0]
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
    resolved = [Address.parse(first.address)]
    monkeypatch.setattr("plmsearch_gateway.remote.replicas.resolve", lambda name: set(resolved))
    with closing(RemoteEmbedder([Address("embedder", 1)])) as remote:
        remote.wait()
        resolved.append(Address.parse(second.address))
        before = second.metric("plmsearch_embedder_residues_total")

        def second_gets_a_call():
            list(remote.embed(model.fingerprint, ["MK"]))
            return second.metric("plmsearch_embedder_residues_total") > before

        eventually(second_gets_a_call)


def test_servers_that_lack_a_database_fail_none_of_its_queries(cluster, local, sharded, queries):
    whole, lacking = cluster["gateway"]
    expected = [result.hits for result in local.pipeline.search(queries, "sharded")]
    with Client(f"{lacking.address},{whole.address}", retries=0) as client:
        for _ in range(3):
            results = client.search(queries, "growing", revision=sharded.revision)
            assert [result.hits for result in results] == expected
        for server in (lacking, cluster["index"][1]):
            eventually(partial(server.metric, "plmsearch_rpc_calls_total", grpc_code="NOT_FOUND"))
        with pytest.raises(NotFoundError, match="no database is named 'other'"):
            next(client.search(queries, "other"))


def test_an_addition_fails_no_query_and_mixes_no_states(client, local, growing, queries):
    old = Database(growing)
    results = []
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


def bulk_request(rng):
    """Return a request that holds a minute's work."""
    queries = [Record(str(number), random_protein(rng, 900)) for number in range(600)]
    return messages.encode_search("sharded", queries, SearchOptions())


def is_busy(cluster):
    """Return whether any server has a call running or work queued."""
    return any(
        server.metric("plmsearch_rpc_running_calls") or server.metric("plmsearch_embedder_queued_tokens")
        for server in [*cluster["gateway"], *inner_servers(cluster)]
    )


@pytest.mark.parametrize("timeout", [None, 1.5], ids=["cancelled", "deadline"])
def test_work_stops_at_every_stage_when_its_caller_leaves(cluster, rng, timeout):
    def residues_embedded():
        return sum(server.metric("plmsearch_embedder_residues_total") for server in cluster["embedder"])

    before = residues_embedded()
    with grpc.insecure_channel(cluster["gateway"][0].address) as channel:
        call = gateway_pb2_grpc.GatewayServiceStub(channel).Search(bulk_request(rng), timeout=timeout)
        if timeout:
            with pytest.raises(grpc.RpcError, match="DEADLINE_EXCEEDED"):
                list(call)
        else:
            next(call)
            call.cancel()
        eventually(lambda: not is_busy(cluster))
    assert residues_embedded() - before < 60_000  # less than the embedder was given in its first call


def test_a_deadline_is_an_error_of_its_own(cluster, stream):
    with Client(cluster["gateway"][0].address, timeout=0.05) as client, pytest.raises(DeadlineError):
        list(client.search(stream[0], "sharded"))


def test_a_bulk_job_starves_no_single_query(cluster, client, queries, rng):
    gateway = cluster["gateway"][0]
    with grpc.insecure_channel(gateway.address) as channel:
        call = gateway_pb2_grpc.GatewayServiceStub(channel).Search(bulk_request(rng))
        next(call)
        before = gateway.metric("plmsearch_gateway_queries_total")
        assert all(next(client.search(queries[:1], "sharded")).hits for _ in cluster["embedder"])
        assert gateway.metric("plmsearch_gateway_queries_total") - before < 40  # the embedder holds 72 of the bulk's
        call.cancel()
    eventually(lambda: not is_busy(cluster))


def queries_searched_until_stalled(gateway):
    """Return how many more queries the gateway searches before its count stands still."""
    counts = []
    while len(counts) < 3 or counts[-1] != counts[-3]:
        counts.append(gateway.metric("plmsearch_gateway_queries_total"))
        time.sleep(0.3)
    return counts[-1] - counts[0]


def test_slow_readers_hold_no_more_memory_and_the_excess_is_refused(cluster, queries):
    gateway = cluster["gateway"][0]
    request = messages.encode_search("sharded", queries[:1] * 20_000, SearchOptions(sequences=True, **EVERYTHING))
    with grpc.insecure_channel(gateway.address, [("grpc.http2.bdp_probe", 0)]) as channel:
        before = psutil.Process(gateway.process.pid).memory_info().rss
        calls = [gateway_pb2_grpc.GatewayServiceStub(channel).Search(request) for _ in range(4)]
        assert all(next(call).block.hits for call in calls)
        assert queries_searched_until_stalled(gateway) < 4_000  # all 80,000 results would be 1.5 GB
        assert psutil.Process(gateway.process.pid).memory_info().rss - before < 200e6
        with Client(gateway.address, retries=0) as client, pytest.raises(OverloadError, match="4 calls"):
            next(client.search(queries, "sharded"))
        with Client(gateway.address) as client, ThreadPoolExecutor(1) as pool:
            waiting = pool.submit(list, client.search(queries, "sharded"))
            eventually(lambda: gateway.metric("plmsearch_rpc_calls_total", grpc_code="RESOURCE_EXHAUSTED") >= 2)
            for call in calls:
                call.cancel()
            assert len(waiting.result()) == len(queries)
