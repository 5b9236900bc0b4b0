"""This module carries errors across gRPC.

An error travels as a status code, a message for people, and a cause for programs. The cause is one word in
the trailing metadata. Only a plmsearch server sends it, so a failure without one comes from gRPC or the network.
"""

from collections.abc import Iterable
from typing import NamedTuple, NoReturn

import grpc

from plmsearch import errors

CAUSE_KEY = "plmsearch-cause"
MAX_MESSAGE_BYTES = 2_000  # gRPC may escape each byte as three, and refuses trailers of over 8 KiB


class Status(NamedTuple):
    """What a caller is told about an error."""

    code: grpc.StatusCode
    message: str
    cause: str


# To add a cause, also list it in gateway.proto and docs/api.md.
_CODES_AND_CAUSES: dict[type[errors.PlmsearchError], tuple[grpc.StatusCode, str]] = {
    errors.InputError: (grpc.StatusCode.INVALID_ARGUMENT, "input"),
    errors.NotFoundError: (grpc.StatusCode.NOT_FOUND, "not-found"),
    errors.StateError: (grpc.StatusCode.FAILED_PRECONDITION, "state"),
    errors.AccessError: (grpc.StatusCode.UNAUTHENTICATED, "access"),
    errors.OverloadError: (grpc.StatusCode.RESOURCE_EXHAUSTED, "overload"),
    errors.UnavailableError: (grpc.StatusCode.UNAVAILABLE, "unavailable"),
    errors.DeadlineError: (grpc.StatusCode.DEADLINE_EXCEEDED, "deadline"),
    errors.CancelledError: (grpc.StatusCode.CANCELLED, "cancelled"),
}
_ERROR_TYPES = {code: error_type for error_type, (code, _) in _CODES_AND_CAUSES.items()}
_INTERNAL = Status(grpc.StatusCode.INTERNAL, "an internal error; the server's log has the details", "internal")


def encode_error(error: Exception) -> Status:
    """Return what a caller is told about `error`. An unexpected error's text is withheld, as it may quote a protein."""
    for error_type, (code, cause) in _CODES_AND_CAUSES.items():
        if isinstance(error, error_type):
            message = str(error).encode(errors="replace")[:MAX_MESSAGE_BYTES]
            return Status(code, message.decode(errors="ignore"), cause)
    return _INTERNAL


def abort(
    context: grpc.ServicerContext, error: Exception, trailing_metadata: Iterable[tuple[str, str]] = ()
) -> NoReturn:
    """End a call with the code, message and cause of `error`.

    This replaces the call's trailing metadata, so whatever else belongs there is passed as `trailing_metadata`.
    """
    status = encode_error(error)
    context.set_trailing_metadata((*trailing_metadata, (CAUSE_KEY, status.cause)))
    context.abort(status.code, status.message)


def decode_error(failure: grpc.RpcError, service: str) -> errors.PlmsearchError:
    """Return the error that a failed call stands for. `service` says who was called: "the index at HOST:PORT"."""
    message = failure.details() or failure.code().name
    error_type = _error_type(failure)
    if error_type in (errors.InputError, errors.NotFoundError):  # the caller's mistake, wherever it was noticed
        return error_type(message)
    return error_type(f"{service}: {message}")


def _error_type(failure: grpc.RpcError) -> type[errors.PlmsearchError]:
    code = failure.code()
    has_cause = any(entry.key == CAUSE_KEY for entry in failure.trailing_metadata() or ())
    # A call that its caller did not cancel was cut off by a server that stopped.
    if code in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED):
        return errors.UnavailableError if has_cause else errors.UnreachableError
    return _ERROR_TYPES.get(code, errors.PlmsearchError)
