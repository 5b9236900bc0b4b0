"""This module calls the embedder, the index and the aligner across the network.

Each class meets its protocol in `plmsearch.contracts`, so the pipeline cannot tell it from the service itself.
"""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from plmsearch.contracts import Candidates, EmbeddedProtein, Embedding, IndexQuery, ScoringScheme, Snapshot, Targets
from plmsearch.database.catalogue import Catalogue, ShardAssignment
from plmsearch.hits import AlignmentMode
from plmsearch.model.alignment_table import AlignmentTable, Regions
from plmsearch.rpc import aligner_wire, wire
from plmsearch.rpc.addresses import Address
from plmsearch.rpc.security import Tls
from plmsearch.runtime.calls import ordered_map
from plmsearch.v1 import aligner_pb2, embedder_pb2, index_pb2
from plmsearch.v1.aligner_pb2_grpc import AlignerServiceStub
from plmsearch.v1.embedder_pb2_grpc import EmbedderServiceStub
from plmsearch.v1.index_pb2_grpc import IndexServiceStub
from plmsearch_gateway.remote.replicas import PROBE_SECONDS, Replica, Replicas

Answer = TypeVar("Answer")
Rows = NDArray[np.intp]

BLOCKS_AT_ONCE = 8  # of one query's targets, which may be at different aligners
ALIGNER_CALLS_AT_ONCE = 256  # enough for the blocks of all the queries that a gateway runs at once


class RemoteEmbedder(Replicas[EmbedderServiceStub]):
    """The embedders at some addresses, as one `Embedder`."""

    def __init__(self, addresses: Sequence[Address], tls: Tls | None = None) -> None:
        super().__init__("embedder", addresses, [None], tls, EmbedderServiceStub, _probe_embedder)

    def embed(
        self, fingerprint: str, sequences: Sequence[str], *, states: bool = False, scan: bool = False
    ) -> Generator[Embedding, None, None]:
        """Yield the embeddings in order. If a replica fails, another embeds the sequences that are left."""

        def request_rest(replica: Replica[EmbedderServiceStub], done: int) -> Iterator[Embedding]:
            request = embedder_pb2.EmbedderServiceEmbedRequest(
                model_fingerprint=fingerprint, sequences=sequences[done:], states=states, scan=scan
            )
            replies = replica.peer.stream(replica.stub.Embed, request)
            return wire.decode_embeddings(reply.part for reply in replies)

        yield from self.failover(None).stream(len(sequences), request_rest)


class RemoteIndex(Replicas[IndexServiceStub]):
    """The indexes at some addresses, as one `Index`. Together they must hold every shard of `databases`."""

    def __init__(self, addresses: Sequence[Address], databases: Catalogue, tls: Tls | None = None) -> None:
        super().__init__("index", addresses, _shard_numbers(databases), tls, IndexServiceStub, _probe_index)

    def candidates(self, snapshot: Snapshot, shard: int, query: IndexQuery) -> Candidates:
        """Return the shard's most promising targets, from a replica that holds it."""
        request = wire.encode_index_query(snapshot, shard, query)

        def ask(replica: Replica[IndexServiceStub]) -> Candidates:
            return wire.decode_candidates(replica.peer.stream(replica.stub.Candidates, request))

        return self.failover(shard).call(ask)


class RemoteAligner(Replicas[AlignerServiceStub]):
    """The aligners at some addresses, as one `Aligner`. Together they must hold every shard of `databases`."""

    def __init__(self, addresses: Sequence[Address], databases: Catalogue, tls: Tls | None = None) -> None:
        shards: Sequence[int | None] = _shard_numbers(databases) or [None]  # `align` needs no database
        super().__init__("aligner", addresses, shards, tls, AlignerServiceStub, _probe_aligner)
        self._databases = databases
        self._pool = ThreadPoolExecutor(ALIGNER_CALLS_AT_ONCE, "aligner call")

    def close(self) -> None:
        """Stop watching the replicas, and let the threads that call them end."""
        super().close()
        self._pool.shutdown(wait=False, cancel_futures=True)

    def score(self, snapshot: Snapshot, sequence: str, targets: Targets) -> NDArray[np.float32]:
        """Return the BLOSUM62 score with each target, from the replicas that hold them."""

        def ask(replica: Replica[AlignerServiceStub], rows: Rows) -> NDArray[np.float32]:
            request = aligner_wire.encode_score(snapshot, sequence, targets[rows])
            (reply,) = replica.peer.stream(replica.stub.Score, request)
            return wire.decode_tensor(reply.scores, "scores", np.float32)

        scores = np.empty(len(targets), np.float32)
        for rows, block_scores in self._ask_holders(snapshot, targets, ask):
            scores[rows] = block_scores
        return scores

    def trace(self, snapshot: Snapshot, query: EmbeddedProtein, targets: Targets, excluded: Regions) -> AlignmentTable:
        """Return the best local alignment with each target, from the replicas that hold them."""

        def ask(replica: Replica[AlignerServiceStub], rows: Rows) -> AlignmentTable:
            request = aligner_wire.encode_trace(snapshot, query, targets[rows], excluded[rows])
            return _read_alignments(replica.peer.stream(replica.stub.Trace, request))

        return AlignmentTable.in_row_order(self._ask_holders(snapshot, targets, ask, excluded[:1].nbytes))

    def align(
        self,
        query: EmbeddedProtein,
        targets: Sequence[EmbeddedProtein],
        mode: AlignmentMode,
        scheme: ScoringScheme,
        excluded: Regions | None = None,
    ) -> AlignmentTable:
        """Return the alignment with each target. The embeddings are streamed to one replica, a part at a time."""

        def ask(replica: Replica[AlignerServiceStub]) -> AlignmentTable:
            requests = aligner_wire.encode_align(query, targets, mode, scheme, excluded)
            return _read_alignments(replica.peer.exchange(replica.stub.Align, requests))

        return self.failover(None).call(ask)

    def _ask_holders(
        self,
        snapshot: Snapshot,
        targets: Targets,
        ask: Callable[[Replica[AlignerServiceStub], Rows], Answer],
        extra_bytes: int = 0,
    ) -> Iterator[tuple[Rows, Answer]]:
        """Cut the targets into blocks, and return each block's rows with what one of its holders answers.

        A request carries `extra_bytes` for each target.
        """
        target_shards = self._databases.at(snapshot).shards_of(targets)
        blocks: list[Rows] = []
        for shards in self._group_by_holders(np.unique(target_shards).tolist()):
            rows = np.flatnonzero(np.isin(target_shards, shards))
            blocks += [rows[block] for block in wire.target_blocks(len(rows), extra_bytes)]

        def ask_for_block(rows: Rows) -> Answer:
            shard = int(target_shards[rows[0]])
            return self.failover(shard).call(lambda replica: ask(replica, rows))

        return zip(blocks, ordered_map(self._pool, BLOCKS_AT_ONCE, ask_for_block, blocks), strict=True)

    def _group_by_holders(self, shards: Iterable[int]) -> list[list[int]]:
        """Return groups of shards that the same replicas hold, whose targets can therefore share a call."""
        groups: dict[frozenset[Replica[AlignerServiceStub]], list[int]] = {}
        for shard in shards:
            groups.setdefault(frozenset(self.holders(shard)), []).append(shard)
        return list(groups.values())


def _probe_embedder(replica: Replica[EmbedderServiceStub]) -> ShardAssignment:
    replica.peer.call(replica.stub.Info, embedder_pb2.EmbedderServiceInfoRequest(), PROBE_SECONDS)
    return ShardAssignment()  # an embedder holds no database, so it serves the queries of every shard


def _probe_index(replica: Replica[IndexServiceStub]) -> ShardAssignment:
    info = replica.peer.call(replica.stub.Info, index_pb2.IndexServiceInfoRequest(), PROBE_SECONDS)
    return ShardAssignment(info.share.remainder, info.share.groups)


def _probe_aligner(replica: Replica[AlignerServiceStub]) -> ShardAssignment:
    info = replica.peer.call(replica.stub.Info, aligner_pb2.AlignerServiceInfoRequest(), PROBE_SECONDS)
    return ShardAssignment(info.share.remainder, info.share.groups)


def _shard_numbers(databases: Catalogue) -> range:
    """Return the numbers of the shards of the database that has the most."""
    return range(max((database.shards for database in databases), default=0))


def _read_alignments(
    replies: Iterable[aligner_pb2.TraceResponse | aligner_pb2.AlignerServiceAlignResponse],
) -> AlignmentTable:
    return aligner_wire.decode_alignments(reply.alignments for reply in replies)
