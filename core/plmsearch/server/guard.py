"""This module decides which calls a server takes, before it reads any of their requests.

Calls are of two kinds. *Work*, such as a search, needs a token, a warm server, a place among `max_calls`
and memory. *Inquiries* are health, reflection and `Info`. They take none of that room, so that a full server
is not taken for a dead one, and only `Info` needs a token. Inquiries with a token and without have threads
of their own, so that nothing a stranger leaves open can hold up a caller who has one.
"""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any

import grpc
from google.protobuf import descriptor_pool
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message

from plmsearch.errors import OverloadError, PlmsearchError, UnavailableError
from plmsearch.rpc.security import Tokens
from plmsearch.server.limits import MAX_OPEN_REQUEST_BYTES, MIB
from plmsearch.server.memory import CURRENT_RESERVER, MemoryBudget
from plmsearch.server.reporting import RUNNING, current_call, metadata_value, recorded
from plmsearch.server.requests import RequestReader
from plmsearch.server.seats import Seats

MAX_INQUIRIES = 64  # at once, with a token and again without
SPARE_THREADS = 32  # these refuse calls, which never waits

# With the memory for work, these bound what calls can take. The first three are divided by the largest message.
WORK_RECEIVING_BYTES = 512 * MIB
INQUIRY_RECEIVING_BYTES = 128 * MIB
UNPARSED_WAITING_BYTES = 256 * MIB
PARSED_REQUEST_BYTES = 512 * MIB  # the largest request fits in the part that calls share

# A caller has this long to send a message, and longer if no other call needs its seat.
SENDING_GRACE_SECONDS = 5.0
STRANGER_GRACE_SECONDS = 0.2  # short, as a health check may have to wait for the seats of many idle streams


@dataclass(frozen=True)
class _Lobby:
    """The room for inquiries: seats for those that are open, and fewer for those that are receiving a message."""

    open: Seats
    receiving: Seats


class Guard(grpc.ServerInterceptor):
    """The interceptor that every call passes through.

    Parameters
    ----------
    request_limits
        The size of the largest request, by the full name of each of our services on this server.
    max_calls
        The number of calls for work that may run or wait at once.
    work_bytes
        The memory that those calls share, through `reserve_memory`.
    tokens
        The tokens that callers need, or None if anyone may call.

    Attributes
    ----------
    warm
        The server sets this once its services are ready.
    max_message_bytes, thread_count
        What the gRPC server must be created with.
    """

    def __init__(
        self, request_limits: Mapping[str, int], max_calls: int, work_bytes: int, tokens: Tokens | None
    ) -> None:
        self.warm = threading.Event()
        self.max_message_bytes = max(request_limits.values(), default=MAX_OPEN_REQUEST_BYTES)
        self.thread_count = max_calls + 2 * MAX_INQUIRIES + SPARE_THREADS
        self._request_limits = request_limits
        self._tokens = tokens
        self._max_calls = max_calls
        self._places = threading.BoundedSemaphore(max_calls)
        self._receiving = Seats(WORK_RECEIVING_BYTES // self.max_message_bytes, SENDING_GRACE_SECONDS)
        # A call takes these two in order, and never waits for the first while it holds the second.
        self._request_memory = MemoryBudget(
            PARSED_REQUEST_BYTES, max_calls, max_waiting=UNPARSED_WAITING_BYTES // self.max_message_bytes
        )
        self._work_memory = MemoryBudget(work_bytes, max_calls, max_waiting=(max_calls + 1) // 2)
        receivers = INQUIRY_RECEIVING_BYTES // self.max_message_bytes
        self._callers = _Lobby(Seats(MAX_INQUIRIES), Seats(receivers, SENDING_GRACE_SECONDS))
        self._strangers = _Lobby(Seats(MAX_INQUIRIES), Seats(receivers, STRANGER_GRACE_SECONDS))

    def intercept_service(self, continuation: Any, handler_call_details: grpc.HandlerCallDetails) -> Any:
        """Return a handler that takes a stream of bytes, which gRPC reads only when it is asked to."""
        handler = continuation(handler_call_details)
        if handler is None:
            return None
        full_name = handler_call_details.method.lstrip("/").replace("/", ".")
        method = descriptor_pool.Default().FindMethodByName(full_name)

        def respond(incoming: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[Message]:
            with current_call(context), ExitStack() as held:
                requests = self._admit(method, incoming, context, held)
                yield from _responses(handler, requests, context)

        return grpc.stream_stream_rpc_method_handler(respond, response_serializer=handler.response_serializer)

    def _admit(
        self, method: MethodDescriptor, incoming: Iterator[bytes], context: grpc.ServicerContext, held: ExitStack
    ) -> Iterator[Message]:
        """Return the call's requests, or raise the reason for refusing it. What the call takes is put on `held`."""
        max_bytes = self._request_limits.get(method.containing_service.full_name)
        if max_bytes is None:  # health or reflection
            lobby = self._callers if self._has_token(context) else self._strangers
            return _admit_inquiry(lobby, method, incoming, context, held)

        held.enter_context(recorded(method))
        if self._tokens:
            self._tokens.check(metadata_value(context, "authorization"))
        if not self.warm.is_set():
            raise UnavailableError("still warming up; try again shortly")
        if method.name == "Info":
            return _admit_inquiry(self._callers, method, incoming, context, held)

        held.enter_context(self._place_for_work(method))
        reader = RequestReader(incoming, method.input_type, max_bytes, self._receiving, context.cancel)
        first = reader.first()
        held.enter_context(self._request_memory.reserved(first.memory_bytes))
        CURRENT_RESERVER.set(lambda size: held.enter_context(self._work_memory.reserved(size)))
        return chain([first.parse()], (request.parse() for request in reader))

    def _has_token(self, context: grpc.ServicerContext) -> bool:
        if not self._tokens:
            return False
        try:
            self._tokens.check(metadata_value(context, "authorization"))
        except (PlmsearchError, OSError):
            return False
        return True

    @contextmanager
    def _place_for_work(self, method: MethodDescriptor) -> Iterator[None]:
        if not self._places.acquire(blocking=False):
            raise OverloadError(f"already handling {self._max_calls} calls; try again later")
        try:
            with RUNNING.labels(method.containing_service.name, method.name).track_inprogress():
                yield
        finally:
            self._places.release()


def _admit_inquiry(
    lobby: _Lobby, method: MethodDescriptor, incoming: Iterator[bytes], context: grpc.ServicerContext, held: ExitStack
) -> Iterator[Message]:
    held.enter_context(lobby.open.taken(context.cancel))
    reader = RequestReader(incoming, method.input_type, MAX_OPEN_REQUEST_BYTES, lobby.receiving, context.cancel)
    return chain([reader.first().parse()], (request.parse() for request in reader))


def _responses(handler: Any, requests: Iterator[Message], context: grpc.ServicerContext) -> Iterator[Message]:
    """Call a service's method of any of gRPC's four kinds. On the wire, one message is a stream of one."""
    method: Callable[..., Any] = (
        handler.unary_unary or handler.unary_stream or handler.stream_unary or handler.stream_stream
    )
    response = method(requests if handler.request_streaming else next(requests), context)
    return response if handler.response_streaming else iter([response])
