"""This module carries a stream on from its last item when a server fails.

The client does so across gateways, and the gateway across the replicas of each service.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Generic, Protocol, TypeVar

from plmsearch.errors import NotFoundError, OverloadError, PlmsearchError, StateError, UnavailableError
from plmsearch.rpc.peer import Peer


class _HasPeer(Protocol):
    @property
    def peer(self) -> Peer: ...


Server = TypeVar("Server", bound=_HasPeer)
Item = TypeVar("Item")


class Failover(ABC, Generic[Server]):
    """The tries that one piece of work gets. A subclass says which server is next, and for how long to go on.

    After an outage or overload, any server may be tried again. A server that lacks the database, revision,
    shard or model is not asked again, and the next is asked at once. Other errors are the same anywhere,
    so they are raised.
    """

    def stream(self, count: int, request_rest: Callable[[Server, int], Iterable[Item]]) -> Iterator[Item]:
        """Yield `count` items, each once and in order.

        `request_rest(server, done)` asks a server for the items that follow the first `done`.
        """
        done = 0
        refusals: dict[str, PlmsearchError] = {}  # by the address of the server that lacks something
        while done < count:
            server = self._choose(refusals)
            if server is None:
                raise next(iter(refusals.values()))
            try:
                for item in request_rest(server, done):
                    done += 1
                    self._note_progress()
                    yield item
                if done < count:
                    raise UnavailableError(f"{server.peer} answered {done} of {count}")
            except (NotFoundError, StateError) as refusal:
                self._note_failure(server, refusal)
                refusals[server.peer.address] = refusal
            except (OverloadError, UnavailableError) as error:
                self._note_failure(server, error)
                if done < count and not self._wait_to_retry(error):
                    raise _with_refusal(error, refusals.values()) from None

    def call(self, request: Callable[[Server], Item]) -> Item:
        """Return what `request` gets from the first server that answers it whole."""
        (answer,) = self.stream(1, lambda server, _: [request(server)])
        return answer

    @abstractmethod
    def _choose(self, refused: Collection[str]) -> Server | None:
        """Return the server to try next, or None if the addresses of all that could do the work are in `refused`."""

    @abstractmethod
    def _note_progress(self) -> None:
        """Take note that an item has arrived, so that the failures before it no longer count."""

    @abstractmethod
    def _note_failure(self, server: Server, error: PlmsearchError) -> None:
        """Take note that a server has failed or refused the work."""

    @abstractmethod
    def _wait_to_retry(self, error: PlmsearchError) -> bool:
        """Pause after an outage or overload and return True, or return False if it is time to give up."""


def _with_refusal(error: PlmsearchError, refusals: Iterable[PlmsearchError]) -> PlmsearchError:
    """Return the error with what another server lacked, which may be the real cause, such as a misspelt name.

    It keeps its type, because the server that could not be asked may have what is needed.
    """
    refusal = next(iter(refusals), None)
    return type(error)(f"{error}; another answered: {refusal}") if refusal else error
