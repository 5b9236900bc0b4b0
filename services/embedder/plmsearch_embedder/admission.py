"""This module bounds what the embedder holds for all of its calls together.

A call holds its sequences, and the outputs that its reader has not taken yet. Those are a thousand times
the size of the sequences, so room for them is reserved before the work is queued. A call that gets no
room to work ahead goes one sequence at a time. One that gets no room even for that is refused.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import Gauge

from plmsearch.errors import InputError, OverloadError
from plmsearch.rpc.wire import MESSAGE_BYTES

MAX_ADMITTED_TOKENS = 10_000_000  # in the sequences of all running calls
MAX_AHEAD_FRACTION = 0.5  # with this much of the memory taken nobody works ahead, so slow readers leave room for others
SHARED_AHEAD_FRACTION = 0.1  # the calls divide this between them; of 1 GiB, it is four GPU batches without states
SENDING_COPIES = 5  # of the message that waits for a stalled reader: in three nested protobufs, serialised, and in gRPC
NO_ROOM = "the embedder's memory is taken by other calls; try again later"

QUEUED_TOKENS = Gauge("plmsearch_embedder_queued_tokens", "Tokens that were accepted and are not yet embedded.")


class Admission:
    """This keeps the totals of an embedder's running calls, whose outputs may take `max_bytes`."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self.calls = 0
        self.tokens = 0
        self.reserved_bytes = 0
        self.lock = threading.RLock()  # the garbage collector may end an abandoned call on a thread that holds it

    @contextmanager
    def admit(self, tokens: int, max_embedding_bytes: int) -> Iterator["Account"]:
        """Open an account for a call, or raise OverloadError. The block's end frees all that the call holds.

        `tokens` is the size of all its sequences, and `max_embedding_bytes` that of its largest embedding.
        """
        sending_bytes = SENDING_COPIES * min(max_embedding_bytes, MESSAGE_BYTES)
        if tokens > MAX_ADMITTED_TOKENS:
            raise InputError(f"{tokens:,} tokens is over the limit of {MAX_ADMITTED_TOKENS:,} for one call")
        with self.lock:
            if self.tokens + tokens > MAX_ADMITTED_TOKENS:
                raise OverloadError("the embedder's queue is full; try again later")
            if self.calls and self.reserved_bytes + sending_bytes > self.max_bytes:
                raise OverloadError(NO_ROOM)
            self.reserved_bytes += sending_bytes
            self.calls += 1
            self.tokens += tokens
        account = Account(self, tokens)
        try:
            yield account
        finally:
            account.count_embedded(tokens)
            with self.lock:
                account.release(account.reserved_bytes)
                self.reserved_bytes -= sending_bytes
                self.calls -= 1
                self.tokens -= tokens


class Account:
    """This is one call's part of the totals."""

    def __init__(self, admission: Admission, tokens: int) -> None:
        self.reserved_bytes = 0
        self._admission = admission
        self._queued_tokens = tokens
        QUEUED_TOKENS.inc(tokens)

    def reserve(self, size: int) -> bool:
        """Try to reserve `size` bytes for a sequence's outputs, and return whether there was room.

        If the account holds nothing, the call cannot go on without them, so a lack of room raises OverloadError.
        """
        admission = self._admission
        with admission.lock:
            total = admission.reserved_bytes + size
            if self.reserved_bytes:
                fair_share = SHARED_AHEAD_FRACTION * admission.max_bytes / admission.calls
                if self.reserved_bytes + size > fair_share or total > MAX_AHEAD_FRACTION * admission.max_bytes:
                    return False
            elif admission.calls > 1 and total > admission.max_bytes:  # alone, any one sequence may run
                raise OverloadError(NO_ROOM)
            self.reserved_bytes += size
            admission.reserved_bytes += size
            return True

    def release(self, size: int) -> None:
        """Give back `size` reserved bytes."""
        with self._admission.lock:
            self.reserved_bytes -= size
            self._admission.reserved_bytes -= size

    def count_embedded(self, tokens: int) -> None:
        """Take tokens off the queue's gauge. It may be called late, by a batch that outlives the call."""
        with self._admission.lock:
            tokens = min(tokens, self._queued_tokens)
            self._queued_tokens -= tokens
        QUEUED_TOKENS.dec(tokens)
