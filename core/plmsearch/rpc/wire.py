"""Arrays, and what the inner services exchange, as protobuf. Whatever arrives is checked before a kernel sees it."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from plmsearch.contracts import Candidates, Embedding, IndexQuery, ScoringScheme, Snapshot, Targets
from plmsearch.errors import InputError
from plmsearch.hits import Alignment, AlignmentMode
from plmsearch.model.codes import (
    CODE_LENGTH,
    CODE_LIMIT,
    CODE_WIDTH,
    MAX_VECTORS,
    VECTOR_WIDTH,
    Codes,
    Scoring,
    Vectors,
)
from plmsearch.proteins.records import MAX_RESIDUES, batched
from plmsearch.v1 import aligner_pb2, common_pb2, index_pb2

T = TypeVar("T")

MESSAGE_BYTES = 2**20  # what a stream aims for, well under gRPC's cap of 4 MiB
BLOCK_TARGETS = 32_768  # beside the longest query's codes, these still fit the cap

MODES: dict[AlignmentMode, Any] = {"local": common_pb2.MODE_LOCAL, "global": common_pb2.MODE_GLOBAL}


def decode_choice(choices: dict[T, Any], number: int, field: str) -> T:
    """An enum's name. The unspecified value means the first choice."""
    for name, value in choices.items():
        if number in (0, value):
            return name
    raise InputError(f"{field} has no value {number}")


def encode_tensor(array: NDArray[Any]) -> common_pb2.Tensor:
    return common_pb2.Tensor(dtype=array.dtype.name, shape=array.shape, data=array.tobytes())


def decode_tensor(tensor: common_pb2.Tensor, field: str, dtype: DTypeLike, *row: int | None) -> NDArray[Any]:
    """An array of any number of rows, each of shape `row`, where None allows any size."""
    kind, shape, data = np.dtype(dtype), tuple(tensor.shape), bytearray(tensor.data)
    fits = len(shape) == 1 + len(row) and all(want in (None, got) for want, got in zip(row, shape[1:], strict=True))
    if tensor.dtype != kind.name or not fits or len(data) != math.prod(shape) * kind.itemsize:
        wanted = ", ".join(str(size or "n") for size in (None, *row))
        raise InputError(
            f"{field} must be {kind.name} [{wanted}], not {len(data)} bytes of {tensor.dtype[:20]!r} {list(shape[:4])}"
        )
    array = np.frombuffer(data, kind).reshape(shape)
    if kind.kind == "f" and not np.isfinite(array).all():
        raise InputError(f"{field} must be finite")
    return array


def decode_codes(tensor: common_pb2.Tensor) -> Codes:
    return _checked_codes(decode_tensor(tensor, "codes", np.int8, CODE_WIDTH))


def _checked_codes(codes: Codes) -> Codes:
    if not 1 <= len(codes) <= MAX_RESIDUES:
        raise InputError(f"codes must have 1 to {MAX_RESIDUES:,} rows")
    floats = codes.astype(np.float32)
    if np.abs(floats).max() > CODE_LIMIT or np.linalg.norm(floats, axis=1).max() > CODE_LENGTH + 4:  # 4: rounding
        raise InputError(f"codes must have a length of up to {CODE_LENGTH}, and no element beyond ±{CODE_LIMIT}")
    return codes


def decode_vectors(tensor: common_pb2.Tensor) -> Vectors:
    vectors = decode_tensor(tensor, "vectors", np.float32, VECTOR_WIDTH)
    if not 1 <= len(vectors) <= MAX_VECTORS or not np.allclose(np.linalg.norm(vectors, axis=1), 1, atol=0.01):
        raise InputError(f"vectors must be 1 to {MAX_VECTORS:,} rows of unit length")
    return vectors


def decode_targets(tensor: common_pb2.Tensor) -> Targets:
    return decode_tensor(tensor, "targets", np.int32, 2)


def encode_snapshot(snapshot: Snapshot) -> common_pb2.Snapshot:
    return common_pb2.Snapshot(**snapshot._asdict())


def decode_snapshot(message: common_pb2.Snapshot) -> Snapshot:
    return Snapshot(message.database, message.revision)


def encode_embedding(embedding: Embedding) -> Iterator[common_pb2.EmbeddingPart]:
    arrays = {name: array for name in ("codes", "vectors", "states") if (array := getattr(embedding, name)) is not None}
    count = 1 + sum(array.nbytes for array in arrays.values()) // MESSAGE_BYTES
    for number, parts in enumerate(zip(*(np.array_split(array, count) for array in arrays.values()), strict=True), 1):
        tensors: dict[str, Any] = dict(zip(arrays, map(encode_tensor, parts), strict=True))
        yield common_pb2.EmbeddingPart(**tensors, families=embedding.families, last=number == count)


def decode_embeddings(stream: Iterable[common_pb2.EmbeddingPart]) -> Iterator[Embedding]:
    parts: list[common_pb2.EmbeddingPart] = []
    for part in stream:
        parts.append(part)
        if part.last:
            codes = _checked_codes(_join(parts, "codes", np.int8, CODE_WIDTH))
            states = _join(parts, "states", np.float16, None) if part.HasField("states") else None
            yield Embedding(codes, _join(parts, "vectors", np.float32, VECTOR_WIDTH), states, tuple(part.families))
            parts = []
    if parts:
        raise InputError("the stream ended before a protein's last part")


def _join(parts: list[common_pb2.EmbeddingPart], field: str, dtype: DTypeLike, width: int | None) -> NDArray[Any]:
    first = decode_tensor(getattr(parts[0], field), field, dtype, width)
    return np.concatenate([first, *(decode_tensor(getattr(p, field), field, dtype, first.shape[1]) for p in parts[1:])])


def target_blocks(count: int) -> list[slice]:
    """Rows of targets that fit a message. No targets make one empty block."""
    return [slice(start, start + BLOCK_TARGETS) for start in range(0, max(count, 1), BLOCK_TARGETS)]


def encode_index_query(snapshot: Snapshot, shard: int, probe: IndexQuery) -> index_pb2.CandidatesRequest:
    fields: dict[str, Any] = probe._asdict() | {"vectors": encode_tensor(probe.vectors)}
    return index_pb2.CandidatesRequest(snapshot=encode_snapshot(snapshot), shard=shard, **fields)


def decode_index_query(request: index_pb2.CandidatesRequest) -> IndexQuery:
    if not (request.limit and request.query_length):
        raise InputError("the limit and the query's length must be at least 1")
    return IndexQuery(
        decode_vectors(request.vectors), request.query_length, request.limit, tuple(request.clans), request.clans_only
    )


def encode_candidates(candidates: Candidates) -> Iterator[index_pb2.CandidatesResponse]:
    for block in target_blocks(len(candidates.targets)):
        yield index_pb2.CandidatesResponse(**{k: encode_tensor(v[block]) for k, v in candidates._asdict().items()})


def decode_candidates(blocks: Iterable[index_pb2.CandidatesResponse]) -> Candidates:
    decoded = [
        (
            decode_targets(block.targets),
            *(decode_tensor(getattr(block, f), f, np.float32) for f in ("similarity", "cosine", "best_cosine")),
            decode_tensor(block.shares_clan, "shares_clan", np.bool_),
            decode_tensor(block.window, "window", np.int32),
        )
        for block in blocks
    ]
    return Candidates._make(np.concatenate(column) for column in zip(*decoded, strict=True))


def encode_scoring_scheme(by: ScoringScheme) -> dict[str, Any]:
    """As a field of AlignerServiceAlignRequest."""
    return {"costs": asdict(by)} if isinstance(by, Scoring) else {by: True}


def decode_scoring_scheme(request: aligner_pb2.AlignerServiceAlignRequest) -> ScoringScheme:
    match request.WhichOneof("by"):
        case None:
            raise InputError("one of costs, blosum62 and paper must be given")
        case "costs":
            return Scoring(request.costs.shift, request.costs.gap_open, request.costs.gap_extend)
        case name:
            return name


def encode_alignments(alignments: Iterable[Alignment]) -> Iterator[aligner_pb2.Alignments]:
    """As columns, so that no message is built for each alignment."""
    for block in batched(alignments, MESSAGE_BYTES, lambda alignment: 50 + len(alignment.cigar)):
        scores, *numbers, cigars = zip(*block, strict=True)
        yield aligner_pb2.Alignments(
            scores=scores, numbers=encode_tensor(np.array(numbers, np.int32).T), cigars=" ".join(cigars)
        )


def decode_alignments(message: aligner_pb2.Alignments) -> Iterator[Alignment]:
    numbers = decode_tensor(message.numbers, "numbers", np.int32, len(Alignment._fields) - 2)
    return map(Alignment, message.scores, *numbers.T.tolist(), message.cigars.split(" "))
