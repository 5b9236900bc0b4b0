"""Calling a service: channels, and the table between errors and status codes."""

from collections.abc import Iterator
from typing import Any

import grpc

from plmsearch import errors
from plmsearch.errors import InputError, NotFoundError, PlmsearchError, UnavailableError
from plmsearch.rpc.status import abort as abort
from plmsearch.rpc.status import status_of as status_of
from plmsearch.runtime.calls import CURRENT_CALL, REQUEST_ID_KEY

STATUS_CODES: dict[type[Exception], grpc.StatusCode] = {
    InputError: grpc.StatusCode.INVALID_ARGUMENT,
    NotFoundError: grpc.StatusCode.NOT_FOUND,
    errors.StateError: grpc.StatusCode.FAILED_PRECONDITION,
    errors.AccessError: grpc.StatusCode.UNAUTHENTICATED,
    errors.OverloadError: grpc.StatusCode.RESOURCE_EXHAUSTED,
    UnavailableError: grpc.StatusCode.UNAVAILABLE,
    errors.DeadlineError: grpc.StatusCode.DEADLINE_EXCEEDED,
    errors.CancelledError: grpc.StatusCode.CANCELLED,
}
# A call that we did not cancel ourselves was cut off by a server that stopped.
_ERRORS = {code: kind for kind, code in STATUS_CODES.items()} | {grpc.StatusCode.CANCELLED: UnavailableError}

CALL_SECONDS = 6 * 3600.0  # an exhaustive search of a large database is one call
CHANNEL_OPTIONS = {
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


class Peer:
    """A service at an address. Calls to it carry the current call's id and deadline, and end with it."""

    def __init__(
        self,
        name: str,
        address: str,
        credentials: grpc.ChannelCredentials | None = None,
        *,
        authority: str = "",  # the name in its certificate, if that is not the address
        token: str = "",
        timeout: float = CALL_SECONDS,
    ) -> None:
        self.name, self.address, self._timeout = name, address, timeout
        self._metadata = [("authorization", f"Bearer {token}")] if token else []
        options: list[tuple[str, Any]] = list(CHANNEL_OPTIONS.items())
        if authority:  # then it is a service beside this one
            options += [("grpc.default_authority", authority), ("grpc.enable_http_proxy", 0)]
        if credentials:
            self.channel = grpc.secure_channel(address, credentials, options)
        else:
            self.channel = grpc.insecure_channel(address, options)

    def call(self, method: Any, request: Any, timeout: float | None = None) -> Any:
        """For a call that is soon over, as it is not cancelled."""
        try:
            return method(request, **self._settings(timeout))
        except grpc.RpcError as error:
            raise self._translated(error) from None

    def stream(self, method: Any, request: Any) -> Iterator[Any]:
        """The responses. Leaving early cancels the call."""
        responses = method(request, **self._settings(None))
        with CURRENT_CALL.get().stopping(responses.cancel):
            try:
                yield from responses
            except grpc.RpcError as error:
                raise self._translated(error) from None

    def _settings(self, timeout: float | None) -> dict[str, Any]:
        call = CURRENT_CALL.get()
        metadata = self._metadata + [(REQUEST_ID_KEY, call.id)] * bool(call.id)
        return {"timeout": max(min(timeout or self._timeout, call.seconds_left()), 0), "metadata": metadata}

    def _translated(self, error: grpc.RpcError) -> Exception:
        kind, cause = _ERRORS.get(error.code(), PlmsearchError), error.details() or error.code().name
        if "larger than max" in cause:  # gRPC gives this the code of overload, but it is no use retrying
            kind = InputError
        if kind in (InputError, NotFoundError):  # the caller's mistake, wherever it was noticed
            return kind(cause)
        return kind(f"the {self.name} at {self.address}: {cause}")
