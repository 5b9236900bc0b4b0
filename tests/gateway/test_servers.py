"""Real server processes on loopback."""

import inspect
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace

import grpc
import numpy as np
import pytest
from google.protobuf import descriptor_pool, message_factory
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from fake_proteins import unrelated
from plmsearch import Client, Record
from plmsearch.contracts import IndexQuery
from plmsearch.errors import InputError, NotFoundError, StateError, UnavailableError
from plmsearch.hits import SearchOptions
from plmsearch.model.alignment_table import no_regions
from plmsearch.rpc import messages
from plmsearch.rpc.addresses import Address
from plmsearch.v1 import gateway_pb2, gateway_pb2_grpc
from plmsearch_gateway.local_client import LocalClient
from plmsearch_gateway.remote.stubs import RemoteAligner, RemoteIndex
from support import MODEL, QUERIES, Server, eventually, peers, rows, run, unit_rows

INNER_SERVICES = "embedder", "index", "aligner"


def health(server):
    with grpc.insecure_channel(server.address) as channel:
        response = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), timeout=30)
    return health_pb2.HealthCheckResponse.ServingStatus.Name(response.status)


@pytest.fixture(scope="module")
def servers(database):
    with ExitStack() as stack:
        running = {name: stack.enter_context(Server(name, "--db", database.folder)) for name in INNER_SERVICES}
        running["gateway"] = stack.enter_context(Server("gateway", "--db", database.folder, *peers(*running.values())))
        running["gateway"].ready()
        yield running


@pytest.fixture
def client(servers):
    with Client(servers["gateway"].address) as connected:
        yield connected


@pytest.mark.parametrize(
    "options", [{}, {"sequences": True, "clans": "filter"}, {"align": False, "max_seqs": 3}, {"evalue": 0}], ids=str
)
def test_four_processes_give_the_embedded_hits(client, local, queries, options):
    queries = [replace(queries[0], families=("PF00042",)), *queries[1:]]
    assert list(client.search(queries, "examples", **options)) == list(
        local.pipeline.search(queries, "examples", **options)
    )


@pytest.mark.parametrize("options", [{}, {"paired": True, "mode": "global"}, {"scoring": "paper"}], ids=str)
def test_remote_alignments_are_the_embedded_ones(client, local, queries, targets, options):
    proteins = queries[:2], targets[:2]
    assert list(client.align(*proteins, **options)) == list(local.pipeline.align(*proteins, **options))


def test_further_alignments_come_through_four_processes(client, local, targets):
    repeats = [Record("repeats", targets[0].sequence * 3)]
    (result,) = client.search(repeats, "examples")
    assert (result.hits[0].id, len(result.hits[0].hsps)) == (targets[0].id, 3)
    assert [result] == list(local.pipeline.search(repeats, "examples"))
    (pair,) = client.align(repeats, targets[:1])
    assert [hsp.alignment for hsp in pair.hits[0].hsps] == [hsp.alignment for hsp in result.hits[0].hsps]


def test_remote_embeddings_are_the_embedded_ones(client, local, queries):
    for (query, remote), (_, here) in zip(client.embed(queries), local.pipeline.embed(queries), strict=True):
        assert len(remote.codes) == len(query.sequence)
        np.testing.assert_equal(vars(remote), vars(here))


def test_callers_that_share_batches_get_their_own_hits(client, queries):
    def significant(query):
        return {hit.id: hit.bits for hit in next(client.search([query], "examples", evalue=0.01)).hits}

    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(significant, queries * 2))
    assert together == [significant(query) for query in queries] * 2


def test_the_command_line_searches_through_a_gateway(servers, database):
    remote = run("search", QUERIES, "examples", "--server", servers["gateway"].address).stdout
    assert rows(remote) == rows(run("search", QUERIES, database.folder).stdout) != []


@pytest.mark.parametrize("name", [*INNER_SERVICES, "gateway"])
def test_each_service_has_health_reflection_info_and_metrics(servers, name):
    server = servers[name]
    service = f"plmsearch.v1.{name.title()}Service"
    assert health(server) == "SERVING"
    with grpc.insecure_channel(server.address) as channel:
        reflected = ProtoReflectionDescriptorDatabase(channel)
        assert service in reflected.get_services()
        info = descriptor_pool.DescriptorPool(reflected).FindServiceByName(service).methods_by_name["Info"]
        reply = message_factory.GetMessageClass(info.output_type).FromString(
            channel.unary_unary(f"/{service}/Info")(b"")
        )
    assert MODEL in str(reply)
    labels = {"grpc_code": "OK", "grpc_method": "Info", "grpc_service": f"{name.title()}Service"}
    assert server.metric("plmsearch_rpc_calls_total", **labels) >= 1


@pytest.mark.parametrize(
    ("fields", "code", "message"),
    [
        ({"database": "other"}, "NOT_FOUND", "served: examples"),
        ({"queries": []}, "INVALID_ARGUMENT", "no protein"),
        ({"queries": [{"header": "q", "sequence": "M?"}]}, "INVALID_ARGUMENT", "record 1 (q): '?' at position 2"),
        ({"queries": [{"header": "q", "sequence": "M" * 50_001}]}, "INVALID_ARGUMENT", "over the limit"),
        ({"queries": [{"header": "q", "sequence": "ATGGCGTTAC" * 9}]}, "INVALID_ARGUMENT", "is DNA"),
        ({"queries": [{"header": "q", "sequence": "M" * 40_000_000}]}, "RESOURCE_EXHAUSTED", "larger than max"),
        ({"revision": "0" * 16}, "FAILED_PRECONDITION", "has no revision"),
        ({"max_seqs": 0}, "INVALID_ARGUMENT", "max_seqs"),
        ({"clans": 9}, "INVALID_ARGUMENT", "clans"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_requests_get_the_fitting_status(servers, fields, code, message):
    request = gateway_pb2.SearchRequest(
        **{"database": "examples", "queries": [{"header": "q", "sequence": "MK"}]} | fields
    )
    with grpc.insecure_channel(servers["gateway"].address) as channel, pytest.raises(grpc.RpcError) as caught:
        list(gateway_pb2_grpc.GatewayServiceStub(channel).Search(request))
    assert caught.value.code().name == code
    assert message in caught.value.details()


def test_inner_services_check_the_snapshot_and_the_targets(servers, database, local, rng):
    index = Address.parse_all(servers["index"].address)
    aligner = Address.parse_all(servers["aligner"].address)
    misfit = unrelated(rng, 5)._replace(sequence="MKV")
    index_query = IndexQuery(unit_rows(rng, 1, 128), 5, 1)
    with closing(RemoteAligner(aligner, local.databases)) as remote:
        with pytest.raises(InputError, match="not in the database"):
            remote.score(database.snapshot, "MKV", np.array([[0, 9_999]], np.int32))
        with pytest.raises(InputError, match="3 residues"):
            remote.trace(database.snapshot, misfit, np.zeros((1, 2), np.int32), no_regions(1))
    with closing(RemoteIndex(index, local.databases)) as remote:
        with pytest.raises(StateError, match=r"the index at .*revision"):
            remote.candidates(database.snapshot._replace(revision="../manifest"), 0, index_query)
        with pytest.raises(StateError, match="shard 1 of examples is not held"):
            remote.candidates(database.snapshot, 1, index_query)


def test_one_request_id_goes_through_every_log_and_no_sequence(servers, queries):
    request = messages.encode_search("examples", queries[:1], SearchOptions())
    with grpc.insecure_channel(servers["gateway"].address) as channel:
        call = gateway_pb2_grpc.GatewayServiceStub(channel).Search(request, metadata=[("x-request-id", "mine-1")])
        assert [reply.block.status for reply in call] == [gateway_pb2.QUERY_STATUS_COMPLETE]
        assert ("x-request-id", "mine-1") in call.trailing_metadata()
    for server in servers.values():
        eventually(lambda server=server: "mine-1" in [entry.get("request_id") for entry in server.log("call")])
        assert len(server.log()) == len(server.lines)  # every line is JSON
        assert queries[0].sequence[:12] not in "".join(server.lines)


def test_a_gateway_serves_only_once_the_others_do(servers, database):
    with Server("index", "--db", database.folder) as index:
        options = peers(servers["embedder"], index, servers["aligner"])
        index.process.send_signal(signal.SIGSTOP)
        with (
            Server("gateway", "--db", database.folder, *options) as gateway,
            Client(gateway.address, retries=0) as client,
        ):
            assert health(gateway) == "NOT_SERVING"
            with pytest.raises(UnavailableError, match="warming up"):
                client.info()
            index.process.send_signal(signal.SIGCONT)
            assert health(gateway.ready()) == "SERVING"


def test_a_port_is_never_shared(servers):
    assert "cannot listen" in run("serve", "aligner", "--listen", servers["index"].address, check=False).stderr


def test_the_local_client_has_the_methods_and_results_of_the_remote_one(everything, database, queries):
    for name in ("search", "align", "embed"):
        assert inspect.signature(getattr(LocalClient, name)) == inspect.signature(getattr(Client, name))
    with Client(everything.address) as remote, LocalClient(database.folder) as here:
        assert list(here.search(queries, "examples")) == list(remote.search(queries, "examples"))
        assert here.info().databases == remote.info().databases
        with pytest.raises(NotFoundError):
            list(remote.embed([Record("a", "MK")], model="other"))
