"""This module converts the aligner's requests and answers to protobuf messages, and back."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace

import numpy as np

from plmsearch.contracts import EmbeddedProtein, Embedding, ScoringScheme, Snapshot, Targets
from plmsearch.errors import InputError
from plmsearch.hits import AlignmentMode
from plmsearch.model.alignment_table import NUMBER_FIELDS, AlignmentTable, Regions, no_regions
from plmsearch.model.codes import Scoring
from plmsearch.proteins.records import check_sequence
from plmsearch.rpc import wire
from plmsearch.v1 import aligner_pb2, common_pb2

ALIGNMENT_BYTES = 50  # a little more than an alignment's scores and numbers take, without its CIGAR


def encode_score(snapshot: Snapshot, sequence: str, targets: Targets) -> aligner_pb2.ScoreRequest:
    """Return the request to score a sequence against one block of targets."""
    return aligner_pb2.ScoreRequest(
        snapshot=wire.encode_snapshot(snapshot), targets=wire.encode_tensor(targets), sequence=sequence
    )


def encode_trace(
    snapshot: Snapshot, query: EmbeddedProtein, targets: Targets, excluded: Regions
) -> aligner_pb2.TraceRequest:
    """Return the request to align a query with one block of targets."""
    return aligner_pb2.TraceRequest(
        snapshot=wire.encode_snapshot(snapshot),
        targets=wire.encode_tensor(targets),
        codes=wire.encode_tensor(query.embedding.codes),
        vectors=wire.encode_tensor(query.embedding.vectors),
        sequence=query.sequence,
        excluded=wire.encode_tensor(excluded),
    )


def decode_traced_query(request: aligner_pb2.TraceRequest) -> EmbeddedProtein:
    """Return the query of a request to trace."""
    embedding = Embedding(wire.decode_codes(request.codes), wire.decode_vectors(request.vectors))
    return EmbeddedProtein(check_sequence(request.sequence), embedding)


def decode_regions(tensor: common_pb2.Tensor) -> Regions:
    """Return the regions that alignments may not use."""
    return wire.decode_tensor(tensor, "excluded", np.int32, None, 4)


def encode_align(
    query: EmbeddedProtein,
    targets: Sequence[EmbeddedProtein],
    mode: AlignmentMode,
    scheme: ScoringScheme,
    excluded: Regions | None = None,
) -> Iterator[aligner_pb2.AlignerServiceAlignRequest]:
    """Yield the requests that carry proteins to an aligner. They are made one at a time, as the network takes them."""
    target_regions = no_regions(len(targets)) if excluded is None else excluded
    for (sequence, embedding), regions in zip([query, *targets], [*no_regions(1), *target_regions], strict=True):
        if scheme != "paper":  # no other scheme reads the states, which are most of an embedding's bytes
            embedding = replace(embedding, states=None)
        for part in wire.encode_embedding(embedding):
            request = aligner_pb2.AlignerServiceAlignRequest(part=part, mode=wire.MODES[mode])
            _encode_scoring_scheme(scheme, request)
            if part.last:
                request.sequence = sequence
                request.excluded.CopyFrom(wire.encode_tensor(regions[None]))
            yield request


def _encode_scoring_scheme(scheme: ScoringScheme, request: aligner_pb2.AlignerServiceAlignRequest) -> None:
    if isinstance(scheme, Scoring):
        request.costs.CopyFrom(aligner_pb2.Costs(**asdict(scheme)))
    elif scheme == "blosum62":
        request.blosum62 = True
    else:
        request.paper = True


def decode_scoring_scheme(request: aligner_pb2.AlignerServiceAlignRequest) -> ScoringScheme:
    """Return the scoring scheme that a request chooses."""
    match request.WhichOneof("scheme"):
        case None:
            raise InputError("one of costs, blosum62 and paper must be given")
        case "costs":
            costs = request.costs
            return Scoring(costs.shift, costs.gap_open, costs.gap_extend, costs.letter_weight)
        case name:
            return name


def encode_alignments(table: AlignmentTable) -> Iterator[aligner_pb2.Alignments]:
    """Yield a table of alignments in blocks that each fit a message."""
    sizes = ALIGNMENT_BYTES + np.fromiter(map(len, table.cigars), np.int64)
    block_numbers = sizes.cumsum() // wire.MESSAGE_BYTES
    for number in np.unique(block_numbers):
        block = table[block_numbers == number]
        scores = np.column_stack([block.scores, block.letter_scores, block.cosines])
        yield aligner_pb2.Alignments(
            scores=wire.encode_tensor(scores), numbers=wire.encode_tensor(block.numbers), cigars=" ".join(block.cigars)
        )


def decode_alignments(blocks: Iterable[aligner_pb2.Alignments]) -> AlignmentTable:
    """Return the alignments of all the blocks, in order."""
    return AlignmentTable.joined(map(_decode_block, blocks))


def _decode_block(block: aligner_pb2.Alignments) -> AlignmentTable:
    numbers = wire.decode_tensor(block.numbers, "numbers", np.int32, len(NUMBER_FIELDS))
    scores = wire.decode_tensor(block.scores, "scores", np.float32, 3)
    return AlignmentTable(numbers, np.array(block.cigars.split(" "), object), *scores.T)
