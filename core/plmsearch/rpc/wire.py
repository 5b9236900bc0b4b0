"""This module converts arrays, and what the inner services exchange, to protobuf messages and back.

Whatever arrives is checked here, because the compiled kernels trust their input.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from plmsearch.contracts import Candidates, Embedding, IndexQuery, Snapshot, Targets
from plmsearch.errors import InputError
from plmsearch.hits import AlignmentMode
from plmsearch.model.codes import (
    CODE_LENGTH,
    CODE_LIMIT,
    CODE_WIDTH,
    MAX_VECTORS,
    VECTOR_WIDTH,
    Codes,
    Vectors,
)
from plmsearch.proteins.records import MAX_RESIDUES, check_sequence
from plmsearch.v1 import common_pb2, index_pb2

Choice = TypeVar("Choice")
Element = TypeVar("Element", bound=np.generic)

MESSAGE_BYTES = 2**20  # the size that a stream's messages aim for, well under gRPC's cap of 4 MiB
BLOCK_BYTES = 2**18  # of targets and their regions; beside the longest query, these still fit under the cap
TARGET_BYTES = 8
MAX_CODE_LENGTH = CODE_LENGTH + 4  # rounding 64 elements to integers can lengthen a code by 4

MODES: dict[AlignmentMode, common_pb2.Mode.ValueType] = {
    "local": common_pb2.MODE_LOCAL,
    "global": common_pb2.MODE_GLOBAL,
}


def decode_choice(choices: Mapping[Choice, int], number: int, field: str) -> Choice:
    """Return the choice that an enum's number stands for. The unspecified value, 0, means the first choice."""
    for choice, value in choices.items():
        if number in (0, value):
            return choice
    raise InputError(f"{field} has no value {number}")


def encode_tensor(array: NDArray[np.generic]) -> common_pb2.Tensor:
    """Return an array as its bytes, with its type and shape."""
    return common_pb2.Tensor(dtype=array.dtype.name, shape=array.shape, data=array.tobytes())


def decode_tensor(
    tensor: common_pb2.Tensor, field: str, dtype: type[Element], *row_shape: int | None
) -> NDArray[Element]:
    """Return a tensor as a writable array, or raise an InputError that names `field`.

    The array must be finite, and of type `dtype`. It may have any number of rows, each of shape `row_shape`,
    in which None allows any size.
    """
    element = np.dtype(dtype)
    shape = tuple(tensor.shape)
    wanted_shape = (None, *row_shape)
    data = bytearray(tensor.data)
    is_whole = len(data) == math.prod(shape) * element.itemsize
    if not (tensor.dtype == element.name and _shape_fits(shape, wanted_shape) and is_whole):
        sizes = ", ".join(str(size or "n") for size in wanted_shape)
        given = f"{len(data)} bytes of {tensor.dtype[:20]!r} {list(shape[:4])}"
        raise InputError(f"{field} must be {element.name} [{sizes}], not {given}")
    array = np.frombuffer(data, element).reshape(shape)
    if element.kind == "f" and not np.isfinite(array).all():
        raise InputError(f"{field} must be finite")
    return array


def _shape_fits(shape: tuple[int, ...], wanted_shape: tuple[int | None, ...]) -> bool:
    if len(shape) != len(wanted_shape):
        return False
    return all(wanted in (None, size) for size, wanted in zip(shape, wanted_shape, strict=True))


def decode_codes(tensor: common_pb2.Tensor) -> Codes:
    """Return a protein's residue codes, or raise InputError if a model could not have made them."""
    return _check_codes(decode_tensor(tensor, "codes", np.int8, CODE_WIDTH))


def _check_codes(codes: Codes) -> Codes:
    if not 1 <= len(codes) <= MAX_RESIDUES:
        raise InputError(f"codes must have 1 to {MAX_RESIDUES:,} rows")
    squared_lengths = np.einsum("ij,ij->i", codes, codes, dtype=np.int32)  # this makes no wider copy of the codes
    if codes.min() < -CODE_LIMIT or codes.max() > CODE_LIMIT or squared_lengths.max() > MAX_CODE_LENGTH**2:
        raise InputError(f"codes must have a length of up to {CODE_LENGTH}, and no element beyond ±{CODE_LIMIT}")
    return codes


def decode_vectors(tensor: common_pb2.Tensor) -> Vectors:
    """Return a protein's vectors, or raise InputError if a model could not have made them."""
    vectors = decode_tensor(tensor, "vectors", np.float32, VECTOR_WIDTH)
    if not 1 <= len(vectors) <= MAX_VECTORS or not np.allclose(np.linalg.norm(vectors, axis=1), 1, atol=0.01):
        raise InputError(f"vectors must be 1 to {MAX_VECTORS:,} rows of unit length")
    return vectors


def decode_targets(tensor: common_pb2.Tensor) -> Targets:
    """Return the segment and row of each target. Whether the database has them is not checked here."""
    return decode_tensor(tensor, "targets", np.int32, 2)


def target_blocks(count: int, extra_bytes: int = 0) -> list[slice]:
    """Return the rows of targets that fit a message, with `extra_bytes` for each. No targets make one empty block."""
    size = BLOCK_BYTES // (TARGET_BYTES + extra_bytes)
    return [slice(start, start + size) for start in range(0, max(count, 1), size)]


def encode_snapshot(snapshot: Snapshot) -> common_pb2.Snapshot:
    """Return the message that names a database and its revision."""
    return common_pb2.Snapshot(database=snapshot.database, revision=snapshot.revision)


def decode_snapshot(message: common_pb2.Snapshot) -> Snapshot:
    """Return the database and revision that a request names."""
    return Snapshot(message.database, message.revision)


def encode_embedding(embedding: Embedding) -> Iterator[common_pb2.EmbeddingPart]:
    """Yield an embedding in parts that each fit a message. A part is made only when it is asked for."""
    total_bytes = embedding.codes.nbytes + embedding.vectors.nbytes
    if embedding.states is not None:
        total_bytes += embedding.states.nbytes
    part_count = 1 + total_bytes // MESSAGE_BYTES

    def encode_rows(array: NDArray[np.generic], part: int) -> common_pb2.Tensor:
        start = len(array) * part // part_count
        stop = len(array) * (part + 1) // part_count
        return encode_tensor(array[start:stop])

    for part in range(part_count):
        yield common_pb2.EmbeddingPart(
            codes=encode_rows(embedding.codes, part),
            vectors=encode_rows(embedding.vectors, part),
            states=None if embedding.states is None else encode_rows(embedding.states, part),
            families=embedding.families,
            last=part == part_count - 1,
        )


def decode_embeddings(parts: Iterable[common_pb2.EmbeddingPart]) -> Iterator[Embedding]:
    """Yield each embedding as soon as its last part has arrived. No message is kept once it has been read."""
    codes: list[Codes] = []
    vectors: list[Vectors] = []
    states: list[NDArray[np.float16]] = []
    for part in parts:
        codes.append(decode_tensor(part.codes, "codes", np.int8, CODE_WIDTH))
        vectors.append(decode_tensor(part.vectors, "vectors", np.float32, VECTOR_WIDTH))
        if states or part.HasField("states"):
            width = states[0].shape[1] if states else None
            states.append(decode_tensor(part.states, "states", np.float16, width))
        if part.last:
            yield Embedding(
                codes=_check_codes(_drain(codes)),
                vectors=_drain(vectors),
                states=_drain(states) if states else None,
                families=tuple(part.families),
            )
    if codes:
        raise InputError("the stream ended before a protein's last part")


def _drain(arrays: list[NDArray[Element]]) -> NDArray[Element]:
    """Empty a list of arrays, and return them joined. A single array is not copied."""
    joined = arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
    arrays.clear()
    return joined


def encode_index_query(snapshot: Snapshot, shard: int, query: IndexQuery) -> index_pb2.CandidatesRequest:
    """Return the request for a query's candidates in one shard."""
    return index_pb2.CandidatesRequest(
        snapshot=encode_snapshot(snapshot),
        shard=shard,
        vectors=encode_tensor(query.vectors),
        query_length=query.query_length,
        limit=query.limit,
        clans=query.clans,
        clans_only=query.clans_only,
        seed_sequence=query.seed_sequence,
    )


def decode_index_query(request: index_pb2.CandidatesRequest) -> IndexQuery:
    """Return the query of a request for candidates."""
    if not (request.limit and request.query_length):
        raise InputError("the limit and the query's length must be at least 1")
    vectors = decode_vectors(request.vectors)
    sequence = request.seed_sequence and check_sequence(request.seed_sequence)
    return IndexQuery(vectors, request.query_length, request.limit, tuple(request.clans), request.clans_only, sequence)


def encode_candidates(candidates: Candidates) -> Iterator[index_pb2.CandidatesResponse]:
    """Yield candidates in blocks that each fit a message. There is always at least one block."""
    for rows in target_blocks(len(candidates.targets)):
        columns = {name: encode_tensor(column[rows]) for name, column in candidates._asdict().items()}
        yield index_pb2.CandidatesResponse(**columns)


def decode_candidates(blocks: Iterable[index_pb2.CandidatesResponse]) -> Candidates:
    """Return the candidates of all the blocks, joined."""
    return Candidates.joined(map(_decode_candidate_block, blocks))


def _decode_candidate_block(block: index_pb2.CandidatesResponse) -> Candidates:
    return Candidates(
        targets=decode_targets(block.targets),
        similarity=decode_tensor(block.similarity, "similarity", np.float32),
        cosine=decode_tensor(block.cosine, "cosine", np.float32),
        best_cosine=decode_tensor(block.best_cosine, "best_cosine", np.float32),
        shares_clan=decode_tensor(block.shares_clan, "shares_clan", np.bool_),
        window=decode_tensor(block.window, "window", np.int32),
        seed_score=decode_tensor(block.seed_score, "seed_score", np.int32),
    )
