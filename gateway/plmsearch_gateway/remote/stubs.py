"""The embedder, index and aligner across the network, behind the protocols of `contracts`."""

from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from plmsearch.contracts import Candidates, EmbeddedProtein, Embedding, IndexQuery, ScoringScheme, Snapshot, Targets
from plmsearch.database.catalogue import Catalogue
from plmsearch.hits import Alignment, AlignmentMode
from plmsearch.model.codes import Codes
from plmsearch.rpc import wire
from plmsearch.rpc.addresses import Address
from plmsearch.rpc.security import Tls
from plmsearch.runtime.calls import ordered_map
from plmsearch.v1 import aligner_pb2, aligner_pb2_grpc, embedder_pb2, embedder_pb2_grpc, index_pb2, index_pb2_grpc
from plmsearch_gateway.remote.replicas import Replica, Replicas

T = TypeVar("T")

BLOCKS_AT_ONCE = 8  # of one query's targets, at different aligners


class RemoteEmbedder(Replicas):
    def __init__(self, addresses: Sequence[Address], tls: Tls | None = None) -> None:
        info = embedder_pb2.EmbedderServiceInfoRequest()
        super().__init__("embedder", addresses, [None], tls, embedder_pb2_grpc.EmbedderServiceStub, info)

    def embed(
        self, fingerprint: str, sequences: Sequence[str], *, states: bool = False, scan: bool = False
    ) -> Generator[Embedding, None, None]:
        done = 0

        def the_rest(replica: Replica) -> Iterable[Embedding]:
            if done == len(sequences):
                return ()
            request = embedder_pb2.EmbedderServiceEmbedRequest(
                model_fingerprint=fingerprint, sequences=sequences[done:], states=states, scan=scan
            )
            return wire.decode_embeddings(reply.part for reply in replica.peer.stream(replica.stub.Embed, request))

        for embedding in self.stream(None, the_rest):
            done += 1
            yield embedding


class RemoteIndex(Replicas):
    def __init__(self, addresses: Sequence[Address], databases: Catalogue, tls: Tls | None = None) -> None:
        info = index_pb2.IndexServiceInfoRequest()
        super().__init__("index", addresses, _shards(databases), tls, index_pb2_grpc.IndexServiceStub, info)

    def candidates(self, snapshot: Snapshot, shard: int, probe: IndexQuery) -> Candidates:
        request = wire.encode_index_query(snapshot, shard, probe)
        return self.call(shard, lambda one: wire.decode_candidates(one.peer.stream(one.stub.Candidates, request)))


class RemoteAligner(Replicas):
    def __init__(self, addresses: Sequence[Address], databases: Catalogue, tls: Tls | None = None) -> None:
        info = aligner_pb2.AlignerServiceInfoRequest()
        super().__init__(
            "aligner", addresses, _shards(databases) or [None], tls, aligner_pb2_grpc.AlignerServiceStub, info
        )
        self._databases, self._pool = databases, ThreadPoolExecutor(256, "aligner call")

    def score(self, snapshot: Snapshot, query: Codes | str, targets: Targets) -> NDArray[np.float32]:
        by: dict[str, Any] = {"sequence": query} if isinstance(query, str) else {"codes": wire.encode_tensor(query)}

        def ask(replica: Replica, block: dict[str, Any]) -> NDArray[np.float32]:
            (reply,) = replica.peer.stream(replica.stub.Score, aligner_pb2.ScoreRequest(**block, **by))
            return wire.decode_tensor(reply.scores, "scores", np.float32)

        scores = np.empty(len(targets), np.float32)
        for rows, found in self._spread(snapshot, targets, ask):
            scores[rows] = found
        return scores

    def trace(self, snapshot: Snapshot, codes: Codes, sequence: str, targets: Targets) -> list[Alignment]:
        def ask(replica: Replica, block: dict[str, Any]) -> list[Alignment]:
            request = aligner_pb2.TraceRequest(**block, codes=wire.encode_tensor(codes), sequence=sequence)
            return _alignments(replica.peer.stream(replica.stub.Trace, request))

        alignments: dict[int, Alignment] = {}
        for rows, found in self._spread(snapshot, targets, ask):
            alignments.update(zip(rows.tolist(), found, strict=True))
        return [alignments[row] for row in range(len(targets))]

    def align(
        self, query: EmbeddedProtein, targets: Sequence[EmbeddedProtein], mode: AlignmentMode, by: ScoringScheme
    ) -> list[Alignment]:
        def ask(replica: Replica) -> list[Alignment]:
            requests = (
                aligner_pb2.AlignerServiceAlignRequest(
                    mode=wire.MODES[mode],
                    part=part,
                    sequence=sequence if part.last else "",
                    **wire.encode_scoring_scheme(by),
                )
                for sequence, embedding in (query, *targets)
                for part in wire.encode_embedding(embedding if by == "paper" else replace(embedding, states=None))
            )
            return _alignments(replica.peer.stream(replica.stub.Align, requests))

        return self.call(None, ask)

    def _spread(
        self, snapshot: Snapshot, targets: Targets, ask: Callable[[Replica, dict[str, Any]], T]
    ) -> Iterable[tuple[NDArray[np.intp], T]]:
        """The answers for blocks of rows. Shards that have the same holders go together."""
        shards = self._databases.at(snapshot).shards_of(targets)
        groups: dict[frozenset[Replica], list[int]] = {}
        for shard in np.unique(shards).tolist():
            groups.setdefault(frozenset(self.holders(shard)), []).append(shard)
        together = (np.flatnonzero(np.isin(shards, group)) for group in groups.values())
        blocks = [rows[block] for rows in together for block in wire.target_blocks(len(rows))]

        def one(rows: NDArray[np.intp]) -> T:
            fields = {"snapshot": wire.encode_snapshot(snapshot), "targets": wire.encode_tensor(targets[rows])}
            return self.call(int(shards[rows[0]]), lambda replica: ask(replica, fields))

        return zip(blocks, ordered_map(self._pool, BLOCKS_AT_ONCE, one, blocks), strict=True)


def _shards(databases: Catalogue) -> list[int]:
    return list(range(max((database.shards for database in databases), default=0)))


def _alignments(replies: Iterable[Any]) -> list[Alignment]:
    return [alignment for reply in replies for alignment in wire.decode_alignments(reply.alignments)]
