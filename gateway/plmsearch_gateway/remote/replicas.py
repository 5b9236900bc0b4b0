"""The replicas of one service, and calls that move to another when one fails.

A name may stand for many addresses, as that of a headless Service does. gRPC could balance over them,
but it does not know which of them holds which shards, so each gets a channel of its own.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count
from typing import Any, TypeVar

from prometheus_client import Counter, Gauge

from plmsearch.database.catalogue import ShardAssignment
from plmsearch.errors import OverloadError, PlmsearchError, UnavailableError
from plmsearch.rpc.addresses import Address, resolve
from plmsearch.rpc.peer import Peer
from plmsearch.rpc.security import Tls
from plmsearch.runtime.calls import CURRENT_CALL

T = TypeVar("T")

log = logging.getLogger(__name__)

WATCH_SECONDS, PROBE_SECONDS = 0.5, 3.0
PATIENCE_SECONDS, PAUSE_SECONDS = 2.0, 0.1  # once no replica answers, in all and between tries

UP = Gauge("plmsearch_gateway_replicas_up", "Replicas that answer, for the shard that has the fewest.", ["peer"])
RETRIES = Counter("plmsearch_gateway_retries", "Calls that a replica failed or refused.", ["peer"])


@dataclass(eq=False)
class Replica:
    peer: Peer
    stub: Any
    share: ShardAssignment | None = None  # known once it has answered
    fault: str = "has not answered yet"  # empty while it is up


class Replicas:
    """`shards` are those that some replica must hold, with None for work that needs no database."""

    def __init__(
        self,
        name: str,
        addresses: Sequence[Address],
        shards: Sequence[int | None],
        tls: Tls | None,
        stub: Any,
        info: Any,
    ) -> None:
        self.name, self._shards, self._tls, self._stub, self._info_request = name, shards, tls, stub, info
        self._known: dict[Address, dict[Address, Replica]] = {address: {} for address in addresses}
        self._turns, self._closed = count(), threading.Event()
        self._watcher = threading.Thread(target=self._watch, name=f"{name} replicas", daemon=True)
        self._watcher.start()
        UP.labels(name).set_function(lambda: min(len(self.holders(shard, up=True)) for shard in shards or [None]))
        RETRIES.labels(name)

    def close(self) -> None:
        self._closed.set()
        self._watcher.join()

    def wait(self) -> None:
        """Until every shard has a replica up."""
        said = ""
        while missing := next(filter(None, map(self._missing, self._shards)), ""):
            if missing != said:
                log.info("waiting: %s", said := missing)
            time.sleep(PAUSE_SECONDS)

    def holders(self, shard: int | None, *, up: bool = False) -> list[Replica]:
        """Of a shard or, with None, of anything."""
        answered = ((each, each.share) for each in self._every() if each.share and not (up and each.fault))
        return [each for each, share in answered if shard is None or share.holds(shard)]

    def _missing(self, shard: int | None) -> str:
        """Why no replica is up for it, or nothing if one is."""
        if self.holders(shard, up=True):
            return ""
        faults = [each.fault for each in self.holders(shard) or self._every() if each.fault]
        where = f"the {self.name} at {', '.join(map(str, self._known))}"
        return f"{where} has no replica up{'' if shard is None else f' for shard {shard}'}" + "".join(
            f" ({fault})" for fault in faults[:1]
        )

    def stream(self, shard: int | None, work: Callable[[Replica], Iterable[T]]) -> Iterator[T]:
        """After a failure `work` is called again, and must leave out what it has already given."""
        call, last_try = CURRENT_CALL.get(), float("inf")
        while True:
            error: PlmsearchError
            if holders := self.holders(shard, up=True) or self.holders(shard):
                replica = holders[next(self._turns) % len(holders)]
                try:
                    for item in work(replica):
                        last_try = float("inf")
                        yield item
                    return
                except (OverloadError, UnavailableError) as caught:
                    RETRIES.labels(self.name).inc()
                    error = caught
                    if isinstance(error, UnavailableError):
                        self._mark(replica, str(error))
            else:
                error = UnavailableError(self._missing(shard))
            if time.monotonic() > last_try:
                raise error
            last_try = min(last_try, time.monotonic() + PATIENCE_SECONDS)
            call.sleep(PAUSE_SECONDS)

    def call(self, shard: int | None, work: Callable[[Replica], T]) -> T:
        (result,) = self.stream(shard, lambda replica: [work(replica)])
        return result

    def _every(self) -> list[Replica]:
        return [replica for found in self._known.values() for replica in found.values()]

    def _watch(self) -> None:
        with ThreadPoolExecutor(16, f"{self.name} probe") as pool:
            while not self._closed.is_set():
                for address in self._known:
                    self._resolve(address)
                list(pool.map(self._probe, self._every()))
                self._closed.wait(WATCH_SECONDS)

    def _resolve(self, name: Address) -> None:
        """A replica that leaves the name finishes its calls, and its channel closes with the last."""
        try:
            found, known = resolve(name), self._known[name]
            # One that is down gets a new channel, in case the certificates have been replaced.
            self._known[name] = {
                at: known[at] if at in known and not known[at].fault else self._connect(name, at, known.get(at))
                for at in found
            }
        except OSError:  # the name server may be down, so those that are known are kept
            return

    def _connect(self, name: Address, address: Address, old: Replica | None) -> Replica:
        peer = Peer(self.name, str(address), self._tls.for_client() if self._tls else None, authority=str(name))
        return Replica(peer, self._stub(peer.channel), *((old.share, old.fault) if old else ()))

    def _probe(self, replica: Replica) -> None:
        try:
            info = replica.peer.call(replica.stub.Info, self._info_request, PROBE_SECONDS)
        except PlmsearchError as error:
            self._mark(replica, str(error))
        else:
            replica.share = (
                ShardAssignment(info.share.remainder, info.share.groups)
                if hasattr(info, "share")
                else ShardAssignment()
            )
            self._mark(replica, "")

    def _mark(self, replica: Replica, fault: str) -> None:
        if fault and not replica.fault:
            log.warning("lost %s", fault)
        elif replica.fault and not fault:
            log.info("the %s at %s is up", self.name, replica.peer.address)
        replica.fault = fault
