"""This module defines the errors whose message is meant for the user.

Each also extends the built-in error that it resembles, and keeps its type when it crosses the network.
"""


class PlmsearchError(Exception):
    """This is the base of every failure that one line explains."""


class InputError(PlmsearchError, ValueError):
    """A file, sequence or option is wrong."""


class NotFoundError(PlmsearchError, LookupError):
    """No database or model has this name."""


class StateError(PlmsearchError, RuntimeError):
    """A database or model exists, but is unfinished, damaged or not the one that was expected."""


class OverloadError(PlmsearchError, RuntimeError):
    """A service has no room for the request now."""


class UnavailableError(PlmsearchError, ConnectionError):
    """A service or the model hub is down, or is not ready."""


class UnreachableError(UnavailableError):
    """A service gave no answer at all: the connection failed, or broke."""


class AccessError(PlmsearchError, PermissionError):
    """A token is missing or wrong."""


class DeadlineError(PlmsearchError, TimeoutError):
    """A call took longer than it was given."""


class CancelledError(PlmsearchError):
    """The caller has left."""


RETRYABLE = OverloadError, UnavailableError, DeadlineError  # the same request may well succeed later
