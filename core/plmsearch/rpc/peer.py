"""This module opens a channel to a service, and makes calls whose failures are plmsearch's own errors."""

from collections.abc import Iterator
from typing import Protocol, TypeVar

import grpc
from google.protobuf.message import Message

from plmsearch.errors import InputError
from plmsearch.rpc.addresses import Address
from plmsearch.rpc.status import decode_error
from plmsearch.runtime.calls import CURRENT_CALL, REQUEST_ID_KEY
from plmsearch.server.limits import MAX_INNER_REQUEST_BYTES

Request = TypeVar("Request", bound=Message)
Response = TypeVar("Response", covariant=True)

CALL_SECONDS = 6 * 3600.0  # an exhaustive search of a large database is one call
CHANNEL_OPTIONS: dict[str, int | str] = {
    # Pings find a frozen or vanished server within nine seconds, however long its work may rightly take.
    "grpc.keepalive_time_ms": 4_000,
    "grpc.keepalive_timeout_ms": 5_000,
    "grpc.http2.ping_timeout_ms": 5_000,
    "grpc.http2.max_pings_without_data": 0,
    "grpc.min_reconnect_backoff_ms": 3_000,  # despite its name, the time that a connection may take
    "grpc.initial_reconnect_backoff_ms": 200,
    "grpc.max_reconnect_backoff_ms": 1_000,
    "grpc.use_local_subchannel_pool": 1,
    "grpc.lb_policy_name": "round_robin",
}


class _ResponseStream(Protocol[Response]):
    """This is what gRPC returns for a call whose responses stream."""

    def __iter__(self) -> Iterator[Response]: ...

    def cancel(self) -> bool: ...


class Peer:
    """A service at one address, and the channel to it.

    A call to a peer carries the id and the deadline of the current call. A stream also ends when that call does.

    Parameters
    ----------
    name
        What messages call the service, such as "index".
    address
        Its `HOST:PORT`.
    credentials
        The credentials for TLS. With none, the channel is not encrypted.
    authority
        For a service in the same cluster, the name that `address` was resolved from, which its certificate has.
    token
        The bearer token to send with each call.
    timeout
        The seconds that a call may take.
    max_request_bytes
        The largest request that the service takes.
    """

    def __init__(
        self,
        name: str,
        address: str,
        credentials: grpc.ChannelCredentials | None = None,
        *,
        authority: str = "",
        token: str = "",
        timeout: float = CALL_SECONDS,
        max_request_bytes: int = MAX_INNER_REQUEST_BYTES,
    ) -> None:
        self.name = name
        self.address = address
        self.channel = _open_channel(address, credentials, authority)
        self._token = token
        self._timeout = timeout
        self._max_request_bytes = max_request_bytes

    def __str__(self) -> str:
        return f"the {self.name} at {self.address}"

    def call(
        self,
        method: "grpc.UnaryUnaryMultiCallable[Request, Response]",
        request: Request,
        timeout: float | None = None,
    ) -> Response:
        """Send one request, and return its response. Nothing cancels such a call, so it should soon be over."""
        try:
            return method(request, timeout=self._seconds_allowed(timeout), metadata=self._metadata())
        except grpc.RpcError as failure:
            raise decode_error(failure, str(self)) from None

    def stream(
        self, method: "grpc.UnaryStreamMultiCallable[Request, Response]", request: Request
    ) -> Iterator[Response]:
        """Send one request, and yield its responses. Leaving early cancels the call."""
        _check_size(request, self._max_request_bytes)
        yield from self._read(method(request, timeout=self._seconds_allowed(), metadata=self._metadata()))

    def exchange(
        self, method: "grpc.StreamStreamMultiCallable[Request, Response]", requests: Iterator[Request]
    ) -> Iterator[Response]:
        """Send a stream of requests, and yield the responses. Leaving early cancels the call."""
        yield from self._read(method(requests, timeout=self._seconds_allowed(), metadata=self._metadata()))

    def _read(self, responses: _ResponseStream[Response]) -> Iterator[Response]:
        with CURRENT_CALL.get().stopping(responses.cancel):
            try:
                yield from responses
            except grpc.RpcError as failure:
                raise decode_error(failure, str(self)) from None

    def _seconds_allowed(self, timeout: float | None = None) -> float:
        seconds = min(timeout or self._timeout, CURRENT_CALL.get().seconds_left())
        return max(seconds, 0)

    def _metadata(self) -> tuple[tuple[str, str], ...]:
        metadata = []
        if self._token:
            metadata.append(("authorization", f"Bearer {self._token}"))
        if request_id := CURRENT_CALL.get().id:
            metadata.append((REQUEST_ID_KEY, request_id))
        return tuple(metadata)


def _open_channel(address: str, credentials: grpc.ChannelCredentials | None, authority: str) -> grpc.Channel:
    options = dict(CHANNEL_OPTIONS)
    if authority:
        options["grpc.default_authority"] = authority
    # gRPC would send even these to the proxy in `http_proxy`. That is another machine, which would see the
    # token that a call to loopback carries in clear, and which cannot reach into this machine or cluster.
    if authority or Address.parse(address).is_loopback:
        options["grpc.enable_http_proxy"] = 0
    if credentials:
        return grpc.secure_channel(address, credentials, list(options.items()))
    return grpc.insecure_channel(address, list(options.items()))


def _check_size(request: Message, max_bytes: int) -> None:
    """Refuse a request that is too large. gRPC would give it the code of overload, and it would be retried."""
    size = request.ByteSize()
    if size > max_bytes:
        raise InputError(f"the request is {size:,} bytes, over the limit of {max_bytes:,}; send fewer proteins at once")
