"""A gateway that needs a token, served from this process with a fake embedder."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from plmsearch import Client, Record
from plmsearch.contracts import Embedding
from plmsearch.database.catalogue import Catalogue
from plmsearch.errors import InputError, OverloadError
from plmsearch.rpc.addresses import Address
from plmsearch.rpc.security import Tokens
from plmsearch.server import guard, requests
from plmsearch.server.limits import MAX_REQUEST_BYTES, MIB
from plmsearch.server.serving import Listening, Server
from plmsearch.v1 import gateway_pb2
from plmsearch_gateway import limits
from plmsearch_gateway.pipeline import Pipeline
from plmsearch_gateway.server import service
from support import eventually

TOKEN = "a-token-of-sixteen-characters"
WITH_TOKEN = [("authorization", f"Bearer {TOKEN}")]
EMBED = "/plmsearch.v1.GatewayService/Embed"
REFLECTION = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
EMPTY_PROTEIN = gateway_pb2.GatewayServiceEmbedRequest(proteins=[{}]).SerializeToString()
PEPTIDE = Record("peptide", "MKV")
LONG_PROTEINS = [Record("long", "M" * 1_000)] * 50  # embedding them is estimated at 5 MiB


class FakeEmbedder:
    """It holds back the embeddings of long proteins until `may_finish` is set."""

    def __init__(self):
        self.long_calls = 0
        self.may_finish = threading.Event()

    def embed(self, fingerprint, sequences, *, states=False, scan=False):
        if len(sequences[0]) > len(PEPTIDE.sequence):
            self.long_calls += 1
            self.may_finish.wait(120)
        for sequence in sequences:
            yield Embedding(np.zeros((len(sequence), 64), np.int8), np.eye(1, 128, dtype=np.float32))


@pytest.fixture
def embedder():
    return FakeEmbedder()


@pytest.fixture
def server(tmp_path, model, embedder):
    """It takes four calls, which share 6 MiB beyond their allowances."""
    (tmp_path / "tokens").write_text(TOKEN)
    pipeline = Pipeline(embedder, None, None, Catalogue(), [model], None, ahead=1)
    any_port = Address("127.0.0.1", 0)
    tokens = Tokens(tmp_path / "tokens")
    listening = Listening(any_port, any_port, any_port, None, tokens, max_calls=4, work_bytes=8 * MIB)
    running = Server([service(pipeline, warm=lambda: None)], listening)
    running.start()
    running.warm()
    yield running
    embedder.may_finish.set()
    running.stop(0)


def connect(address):
    return grpc.insecure_channel(str(address), [("grpc.enable_http_proxy", 0)])


@pytest.fixture
def channel(server):
    with connect(server.addresses["address"]) as connected:
        yield connected


@pytest.fixture
def client(server):
    with Client(str(server.addresses["address"]), token=TOKEN, retries=0, timeout=120) as connected:
        yield connected


@contextmanager
def idle_calls(channel, method, count, sent=(), metadata=()):
    """Open some calls, which send the messages `sent` and then nothing more."""
    closing = threading.Event()

    def messages():
        yield from sent
        closing.wait()

    with ExitStack() as stack:
        stack.callback(closing.set)
        calls = [channel.stream_stream(method)(messages(), metadata=metadata) for _ in range(count)]
        for call in calls:
            stack.callback(call.cancel)
            for _ in sent:
                with suppress(grpc.RpcError):
                    next(call)  # a caller learns that its call has ended only once it has read the responses
        yield calls


def is_serving(channel):
    response = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), timeout=120)
    return response.status == health_pb2.HealthCheckResponse.SERVING


def reflected_services(channel, metadata=()):
    request = reflection_pb2.ServerReflectionRequest(list_services="")
    stub = reflection_pb2_grpc.ServerReflectionStub(channel)
    (response,) = stub.ServerReflectionInfo(iter([request]), metadata=metadata, timeout=120)
    return [entry.name for entry in response.list_services_response.service]


def failure_of(channel, data):
    with pytest.raises(grpc.RpcError) as caught:
        list(channel.unary_stream(EMBED)(data, metadata=WITH_TOKEN, timeout=120))
    return caught.value


@pytest.mark.parametrize(
    ("method", "sent"),
    [
        (REFLECTION, []),
        (REFLECTION, [reflection_pb2.ServerReflectionRequest(list_services="").SerializeToString()]),
        ("/grpc.health.v1.Health/Watch", [b""]),
        ("/grpc.health.v1.Health/Check", []),
        ("/plmsearch.v1.GatewayService/Info", []),
        (EMBED, []),
    ],
    ids=["reflection", "used reflection", "watch", "check", "info", "embed"],
)
def test_idle_calls_with_no_token_hold_up_nobody(server, channel, client, method, sent):
    count = server._guard.thread_count + 1
    with idle_calls(channel, method, count, sent) as calls:
        eventually(lambda: sum(call.done() for call in calls) >= count - guard.MAX_INQUIRIES)
        assert [record for record, _ in client.embed([PEPTIDE])] == [PEPTIDE]
        assert client.info().max_request_bytes == MAX_REQUEST_BYTES
        assert "plmsearch.v1.GatewayService" in reflected_services(channel, WITH_TOKEN)
        eventually(lambda: method == "/grpc.health.v1.Health/Watch" or sum(not call.done() for call in calls) <= 4)
        assert is_serving(channel)
        assert "plmsearch.v1.GatewayService" in reflected_services(channel)


def test_idle_calls_do_not_hang_the_health_port(server):
    with (
        connect(server.addresses["health"]) as channel,
        idle_calls(channel, "/grpc.health.v1.Health/Check", 96) as calls,
    ):
        eventually(lambda: sum(call.done() for call in calls) == 96 - guard.MAX_INQUIRIES)
        assert is_serving(channel)


def test_the_token_is_checked_before_the_request_is_read(channel):
    with idle_calls(channel, EMBED, 1) as (call,):
        assert call.code() == grpc.StatusCode.UNAUTHENTICATED
        assert ("plmsearch-cause", "access") in call.trailing_metadata()


def test_a_full_server_refuses_before_it_reads_and_still_answers_inquiries(channel, client):
    with idle_calls(channel, EMBED, 5, metadata=WITH_TOKEN) as calls:
        (refused,) = eventually(lambda: [call for call in calls if call.done()])
        assert "already handling 4 calls" in refused.details()
        assert client.info().models
        assert is_serving(channel)


def test_too_many_fields_are_refused_before_they_are_parsed(channel, monkeypatch):
    monkeypatch.setattr(requests, "MAX_REQUEST_FIELDS", 1_000)
    monkeypatch.delattr(requests.UnparsedRequest, "parse")
    families = gateway_pb2.GatewayServiceEmbedRequest(proteins=[{"families": [""] * 1_000}]).SerializeToString()
    for data in (EMPTY_PROTEIN * 1_001, families):
        assert "over 1,000 fields" in failure_of(channel, data).details()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (EMPTY_PROTEIN * 11, "11 proteins in a request is over the gateway's limit of 10"),
        (
            gateway_pb2.GatewayServiceEmbedRequest(proteins=[{"sequence": "MK " * 200_000}]).SerializeToString(),
            "600,000 characters in a sequence",
        ),
        (b"\x12\x05\x0a", "is not a plmsearch.v1.GatewayServiceEmbedRequest"),
        (b"\xff" * 20, "is not a plmsearch.v1.GatewayServiceEmbedRequest"),
        (b"\x0a\x01\xff", "is not a plmsearch.v1.GatewayServiceEmbedRequest"),
    ],
    ids=["many proteins", "spaced sequence", "cut short", "endless integer", "not UTF-8"],
)
def test_a_bad_request_is_refused_with_its_reason(channel, monkeypatch, data, message):
    monkeypatch.setattr(limits, "MAX_PROTEINS", 10)
    failure = failure_of(channel, data)
    assert failure.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert message in failure.details()


def test_fields_are_counted_at_every_depth():
    proteins = [{"header": "a" * 300, "sequence": "MK", "families": ["PF00001", "PF00002"]}, {}]
    request = gateway_pb2.SearchRequest(database="examples", queries=proteins, evalue=0.5, max_seqs=100_000)
    assert requests.count_fields(request.SerializeToString(), request.DESCRIPTOR) == 3 + 2 + 4


def test_large_calls_take_turns_for_memory_and_a_small_one_passes(server, client, embedder):
    with ThreadPoolExecutor(3) as pool:
        large_calls = [pool.submit(list, client.embed(LONG_PROTEINS)) for _ in range(3)]
        eventually(lambda: len(server._guard._work_memory._queue) == 2 and embedder.long_calls)
        assert len(list(client.embed([PEPTIDE]))) == 1
        assert embedder.long_calls == 1
        eventually(lambda: server._guard._places._value == 1)
        with pytest.raises(OverloadError, match="memory is taken"):
            list(client.embed(LONG_PROTEINS))
        embedder.may_finish.set()
        assert [len(call.result()) for call in large_calls] == [50, 50, 50]


def test_a_call_that_is_too_large_for_the_server_is_refused_before_any_work(client, embedder):
    with pytest.raises(InputError, match="raise `serve --memory`"):
        list(client.embed([Record("titin", "M" * 35_000)]))
    assert embedder.long_calls == 0
