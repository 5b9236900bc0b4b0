"""This module lets a Python program search, align and embed through a gateway."""

import os
import random
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from time import sleep
from typing import NamedTuple, Self

from plmsearch.contracts import Embedding
from plmsearch.errors import InputError, OverloadError, PlmsearchError, UnreachableError
from plmsearch.hits import AlignOptions, Result, SearchOptions
from plmsearch.options import options_as_keywords
from plmsearch.proteins.records import Record, batched
from plmsearch.rpc import messages, wire
from plmsearch.rpc.addresses import Address
from plmsearch.rpc.failover import Failover, Item
from plmsearch.rpc.peer import CALL_SECONDS, Peer
from plmsearch.rpc.security import Tls
from plmsearch.server.limits import MAX_REQUEST_BYTES
from plmsearch.v1 import gateway_pb2
from plmsearch.v1.gateway_pb2_grpc import GatewayServiceStub

CALL_BYTES = 2**16  # of the queries in one call: a quarter of a minute of embedding on two cores
FIELD_BYTES = 4  # a protein's tag and length within a request
OUTAGE_PAUSE_SECONDS = 0.1  # the first pause is short, as the next gateway may well be up
OVERLOAD_PAUSE_SECONDS = 1.0  # the first pause is longer, so that retries do not add to the load
MAX_PAUSE_SECONDS = 30.0  # the pauses double with each try, up to this


class Client:
    """A connection to a gateway, which searches, aligns and embeds proteins.

    The methods take any number of proteins, and send them in as many calls as it takes. Results stream in the
    order of the input, and work starts when the first is asked for. After an outage or overload, a call carries
    on from its last result. Every failure is a subclass of `plmsearch.PlmsearchError`.

    Parameters
    ----------
    address : str
        The gateway's `HOST:PORT`, or several with commas between. If one fails, or lacks the database,
        revision or model, the next is tried.
    ca : str or Path, optional
        Use TLS, and trust the authority in this PEM file. The default is the variable PLMSEARCH_CA.
    token : str, optional
        The bearer token. The default is the variable PLMSEARCH_TOKEN. A token leaves the machine only under
        TLS; with no `ca`, the public authorities are trusted.
    timeout : float, default six hours
        The seconds that each call may take. A call holds up to 64 kB of queries.
    retries : int, default 5
        How many times in a row to try again after an outage or overload.

    Examples
    --------
    >>> from plmsearch import Client, Fasta
    >>> with Client("localhost:7400") as client:
    ...     for result in client.search(Fasta("queries.fasta"), "examples", evalue=1e-3):
    ...         print(result.query.id, [hit.id for hit in result.hits])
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
        ca = ca or os.environ.get("PLMSEARCH_CA")
        token = (token or os.environ.get("PLMSEARCH_TOKEN", "")).strip()
        if not (token.isascii() and token.isprintable()):
            raise InputError("a token is one line of ASCII")
        tls = Tls(ca=Path(ca) if ca else None)
        self._gateways = _Gateways([_connect(gateway, tls, token, timeout) for gateway in Address.parse_all(address)])
        self._retries = retries

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connections. Leaving a `with` block does this too.

        Examples
        --------
        >>> client = Client("localhost:7400")
        >>> client.close()
        """
        for gateway in self._gateways.in_order:
            gateway.peer.channel.close()

    def info(self) -> gateway_pb2.GatewayServiceInfoResponse:
        """Return the databases, models and limits of the first gateway that answers.

        Returns
        -------
        GatewayServiceInfoResponse
            It has the gateway's `version`, `databases` and `models`, and limits such as `max_hits`.

        Examples
        --------
        >>> for database in client.info().databases:
        ...     print(database.name, database.proteins, database.model.name)
        """
        request = gateway_pb2.GatewayServiceInfoRequest()
        (info,) = self._stream(1, lambda gateway, _: [gateway.peer.call(gateway.stub.Info, request)])
        return info

    @options_as_keywords(SearchOptions)
    def search(self, queries: Iterable[Record], database: str, options: SearchOptions) -> Iterator[Result]:
        """Search a database for the homologs of each query.

        Parameters
        ----------
        queries : iterable of Record
            The proteins to search for, such as a `Fasta`.
        database : str
            The name of one of the gateway's databases, as `info` lists them.
        {options}

        Yields
        ------
        Result
            Each `query` with its `hits`, best first. A hit has an `id`, an `evalue`, a predicted TM-score
            as its `similarity`, and an `alignment`; `plmsearch.hits.Hit` lists the rest.

        Raises
        ------
        InputError
            If a protein or an option is wrong, or over one of the gateway's limits.
        NotFoundError, StateError
            If no gateway has the database, or the revision.

        Examples
        --------
        >>> for result in client.search(Fasta("queries.fasta"), "examples", evalue=1e-3, max_seqs=5):
        ...     for hit in result.hits:
        ...         print(result.query.id, hit.id, hit.evalue, hit.alignment.identity)
        """
        for batch in batched(queries, CALL_BYTES, _protein_bytes):
            yield from self._search_batch(batch, database, options)

    @options_as_keywords(AlignOptions)
    def align(self, queries: Iterable[Record], targets: Iterable[Record], options: AlignOptions) -> Iterator[Result]:
        """Align each query with each target. No database is needed.

        Parameters
        ----------
        queries, targets : iterable of Record
            The proteins to align. Unless they are `paired`, all the targets must fit in one request.
        {options}

        Yields
        ------
        Result
            Each `query` with its `hits`: one for each of its targets, in their order.

        Raises
        ------
        InputError
            If a protein or an option is wrong, or over one of the gateway's limits.
        NotFoundError
            If no gateway has the model.

        Examples
        --------
        >>> query = Record("a", "MKVLAAGIVGLLLAQ")
        >>> target = Record("b", "MKTLAGGLVALLIAH")
        >>> for result in client.align([query], [target], mode="global"):
        ...     alignment = result.hits[0].alignment
        ...     print(alignment.query_row(query.sequence))
        ...     print(alignment.target_row(target.sequence))
        """
        queries = list(queries)
        targets = list(targets)
        options.check(queries, targets)
        return self._align_checked(queries, targets, options)

    def embed(
        self, proteins: Iterable[Record], *, model: str = "", scan: bool = False
    ) -> Iterator[tuple[Record, Embedding]]:
        """Embed each protein.

        Parameters
        ----------
        proteins : iterable of Record
            The proteins to embed, such as a `Fasta`.
        model : str, default ''
            The name or fingerprint of one of the gateway's models, if not the default.
        scan : bool, default False
            Also find each protein's Pfam families, if the embedder has profiles.

        Yields
        ------
        tuple of Record and Embedding
            Each protein with its embedding, which has `codes` (int8, a row of 64 for each residue), `vectors`
            (float32, rows of 128, of which the first is for the whole protein) and the `families` found.

        Raises
        ------
        InputError
            If a protein is wrong.
        NotFoundError
            If no gateway has the model.

        Examples
        --------
        >>> for protein, embedding in client.embed(Fasta("queries.fasta")):
        ...     print(protein.id, embedding.vectors[0].shape, embedding.codes.shape)
        """
        for batch in batched(proteins, CALL_BYTES, _protein_bytes):
            yield from zip(batch, self._embed_batch(batch, model, scan), strict=True)

    def _search_batch(self, queries: list[Record], database: str, options: SearchOptions) -> Iterator[Result]:
        def request_rest(gateway: _Gateway, done: int) -> Iterator[Result]:
            request = messages.encode_search(database, queries[done:], options)
            replies = gateway.peer.stream(gateway.stub.Search, request)
            return messages.decode_results(queries[done:], (reply.block for reply in replies))

        return self._stream(len(queries), request_rest)

    def _align_checked(self, queries: list[Record], targets: list[Record], options: AlignOptions) -> Iterator[Result]:
        if options.paired:
            for pairs in batched(zip(queries, targets, strict=True), CALL_BYTES, _pair_bytes):
                yield from self._align_batch([query for query, _ in pairs], [target for _, target in pairs], options)
        else:
            for batch in batched(queries, CALL_BYTES, _protein_bytes):
                yield from self._align_batch(batch, targets, options)

    def _align_batch(self, queries: list[Record], targets: list[Record], options: AlignOptions) -> Iterator[Result]:
        def request_rest(gateway: _Gateway, done: int) -> Iterator[Result]:
            targets_left = targets[done:] if options.paired else targets
            request = messages.encode_align(queries[done:], targets_left, options)
            replies = gateway.peer.stream(gateway.stub.Align, request)
            return messages.decode_results(queries[done:], (reply.block for reply in replies))

        return self._stream(len(queries), request_rest)

    def _embed_batch(self, proteins: list[Record], model: str, scan: bool) -> Iterator[Embedding]:
        def request_rest(gateway: _Gateway, done: int) -> Iterator[Embedding]:
            replies = gateway.peer.stream(gateway.stub.Embed, messages.encode_embed(proteins[done:], model, scan))
            return wire.decode_embeddings(reply.part for reply in replies)

        return self._stream(len(proteins), request_rest)

    def _stream(self, count: int, request_rest: Callable[["_Gateway", int], Iterable[Item]]) -> Iterator[Item]:
        """Yield `count` items as `Failover.stream` does, and say what to check if the gateway is never reached."""
        try:
            yield from _GatewayFailover(self._gateways, self._retries).stream(count, request_rest)
        except UnreachableError as error:
            advice = "Check the address, that `plmsearch serve` runs there, and --ca if it uses TLS"
            raise UnreachableError(f"{error}. {advice}") from None


class _Gateway(NamedTuple):
    peer: Peer
    stub: GatewayServiceStub


def _connect(address: Address, tls: Tls, token: str, timeout: float) -> _Gateway:
    """Open a channel, which is encrypted if there is an authority to trust or if a token would leave the machine."""
    needs_tls = tls.ca or (token and not address.is_loopback)
    credentials = tls.for_client() if needs_tls else None
    peer = Peer("gateway", str(address), credentials, token=token, timeout=timeout, max_request_bytes=MAX_REQUEST_BYTES)
    return _Gateway(peer, GatewayServiceStub(peer.channel))


class _Gateways:
    """A client's gateways, in the order in which they are tried. It keeps to the first for as long as that answers."""

    def __init__(self, gateways: list[_Gateway]) -> None:
        self.in_order = gateways

    def put_last(self, failed: _Gateway) -> None:
        """Move a gateway to the end. The list is replaced whole, because threads may share a client."""
        others = [gateway for gateway in self.in_order if gateway is not failed]
        self.in_order = [*others, failed]


class _GatewayFailover(Failover[_Gateway]):
    """A call goes round the gateways, with pauses that double, until it has failed `retries` more times in a row."""

    def __init__(self, gateways: _Gateways, retries: int) -> None:
        self._gateways = gateways
        self._retries = retries
        self._failures = 0

    def _choose(self, refused: Collection[str]) -> _Gateway | None:
        return next((gateway for gateway in self._gateways.in_order if gateway.peer.address not in refused), None)

    def _note_progress(self) -> None:
        self._failures = 0

    def _note_failure(self, server: _Gateway, error: PlmsearchError) -> None:
        self._gateways.put_last(server)

    def _wait_to_retry(self, error: PlmsearchError) -> bool:
        if self._failures >= self._retries:
            return False
        first_pause = OVERLOAD_PAUSE_SECONDS if isinstance(error, OverloadError) else OUTAGE_PAUSE_SECONDS
        pause = min(first_pause * 2**self._failures, MAX_PAUSE_SECONDS)
        sleep(pause * random.uniform(0.5, 1))  # so that clients that failed together do not return together
        self._failures += 1
        return True


def _protein_bytes(protein: Record) -> int:
    return messages.encode_protein(protein).ByteSize() + FIELD_BYTES


def _pair_bytes(pair: tuple[Record, Record]) -> int:
    return sum(map(_protein_bytes, pair))
