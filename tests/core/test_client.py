import doctest
import inspect
import pydoc
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from fake_services import FakeGateway
from plmsearch import Client, Fasta, Record, errors
from plmsearch.hits import AlignOptions, SearchOptions
from plmsearch.options import declared_options
from support import QUERIES

PROTEINS = [Record(f"p{length}", "M" * length) for length in range(1, 6)]
TOKEN = "a-token-of-some-length"
PROXY_VARIABLES = ["http_proxy", "https_proxy", "grpc_proxy"]


def connect(*gateways, **settings):
    return Client(",".join(gateway.address for gateway in gateways), **settings)


def hit_ids(results):
    return [(result.query.id, [hit.id for hit in result.hits]) for result in results]


@pytest.fixture
def pauses(monkeypatch):
    """The client's pauses, which are recorded and skipped."""
    recorded = []
    monkeypatch.setattr("plmsearch.client.sleep", recorded.append)
    return recorded


@pytest.fixture(params=[errors.UnavailableError, errors.OverloadError])
def interrupted(request, pauses):
    """A client whose gateway fails after every second item. One retry is enough, as each try makes progress."""
    with FakeGateway(request.param("not now"), after=2) as gateway, connect(gateway, retries=1) as client:
        yield client


def test_a_search_carries_on_after_its_last_result(interrupted):
    assert hit_ids(interrupted.search(PROTEINS, "db")) == [(protein.id, [protein.id]) for protein in PROTEINS]


def test_an_alignment_carries_on_with_the_right_targets(interrupted):
    paired = hit_ids(interrupted.align(PROTEINS, PROTEINS[::-1], paired=True))
    assert paired == [(f"p{number}", [f"p{6 - number}"]) for number in range(1, 6)]
    assert hit_ids(interrupted.align(PROTEINS, PROTEINS[:2])) == [(protein.id, ["p1", "p2"]) for protein in PROTEINS]


def test_embedding_carries_on_after_its_last_protein(interrupted):
    lengths = [(protein.id, len(embedding.codes)) for protein, embedding in interrupted.embed(PROTEINS)]
    assert lengths == [(f"p{length}", length) for length in range(1, 6)]


@pytest.mark.parametrize("error", [errors.NotFoundError("no such database"), errors.StateError("no such revision")])
def test_a_gateway_that_lacks_something_is_passed_over_at_once_and_for_good(error, pauses):
    with FakeGateway(error) as lacking, FakeGateway() as whole, connect(lacking, whole, retries=0) as client:
        assert [len(list(client.search(PROTEINS, "db"))) for _ in range(3)] == [5, 5, 5]
    assert (lacking.calls, pauses) == (1, [])


def test_if_every_gateway_lacks_it_each_is_asked_once(pauses):
    error = errors.NotFoundError("no such database")
    with (
        FakeGateway(error) as first,
        FakeGateway(error) as second,
        connect(first, second) as client,
        pytest.raises(errors.NotFoundError, match=r"^no such database$"),
    ):
        next(client.search(PROTEINS, "db"))
    assert (first.calls, second.calls, pauses) == (1, 1, [])


def test_if_the_gateway_that_may_have_it_is_down_the_error_is_worth_a_retry(pauses):
    with (
        FakeGateway(errors.NotFoundError("no such database")) as lacking,
        FakeGateway(errors.UnavailableError("warming up")) as warming,
        connect(lacking, warming, retries=2) as client,
        pytest.raises(errors.UnavailableError, match="warming up; another answered: no such database"),
    ):
        next(client.search(PROTEINS, "db"))
    assert (lacking.calls, warming.calls) == (1, 3)


@pytest.mark.parametrize("error", [errors.InputError("larger than max"), errors.AccessError("no"), KeyError("MKV")])
def test_an_error_that_any_gateway_would_give_is_not_retried(error):
    with FakeGateway(error) as first, FakeGateway() as second, connect(first, second) as client:
        with pytest.raises(errors.PlmsearchError):
            next(client.search(PROTEINS, "db"))
        assert (first.calls, second.calls) == (1, 0)


def test_overload_is_retried_whatever_its_message_says(pauses):
    with FakeGateway(errors.OverloadError("the queue is larger than max")) as gateway, connect(gateway) as client:
        with pytest.raises(errors.OverloadError):
            next(client.search(PROTEINS, "db"))
        assert gateway.calls == 6
    assert all(longest / 2 <= pause <= longest for pause, longest in zip(pauses, [1, 2, 4, 8, 16], strict=True))


def test_only_a_gateway_that_was_never_reached_brings_advice_on_the_address():
    with FakeGateway(errors.UnavailableError("any words at all")) as gateway, connect(gateway, retries=0) as client:
        with pytest.raises(errors.UnavailableError) as caught:
            next(client.search(PROTEINS, "db"))
        assert str(caught.value) == f"the gateway at {gateway.address}: any words at all"
        gateway.stop()
        with pytest.raises(errors.UnreachableError, match="Check the address"):
            client.info()


def test_a_request_that_is_too_large_is_refused_before_it_is_sent(monkeypatch):
    monkeypatch.setattr("plmsearch.client.MAX_REQUEST_BYTES", 1_000)
    with FakeGateway() as gateway, connect(gateway) as client:
        with pytest.raises(errors.InputError, match="over the limit of 1,000"):
            next(client.align(PROTEINS, PROTEINS * 50))
        assert gateway.calls == 0


@pytest.fixture
def proxy(monkeypatch):
    """The listening socket of a mock proxy, in an environment with no other proxy settings."""
    for variable in [*PROXY_VARIABLES, "no_proxy", "no_grpc_proxy", "PLMSEARCH_CA"]:
        monkeypatch.delenv(variable, raising=False)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener


def use_proxy(monkeypatch, variable, proxy):
    monkeypatch.setenv(variable, f"http://127.0.0.1:{proxy.getsockname()[1]}")


@pytest.mark.parametrize("variable", PROXY_VARIABLES)
@pytest.mark.parametrize("host", ["localhost", "LocalHost", "127.0.0.1", "[::ffff:127.0.0.1]"])
def test_a_call_to_this_machine_never_goes_through_a_proxy(monkeypatch, proxy, variable, host):
    use_proxy(monkeypatch, variable, proxy)
    with FakeGateway() as gateway, Client(f"{host}:{gateway.port}", token=TOKEN, retries=0) as client:
        assert client.info().version == "fake"
    assert gateway.authorization == f"Bearer {TOKEN}"
    proxy.setblocking(False)
    with pytest.raises(BlockingIOError):
        proxy.accept()


def test_a_token_for_another_machine_goes_through_the_proxy_under_tls(monkeypatch, proxy):
    """The client leaves the name for the proxy to resolve, so it connects to nothing but the mock."""
    use_proxy(monkeypatch, "https_proxy", proxy)
    proxy.settimeout(60)
    with Client("gateway.invalid:7400", token=TOKEN, retries=0) as client, ThreadPoolExecutor(1) as pool:
        call = pool.submit(client.info)
        connection, _ = proxy.accept()
        with connection:
            request = connection.recv(2**16)
            connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            tunnelled = connection.recv(2**16)
        assert isinstance(call.exception(), errors.UnreachableError)
    assert request.startswith(b"CONNECT gateway.invalid:7400 ")
    assert tunnelled.startswith(b"\x16\x03")  # the start of a TLS handshake
    assert TOKEN.encode() not in request + tunnelled


DOCUMENTED = [Client, Client.info, Client.search, Client.align, Client.embed]


@pytest.mark.parametrize("documented", DOCUMENTED, ids=lambda documented: documented.__name__)
def test_help_lists_every_parameter(documented):
    entries = [line.partition(" : ")[0] for line in inspect.getdoc(documented).splitlines() if " : " in line]
    listed = [name for entry in entries for name in entry.split(", ")]
    assert listed == [name for name in inspect.signature(documented).parameters if name != "self"]


@pytest.mark.parametrize(("method", "options"), [(Client.search, SearchOptions), (Client.align, AlignOptions)])
def test_help_gives_each_option_its_default_and_meaning(method, options):
    text = " ".join(pydoc.plaintext.document(method).split())
    for option in declared_options(options):
        assert f"default {option.default!r} {option.help}" in text


@pytest.mark.parametrize("documented", DOCUMENTED, ids=lambda documented: documented.__name__)
def test_the_example_in_the_help_runs(documented, everything, capsys):
    code = "".join(example.source for example in doctest.DocTestParser().get_examples(documented.__doc__))
    code = code.replace("localhost:7400", everything.address).replace("queries.fasta", str(QUERIES))
    with Client(everything.address) as client:
        exec(code, {"client": client, "Fasta": Fasta, "Record": Record})
    expected = {"info": "examples", "align": "MKTLAGGLVALLIAH"}.get(documented.__name__, "HBB_LITCT")
    assert expected in capsys.readouterr().out
