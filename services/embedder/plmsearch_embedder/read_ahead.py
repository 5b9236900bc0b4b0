"""This module keeps a call's work ahead of its reader, as far as there is room for the outputs."""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import NamedTuple

from plmsearch.runtime.calls import CURRENT_CALL
from plmsearch_embedder.admission import Account
from plmsearch_embedder.inference import ResidueOutputs
from plmsearch_embedder.windows import count_tokens


class Work(NamedTuple):
    """What was queued for one sequence: the model's run on each of its windows, and a Pfam scan if one is wanted."""

    windows: list[Future[ResidueOutputs]]
    scan: Future[tuple[str, ...]] | None


class FinishedWork(NamedTuple):
    """A sequence with the results of its `Work`."""

    sequence: str
    windows: list[ResidueOutputs]
    families: tuple[str, ...]


class _Pending(NamedTuple):
    sequence: str
    work: Work


class ReadAhead:
    """This queues a call's sequences a stretch at a time, and hands out their results in order.

    A sequence that is repeated within the stretch is embedded once.

    Parameters
    ----------
    sequences
        The call's sequences.
    submit
        This queues the work for some distinct sequences.
    account
        Where room for the outputs is reserved.
    bytes_per_token
        The size of those outputs.
    """

    def __init__(
        self,
        sequences: Iterable[str],
        submit: Callable[[list[str]], list[Work]],
        account: Account,
        bytes_per_token: int,
    ) -> None:
        self._sequences = iter(sequences)
        self._next_sequence = next(self._sequences, None)
        self._submit = submit
        self._account = account
        self._bytes_per_token = bytes_per_token
        self._call = CURRENT_CALL.get()
        self._pending: deque[_Pending] = deque()
        self._last_pending: dict[str, _Pending] = {}  # of each distinct sequence
        self._taken_bytes = 0

    def take(self) -> FinishedWork:
        """Wait for the next sequence's results. Their room stays reserved until the reader comes back for more."""
        self._account.release(self._taken_bytes)
        self._queue(self._reserve_sequences())
        self._call.check()  # if the call has just ended, `cancel` may have missed the new work
        pending = self._pending[0]
        windows = [future.result() for future in pending.work.windows]
        families = pending.work.scan.result() if pending.work.scan else ()
        self._pending.popleft()
        if self._last_pending[pending.sequence] is pending:
            del self._last_pending[pending.sequence]
        self._taken_bytes = self._output_bytes(pending.sequence)
        return FinishedWork(pending.sequence, windows, families)

    def cancel(self) -> None:
        """Drop the work that has not started. Any thread may call this."""
        for _, work in list(self._pending):
            for future in work.windows:
                future.cancel()
            if work.scan:
                work.scan.cancel()

    def _output_bytes(self, sequence: str) -> int:
        return count_tokens(sequence) * self._bytes_per_token

    def _reserve_sequences(self) -> list[str]:
        """Return as many of the next sequences as there is room for."""
        sequences = []
        while self._next_sequence is not None and self._account.reserve(self._output_bytes(self._next_sequence)):
            sequences.append(self._next_sequence)
            self._next_sequence = next(self._sequences, None)
        return sequences

    def _queue(self, sequences: list[str]) -> None:
        unseen = [sequence for sequence in dict.fromkeys(sequences) if sequence not in self._last_pending]
        new_work = dict(zip(unseen, self._submit(unseen), strict=True))
        for sequence in sequences:
            work = new_work[sequence] if sequence in new_work else self._last_pending[sequence].work
            pending = _Pending(sequence, work)
            self._pending.append(pending)
            self._last_pending[sequence] = pending
            self._count_when_embedded(pending)

    def _count_when_embedded(self, pending: _Pending) -> None:
        # The callback must not refer to the work or to `self`: a cycle would keep the outputs in memory.
        account = self._account
        tokens = count_tokens(pending.sequence)
        pending.work.windows[-1].add_done_callback(lambda _: account.count_embedded(tokens))
