"""This module starts each call, and reports how it ended: in its status, the metrics and one line of the log."""

import logging
import re
import secrets
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import grpc
from google.protobuf.descriptor import MethodDescriptor
from prometheus_client import Counter, Gauge, Histogram

from plmsearch.errors import CancelledError
from plmsearch.rpc.peer import CALL_SECONDS
from plmsearch.rpc.status import abort, encode_error
from plmsearch.runtime.calls import CURRENT_CALL, REQUEST_ID_KEY, Call

log = logging.getLogger(__name__)

DEADLINE_MARGIN_SECONDS = 0.05  # a caller's clock starts before ours, so it gives up just before our deadline
_REQUEST_ID = re.compile(r"[\w.-]{1,64}", re.ASCII)

_LABELS = ["grpc_service", "grpc_method"]
CALLS = Counter("plmsearch_rpc_calls", "Finished calls.", [*_LABELS, "grpc_code"])
RUNNING = Gauge("plmsearch_rpc_running_calls", "Calls that were admitted and have not ended.", _LABELS)
SECONDS = Histogram(
    "plmsearch_rpc_duration_seconds",
    "Time from a call's start to its last response.",
    _LABELS,
    buckets=(0.005, 0.02, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 300),
)


def metadata_value(context: grpc.ServicerContext, key: str) -> str:
    """Return what the caller sent under this key of its metadata, or an empty string."""
    return str(dict(context.invocation_metadata()).get(key, ""))


@contextmanager
def current_call(context: grpc.ServicerContext) -> Iterator[None]:
    """Make this the current call, which ends when its caller leaves. An error in the block becomes its status."""
    given_id = metadata_value(context, REQUEST_ID_KEY)
    request_id = given_id if _REQUEST_ID.fullmatch(given_id) else secrets.token_hex(8)
    call = Call(request_id, min(context.time_remaining(), CALL_SECONDS))
    CURRENT_CALL.set(call)
    if not context.add_callback(call.end):
        call.end()
    trailing_metadata = ((REQUEST_ID_KEY, request_id),)
    context.set_trailing_metadata(trailing_metadata)
    try:
        yield
    except Exception as error:
        if encode_error(_as_reported(error)).code == grpc.StatusCode.INTERNAL:  # its message could quote a sequence
            log.error("%s\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
        traceback.clear_frames(error.__traceback__)  # or a large request could linger until garbage is collected
        abort(context, _as_reported(error), trailing_metadata)


@contextmanager
def recorded(method: MethodDescriptor) -> Iterator[None]:
    """Count, time and log the current call as the block ends. The log's formatter adds the call's id."""
    call = CURRENT_CALL.get()
    start = time.monotonic()
    code = grpc.StatusCode.CANCELLED  # if the caller leaves, gRPC closes the responses' generator
    try:
        yield
        code = grpc.StatusCode.OK
    except Exception as error:
        code = encode_error(_as_reported(error)).code
        raise
    finally:
        if code == grpc.StatusCode.CANCELLED and call.seconds_left() < DEADLINE_MARGIN_SECONDS:
            code = grpc.StatusCode.DEADLINE_EXCEEDED
        _record(method, code, time.monotonic() - start)


def _as_reported(error: Exception) -> Exception:
    """Translate the error that gRPC raises if the caller leaves while its requests are being read."""
    return CancelledError("the call was cancelled") if isinstance(error, grpc.RpcError) else error


def _record(method: MethodDescriptor, code: grpc.StatusCode, seconds: float) -> None:
    service = method.containing_service.name
    CALLS.labels(service, method.name, code.name).inc()
    SECONDS.labels(service, method.name).observe(seconds)
    level = logging.DEBUG if method.name == "Info" else logging.INFO  # gateways call Info twice a second
    fields = {"method": f"{service}/{method.name}", "code": code.name, "seconds": round(seconds, 4)}
    log.log(level, "call", extra={"fields": fields})
