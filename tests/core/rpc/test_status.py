import re

import grpc
import pytest

from fake_services import FakeGateway
from plmsearch import Record, errors
from plmsearch.hits import SearchOptions
from plmsearch.rpc import messages
from plmsearch.rpc.status import decode_error
from plmsearch.v1.gateway_pb2_grpc import GatewayServiceStub
from support import ROOT


class MisspeltError(errors.InputError):
    pass


# What a server raises, the code and cause that it sends, and what its caller then raises.
CASES = [
    (errors.InputError, "INVALID_ARGUMENT", "input", errors.InputError),
    (MisspeltError, "INVALID_ARGUMENT", "input", errors.InputError),
    (errors.NotFoundError, "NOT_FOUND", "not-found", errors.NotFoundError),
    (errors.StateError, "FAILED_PRECONDITION", "state", errors.StateError),
    (errors.AccessError, "UNAUTHENTICATED", "access", errors.AccessError),
    (errors.OverloadError, "RESOURCE_EXHAUSTED", "overload", errors.OverloadError),
    (errors.UnavailableError, "UNAVAILABLE", "unavailable", errors.UnavailableError),
    (errors.UnreachableError, "UNAVAILABLE", "unavailable", errors.UnavailableError),
    (errors.DeadlineError, "DEADLINE_EXCEEDED", "deadline", errors.DeadlineError),
    (errors.CancelledError, "CANCELLED", "cancelled", errors.UnavailableError),
    (ValueError, "INTERNAL", "internal", errors.PlmsearchError),
]


def failed_call(error):
    request = messages.encode_search("db", [Record("a", "MK")], SearchOptions())
    with (
        FakeGateway(error) as gateway,
        grpc.insecure_channel(gateway.address) as channel,
        pytest.raises(grpc.RpcError) as caught,
    ):
        list(GatewayServiceStub(channel).Search(request))
    return caught.value


@pytest.mark.parametrize(("sent", "code", "cause", "received"), CASES)
def test_an_error_crosses_with_its_code_and_cause(sent, code, cause, received):
    failure = failed_call(sent("its own words"))
    assert failure.code().name == code
    assert dict(failure.trailing_metadata())["plmsearch-cause"] == cause
    assert type(decode_error(failure, "the gateway")) is received
    assert (failure.details() == "its own words") == (cause != "internal")


def test_a_long_message_in_any_script_is_cut_to_fit_the_trailers():
    failure = failed_call(errors.InputError("\udcff" + "蛋" * 5_000))
    assert (failure.code().name, failure.details()) == ("INVALID_ARGUMENT", "?" + "蛋" * 666)


@pytest.mark.parametrize("page", ["docs/api.md", "protos/plmsearch/v1/gateway.proto"])
def test_every_cause_is_documented_beside_its_code(page):
    text = (ROOT / page).read_text()
    assert [cause for _, code, cause, _ in CASES if not re.search(rf"\b{cause}\W+{code}\b", text)] == []
