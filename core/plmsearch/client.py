"""A gateway, from Python."""

import os
import random
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Self, TypeVar

from plmsearch.contracts import Embedding
from plmsearch.errors import InputError, OverloadError, UnavailableError
from plmsearch.hits import AlignOptions, Result, SearchOptions
from plmsearch.options import options_as_keywords
from plmsearch.proteins.records import Record, batched
from plmsearch.rpc import messages, wire
from plmsearch.rpc.addresses import Address
from plmsearch.rpc.peer import CALL_SECONDS, Peer
from plmsearch.rpc.security import Tls
from plmsearch.v1 import gateway_pb2, gateway_pb2_grpc

T = TypeVar("T")

CALL_BYTES = 2**16  # of queries in a call: a quarter of a minute of embedding on two cores
FIRST_PAUSE = {UnavailableError: 0.1, OverloadError: 1.0}  # seconds; it doubles with each try
LONGEST_PAUSE = 30.0


class Client:
    """Searches, aligns and embeds through a gateway. Results stream, in the order of the input.

    >>> with Client("localhost:7400") as client:
    ...     for result in client.search(Fasta("queries.fasta"), "swissprot", evalue=1e-3):
    ...         print(result.query.id, [hit.id for hit in result.hits])

    `address` may list several gateways, with commas between. `ca` and `token` default to
    PLMSEARCH_CA and PLMSEARCH_TOKEN. TLS is used if there is a `ca`, or a token that would
    leave this machine.

    Any number of proteins can be given. They go in as many calls as it takes, and each call has
    `timeout` seconds. A call that meets overload or an outage carries on after its last result, up
    to `retries` times in a row. Failures raise a subclass of `PlmsearchError`.
    """

    def __init__(
        self,
        address: str,
        *,
        ca: str | Path | None = None,
        token: str | None = None,
        timeout: float = CALL_SECONDS,
        retries: int = 5,
    ) -> None:
        ca, token = ca or os.environ.get("PLMSEARCH_CA"), (token or os.environ.get("PLMSEARCH_TOKEN", "")).strip()
        if not (token.isascii() and token.isprintable()):
            raise InputError("a token is one line of ASCII")
        tls, self._retries = Tls(ca=Path(ca) if ca else None), retries
        self._gateways: list[tuple[Peer, Any]] = []
        for each in Address.parse_all(address):
            credentials = tls.for_client() if ca or (token and not each.is_loopback) else None
            peer = Peer("gateway", str(each), credentials, token=token, timeout=timeout)
            self._gateways.append((peer, gateway_pb2_grpc.GatewayServiceStub(peer.channel)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for peer, _ in self._gateways:
            peer.channel.close()

    def info(self) -> gateway_pb2.GatewayServiceInfoResponse:
        """The gateway's databases, models and limits."""
        request = gateway_pb2.GatewayServiceInfoRequest()
        replies: Iterator[gateway_pb2.GatewayServiceInfoResponse]
        replies = self._resuming(1, lambda peer, stub, _: [peer.call(stub.Info, request)])
        return next(replies)

    @options_as_keywords(SearchOptions)
    def search(self, queries: Iterable[Record], database: str, options: SearchOptions) -> Iterator[Result]:
        """Each query's hits, best first.

        {options}
        """

        def call(batch: list[Record]) -> Iterator[Result]:
            def the_rest(peer: Peer, stub: Any, done: int) -> Iterator[Result]:
                replies = peer.stream(stub.Search, messages.encode_search(database, batch[done:], options))
                return messages.decode_results(batch[done:], (reply.block for reply in replies))

            return self._resuming(len(batch), the_rest)

        return (result for batch in batched(queries, CALL_BYTES, _bytes) for result in call(batch))

    @options_as_keywords(AlignOptions)
    def align(self, queries: Iterable[Record], targets: Iterable[Record], options: AlignOptions) -> Iterator[Result]:
        """Each query with each target.

        {options}
        """
        queries, targets = list(queries), list(targets)
        options.check(queries, targets)

        def call(ours: list[Record], theirs: list[Record]) -> Iterator[Result]:
            def the_rest(peer: Peer, stub: Any, done: int) -> Iterator[Result]:
                request = messages.encode_align(ours[done:], theirs[done:] if options.paired else theirs, options)
                return messages.decode_results(ours[done:], (reply.block for reply in peer.stream(stub.Align, request)))

            return self._resuming(len(ours), the_rest)

        if options.paired:
            pairs = batched(zip(queries, targets, strict=True), CALL_BYTES, lambda pair: sum(map(_bytes, pair)))
            calls = (call([a for a, _ in batch], [b for _, b in batch]) for batch in pairs)
        else:
            calls = (call(batch, targets) for batch in batched(queries, CALL_BYTES, _bytes))
        return (result for results in calls for result in results)

    def embed(
        self, proteins: Iterable[Record], *, model: str = "", scan: bool = False
    ) -> Iterator[tuple[Record, Embedding]]:
        """Each protein with its residue codes and vectors, and with `scan` any Pfam families that are found."""

        def call(batch: list[Record]) -> Iterator[Embedding]:
            def the_rest(peer: Peer, stub: Any, done: int) -> Iterator[Embedding]:
                rest = map(messages.encode_protein, batch[done:])
                request = gateway_pb2.GatewayServiceEmbedRequest(model=model, proteins=rest, scan=scan)
                return wire.decode_embeddings(reply.part for reply in peer.stream(stub.Embed, request))

            return self._resuming(len(batch), the_rest)

        return (
            pair for batch in batched(proteins, CALL_BYTES, _bytes) for pair in zip(batch, call(batch), strict=True)
        )

    def _resuming(self, count: int, the_rest: Callable[[Peer, Any, int], Iterable[T]]) -> Iterator[T]:
        """`count` items, each once. `the_rest` is told how many are done."""
        done = failures = 0
        while done < count:
            peer, stub = self._gateways[0]
            try:
                for item in the_rest(peer, stub, done):
                    done, failures = done + 1, 0
                    yield item
                if done < count:
                    raise UnavailableError(f"the gateway at {peer.address} answered {done} of {count}")
            except (OverloadError, UnavailableError) as error:
                if failures >= self._retries:
                    raise _explained(error) from None
                self._gateways = [*self._gateways[1:], self._gateways[0]]
                time.sleep(min(FIRST_PAUSE[type(error)] * 2**failures, LONGEST_PAUSE) * random.uniform(0.5, 1))
                failures += 1


def _explained(error: Exception) -> Exception:
    cause = str(error).partition(": ")[2]
    if isinstance(error, OverloadError) or cause.startswith(("the ", "still warming")):  # the gateway's own answer
        return error
    return UnavailableError(f"{error}. Check the address, that `plmsearch serve` runs there, and --ca if it uses TLS")


def _bytes(record: Record) -> int:
    return messages.encode_protein(record).ByteSize() + 4  # its tag and length
