"""This module estimates the memory that a call takes at the embedder, the index and the aligner.

The index and the aligner reserve their estimates when they are served alone, and the embedder keeps its own account.
Under `serve all`, the gateway reserves for all three.
The estimates leave out what does not grow with the number of calls, such as a batch's activations.
"""

from collections.abc import Sequence

from plmsearch.model.codes import CODE_WIDTH, VECTOR_WIDTH
from plmsearch.model.model import Model

HEAD_OUTPUT_BYTES = 4 * (CODE_WIDTH + 1 + VECTOR_WIDTH)  # a residue's direction, weight and point, in float32
WINDOW_OVERLAP = 1.25  # the windows of a long protein hold up to this many times its residues
QUEUED_SEQUENCE_BYTES = 3_000  # a future and a few arrays

SHARD_PROTEIN_BYTES = 30  # its best match and its seed score, and its rank by that if it has one
RESCORED_PER_CANDIDATE = 5  # the shortlist of a partition, and those of the query's windows
RESCORED_TARGET_BYTES = 160  # its fields as a candidate, and its ranks while the candidates are chosen
RESCORING_BLOCK = 4_096  # targets are rescored this many at a time
BLOCK_TARGET_BYTES = 1_000  # mostly its whole vector, as it is stored and in float32
SEEDED_SHORTLIST = 10_000  # at least this many may be rescored for their seeds, to see past a large family

SCORED_TARGET_BYTES = 150
QUERY_RESIDUE_BYTES = 16 * CODE_WIDTH  # the codes are checked in float32, and laid out again for the kernel
ALIGNMENT_BYTES = 700  # as Python objects, without the CIGAR


def state_bytes(model: Model) -> int:
    """Return the size of one residue's states, which the paper's scoring aligns."""
    backbone_width = len(model.heads["mean"]) // len(model.layers)
    return 2 * backbone_width


def embedder_bytes(lengths: Sequence[int], residue_state_bytes: int = 0) -> int:
    """Return what the embedder holds for sequences of these lengths, if its caller reads none of them."""
    queued_residues = int(WINDOW_OVERLAP * sum(lengths))
    joined_residues = 2 * max(lengths, default=0)  # one protein at a time is joined and summarised
    residue_bytes = HEAD_OUTPUT_BYTES + residue_state_bytes
    return (queued_residues + joined_residues) * residue_bytes + len(lengths) * QUEUED_SEQUENCE_BYTES


def index_bytes(shard_proteins: int, limit: int, partitions: int = 1) -> int:
    """Return what the index takes to find `limit` candidates in some partitions of one shard."""
    seeded = max(SEEDED_SHORTLIST, limit)
    rescored = min(shard_proteins, RESCORED_PER_CANDIDATE * limit * partitions + seeded)
    block_bytes = min(rescored, RESCORING_BLOCK) * BLOCK_TARGET_BYTES
    return shard_proteins * SHARD_PROTEIN_BYTES + rescored * RESCORED_TARGET_BYTES + block_bytes


def score_bytes(query_length: int, target_count: int) -> int:
    """Return what the aligner takes to score a query with targets in a database."""
    return query_length * QUERY_RESIDUE_BYTES + target_count * SCORED_TARGET_BYTES


def alignment_bytes(query_length: int, target_count: int, target_residues: int) -> int:
    """Return the size of a query's alignments, allowing a CIGAR a character for each residue of the shorter protein."""
    return target_count * ALIGNMENT_BYTES + min(target_count * query_length, target_residues)
