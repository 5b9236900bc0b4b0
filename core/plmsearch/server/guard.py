"""What stands between a call and its service: tokens, admission, deadlines, metrics, a log line and status codes."""

import logging
import re
import secrets
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import grpc
from prometheus_client import Counter, Gauge, Histogram

from plmsearch.errors import CancelledError, OverloadError, UnavailableError
from plmsearch.rpc.peer import CALL_SECONDS, status_of
from plmsearch.rpc.security import Tokens
from plmsearch.runtime.calls import CURRENT_CALL, REQUEST_ID_KEY, Call

log = logging.getLogger(__name__)

_LABELS = ["grpc_service", "grpc_method"]
CALLS = Counter("plmsearch_rpc_calls", "Finished calls.", [*_LABELS, "grpc_code"])
RUNNING = Gauge("plmsearch_rpc_running_calls", "Calls that were admitted and have not ended.", _LABELS)
SECONDS = Histogram(
    "plmsearch_rpc_duration_seconds",
    "Time from a call's start to its last response.",
    _LABELS,
    buckets=(0.005, 0.02, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 300),
)


class Guard(grpc.ServerInterceptor):
    """Health and reflection pass freely. `Info` takes no room, so a full server is not taken for a dead one."""

    def __init__(self, max_calls: int, tokens: Tokens | None) -> None:
        self.warm = threading.Event()
        self._max_calls, self._room, self._tokens = max_calls, threading.BoundedSemaphore(max_calls), tokens

    def intercept_service(self, continuation: Any, handler_call_details: Any) -> Any:
        handler = continuation(handler_call_details)
        if handler is None or not handler_call_details.method.startswith("/plmsearch."):
            return handler
        labels = handler_call_details.method.rpartition(".")[2].split("/")
        kind = "_".join(
            "stream" if side else "unary" for side in (handler.request_streaming, handler.response_streaming)
        )
        method = getattr(handler, kind)

        def reply(request: Any, context: grpc.ServicerContext) -> Any:
            with self._reporting(labels, context), self._admitted(labels, context):
                return method(request, context)

        def stream(request: Any, context: grpc.ServicerContext) -> Iterator[Any]:
            with self._reporting(labels, context), self._admitted(labels, context):
                yield from method(request, context)

        return handler._replace(**{kind: stream if handler.response_streaming else reply})

    @contextmanager
    def _admitted(self, labels: list[str], context: grpc.ServicerContext) -> Iterator[None]:
        if self._tokens:
            self._tokens.check(_header(context, "authorization"))
        if not self.warm.is_set():
            raise UnavailableError("still warming up; try again shortly")
        if labels[1] == "Info":
            yield
            return
        if not self._room.acquire(blocking=False):
            raise OverloadError(f"already handling {self._max_calls} calls; try again later")
        try:
            with RUNNING.labels(*labels).track_inprogress():
                yield
        finally:
            self._room.release()

    @contextmanager
    def _reporting(self, labels: list[str], context: grpc.ServicerContext) -> Iterator[None]:
        given, start, code = _header(context, REQUEST_ID_KEY), time.monotonic(), grpc.StatusCode.CANCELLED
        request_id = given if re.fullmatch(r"[\w.-]{1,64}", given, re.ASCII) else secrets.token_hex(8)
        CURRENT_CALL.set(call := Call(request_id, min(context.time_remaining(), CALL_SECONDS)))
        context.set_trailing_metadata(((REQUEST_ID_KEY, request_id),))
        if not context.add_callback(call.end):
            call.end()
        try:
            yield
            code = grpc.StatusCode.OK
        except (grpc.RpcError, CancelledError):  # the first, if the caller left while its requests were being read
            context.abort(code, "cancelled")
        except Exception as error:
            code, message = status_of(error)
            if code == grpc.StatusCode.INTERNAL:  # its message could quote a sequence
                log.error("%s\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
            context.abort(code, message)
        finally:
            if code == grpc.StatusCode.CANCELLED and call.seconds_left() < 0.05:
                code = grpc.StatusCode.DEADLINE_EXCEEDED
            seconds = time.monotonic() - start
            CALLS.labels(*labels, code.name).inc()
            SECONDS.labels(*labels).observe(seconds)
            fields = {
                "request_id": request_id,
                "method": "/".join(labels),
                "code": code.name,
                "seconds": round(seconds, 4),
            }
            log.log(logging.DEBUG if labels[1] == "Info" else logging.INFO, "call", extra={"fields": fields})


def _header(context: grpc.ServicerContext, key: str) -> str:
    return str(dict(context.invocation_metadata()).get(key, ""))
