"""Errors whose message is meant for the user. `plmsearch.rpc.peer` gives each its gRPC status code."""


class PlmsearchError(Exception):
    """A failure that one line explains."""


class InputError(PlmsearchError, ValueError):
    """A file, sequence or option is wrong."""


class NotFoundError(PlmsearchError, LookupError):
    """No database or model has this name."""


class StateError(PlmsearchError, RuntimeError):
    """A database or model exists, but is unfinished, damaged or not the one that was expected."""


class OverloadError(PlmsearchError, RuntimeError):
    """A service has no room for the request now."""


class UnavailableError(PlmsearchError, ConnectionError):
    """A service or the model hub cannot be reached."""


class AccessError(PlmsearchError, PermissionError):
    """A token is missing or wrong."""


class DeadlineError(PlmsearchError, TimeoutError):
    """A call took longer than it was given."""


class CancelledError(PlmsearchError):
    """The caller has left."""


RETRYABLE = OverloadError, UnavailableError, DeadlineError  # the same request may well succeed later
