"""This module keeps track of the replicas of one service, and moves a call to another when one fails.

A name may stand for many addresses, as that of a headless Service does. gRPC could balance over them,
but it does not know which of them holds which shards, so each gets a channel of its own.
"""

import logging
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count
from math import inf
from typing import Generic, TypeVar

import grpc

from plmsearch.database.catalogue import ShardAssignment
from plmsearch.errors import PlmsearchError, UnavailableError
from plmsearch.rpc.addresses import Address, resolve
from plmsearch.rpc.failover import Failover
from plmsearch.rpc.peer import Peer
from plmsearch.rpc.security import Tls
from plmsearch.runtime.calls import CURRENT_CALL
from plmsearch_gateway.remote.metrics import REPLICAS_UP, RETRIES

Stub = TypeVar("Stub")

log = logging.getLogger(__name__)

WATCH_SECONDS = 0.5  # the pause between two rounds of resolving the names and probing every replica
PROBE_SECONDS = 3.0  # a replica that takes longer to answer `Info` is taken to be down
PROBES_AT_ONCE = 16  # so that a few frozen replicas do not hold up the probes of the rest
PATIENCE_SECONDS = 2.0  # a call fails once no replica has answered it for this long
PAUSE_SECONDS = 0.1  # between its tries


@dataclass(eq=False)
class Replica(Generic[Stub]):
    """One process of a service.

    Attributes
    ----------
    peer, stub
        The channel to it, and the service's methods on that channel.
    assignment
        The shards that it holds, or None until it has answered.
    fault
        Why it is taken to be down, or nothing while it is up.
    """

    peer: Peer
    stub: Stub
    assignment: ShardAssignment | None = None
    fault: str = "has not answered yet"

    def serves(self, shard: int | None) -> bool:
        """Return whether the replica has answered and holds `shard`. Any that has answered serves None."""
        return self.assignment is not None and (shard is None or self.assignment.holds(shard))

    def mark_up(self) -> None:
        """Take the replica to be up, and log it if that is news."""
        if self.fault:
            log.info("%s is up", self.peer)
        self.fault = ""

    def mark_down(self, error: PlmsearchError) -> None:
        """Take the replica to be down, and log it if that is news."""
        if not self.fault:
            log.warning("lost %s", error)
        self.fault = str(error)


class Replicas(Generic[Stub]):
    """The replicas of one service, which a thread watches until `close` is called.

    Parameters
    ----------
    name
        The service, such as "index".
    addresses
        Where its replicas are. A host's name is resolved again and again, so replicas can come and go.
    shards
        The shards that some replica must hold, with None for work that needs no database.
    tls
        The gateway's certificate and the authority to trust, or None for no encryption.
    make_stub
        The service's generated stub class.
    probe
        A function that calls a replica's `Info`, and returns the shards that it holds.
    """

    def __init__(
        self,
        name: str,
        addresses: Sequence[Address],
        shards: Sequence[int | None],
        tls: Tls | None,
        make_stub: Callable[[grpc.Channel], Stub],
        probe: Callable[[Replica[Stub]], ShardAssignment],
    ) -> None:
        self.name = name
        self._shards = shards
        self._tls = tls
        self._make_stub = make_stub
        self._probe = probe
        self._by_name: dict[Address, dict[Address, Replica[Stub]]] = {address: {} for address in addresses}
        # Each shard takes its own turns. A query visits every shard, so one count could always give a shard even turns.
        self._turns: dict[int | None, Iterator[int]] = {}
        self._closed = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name=f"{name} replicas", daemon=True)
        self._watcher.start()

    def close(self) -> None:
        """Stop watching the replicas, and stop counting them in the metrics."""
        self._closed.set()
        self._watcher.join()

    def wait(self) -> None:
        """Block until every shard has a replica up, and log what is missing meanwhile."""
        logged = ""
        for shard in self._shards:
            while not self._up(shard):
                outage = self.describe_outage(shard)
                if outage != logged:
                    log.info("waiting: %s", outage)
                    logged = outage
                time.sleep(PAUSE_SECONDS)

    def failover(self, shard: int | None) -> Failover[Replica[Stub]]:
        """Return the tries for one piece of work on `shard`, or on no database if it is None."""
        turns = self._turns.setdefault(shard, count())
        return _ReplicaFailover(self, shard, next(turns))

    def holders(self, shard: int | None) -> list[Replica[Stub]]:
        """Return the replicas that serve `shard`, or all that have answered if it is None. Some may be down."""
        return [replica for replica in self._all() if replica.serves(shard)]

    def describe_outage(self, shard: int | None) -> str:
        """Return a message that says that no replica is up for `shard`, and why if that is known."""
        message = f"the {self.name} at {', '.join(map(str, self._by_name))} has no replica up"
        if shard is not None:
            message += f" for shard {shard}"
        faults = [replica.fault for replica in self.holders(shard) or self._all() if replica.fault]
        return f"{message} ({faults[0]})" if faults else message

    def _all(self) -> list[Replica[Stub]]:
        return [replica for replicas in self._by_name.values() for replica in replicas.values()]

    def _up(self, shard: int | None) -> list[Replica[Stub]]:
        return [replica for replica in self.holders(shard) if not replica.fault]

    def _fewest_up(self) -> int:
        """Return the number of replicas that are up for the shard that has the fewest."""
        return min(len(self._up(shard)) for shard in self._shards or [None])

    def _watch(self) -> None:
        """Keep the replicas and their metrics up to date, until `close` is called."""
        RETRIES.labels(self.name)  # the counter starts at 0, so that its first rise shows in a rate
        pool = ThreadPoolExecutor(PROBES_AT_ONCE, f"{self.name} probe")
        with pool, REPLICAS_UP.reporting(self.name, self._fewest_up):
            while not self._closed.is_set():
                for name in self._by_name:
                    self._resolve(name)
                list(pool.map(self._check_health, self._all()))
                self._closed.wait(WATCH_SECONDS)

    def _resolve(self, name: Address) -> None:
        """Find a name's replicas. One that has left the name finishes its calls, and its channel closes with them."""
        try:
            self._by_name[name] = {address: self._keep_or_connect(name, address) for address in resolve(name)}
        except OSError:  # the name server may be down, so the replicas that are known are kept
            return

    def _keep_or_connect(self, name: Address, address: Address) -> Replica[Stub]:
        """Return the replica at an address. One that is down gets a new channel, as its certificates may be new."""
        known = self._by_name[name].get(address)
        if known and not known.fault:
            return known
        credentials = self._tls.for_client() if self._tls else None
        peer = Peer(self.name, str(address), credentials, authority=str(name))
        stub = self._make_stub(peer.channel)
        return Replica(peer, stub, known.assignment, known.fault) if known else Replica(peer, stub)

    def _check_health(self, replica: Replica[Stub]) -> None:
        try:
            replica.assignment = self._probe(replica)
        except PlmsearchError as error:
            replica.mark_down(error)
        else:
            replica.mark_up()


class _ReplicaFailover(Failover[Replica[Stub]]):
    """Work goes to the holders of its shard in turn, until none has answered for `PATIENCE_SECONDS`."""

    def __init__(self, replicas: Replicas[Stub], shard: int | None, turn: int) -> None:
        self._replicas = replicas
        self._shard = shard
        self._turn = turn
        self._give_up_at = inf

    def _choose(self, refused: Collection[str]) -> Replica[Stub] | None:
        willing = [replica for replica in self._await_holders() if replica.peer.address not in refused]
        up = [replica for replica in willing if not replica.fault]
        choices = up or willing  # one that seems down may be back already
        return choices[self._turn % len(choices)] if choices else None

    def _await_holders(self) -> list[Replica[Stub]]:
        while not (holders := self._replicas.holders(self._shard)):
            error = UnavailableError(self._replicas.describe_outage(self._shard))
            if not self._wait_to_retry(error):
                raise error
        return holders

    def _note_progress(self) -> None:
        self._give_up_at = inf

    def _note_failure(self, server: Replica[Stub], error: PlmsearchError) -> None:
        RETRIES.labels(self._replicas.name).inc()
        if isinstance(error, UnavailableError):
            server.mark_down(error)

    def _wait_to_retry(self, error: PlmsearchError) -> bool:
        now = time.monotonic()
        if now > self._give_up_at:
            return False
        self._give_up_at = min(self._give_up_at, now + PATIENCE_SECONDS)
        self._turn += 1
        CURRENT_CALL.get().sleep(PAUSE_SECONDS)
        return True
