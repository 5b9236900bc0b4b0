"""This module estimates the memory that a call takes at a gateway, beyond that of its request.

The estimates are for the worst case: the longest targets are the hits, and the caller reads slowly.
"""

from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from plmsearch.database.database import Database
from plmsearch.hits import AlignOptions, SearchOptions
from plmsearch.model.format import WINDOW_STRIDE
from plmsearch.model.model import Model
from plmsearch.proteins.records import Record, record_length
from plmsearch.rpc.wire import MESSAGE_BYTES
from plmsearch.server import estimates
from plmsearch.server.limits import MIB
from plmsearch_gateway.embedding import MIN_BATCHED_LENGTH, embedder_batches
from plmsearch_gateway.limits import hit_count
from plmsearch_gateway.search.candidates import candidate_count
from plmsearch_gateway.search.hsps import MIN_ROUNDS, further_room
from plmsearch_gateway.search.pairs import BLOCK_RESIDUES
from plmsearch_gateway.search.search import BLOCK_CANDIDATES

EMBEDDED_RESIDUE_BYTES = 80  # its code, and its share of the windows' vectors
EMBEDDED_PROTEIN_BYTES = 1_500  # its whole vector, and a few arrays
SHARD_CANDIDATE_BYTES = 120  # a row of a shard's answer, which is copied as the answers are merged
CANDIDATE_BYTES = 250  # its evidence, scores and rank
HIT_BYTES = 600  # as Python objects, without its alignment and text
FURTHER_HSP_BYTES = 1_000  # a later alignment with a target: as objects with a domain's CIGAR, and as a message
ENCODED_HIT_BYTES = 1_500  # as a protobuf message of its own
HEADER_CHARACTER_BYTES = 4  # one character that is not Latin widens the whole string
TEXT_COPIES = 3  # while a response is sent: as a message, serialised, and in gRPC's buffer

MAX_BYTES_AHEAD = 128 * MIB  # large queries run fewer at a time, rather than reserve more than this together


class Footprint(NamedTuple):
    """The memory of a call, in bytes: a part for the whole call, and a part for each query that is in progress."""

    fixed: int
    per_query: int

    def queries_ahead(self, query_count: int, max_ahead: int) -> int:
        """Return how many of the call's queries should be in progress at once."""
        return max(1, min(query_count, max_ahead, MAX_BYTES_AHEAD // self.per_query))

    def total(self, queries_ahead: int) -> int:
        """Return the memory of the call with that many queries in progress."""
        return self.fixed + queries_ahead * self.per_query


class Footprints:
    """The estimates of one gateway. If `hosts_services`, they include the work of the other three services."""

    def __init__(self, hosts_services: bool) -> None:
        self._hosts_services = hosts_services
        self._text_sizes: WeakKeyDictionary[Database, _TextSizes] = WeakKeyDictionary()

    def embed(self, proteins: Sequence[Record], residue_state_bytes: int = 0) -> int:
        """Return what embedding these proteins takes. They go to the embedder one batch at a time."""
        largest = 0
        for batch in embedder_batches(proteins):
            lengths = [len(record.sequence) for record in batch]
            size = _embedding_bytes(lengths, residue_state_bytes)
            size += max(lengths) * (estimates.QUERY_RESIDUE_BYTES + 2 * residue_state_bytes)  # it is joined and checked
            if self._hosts_services:
                size += estimates.embedder_bytes(lengths, residue_state_bytes)
            largest = max(largest, size)
        return largest

    def search(self, queries: Sequence[Record], database: Database, options: SearchOptions) -> Footprint:
        """Return the footprint of a search."""
        if database not in self._text_sizes:
            self._text_sizes[database] = _TextSizes(database)
        sizes = self._text_sizes[database]
        query_length = max(map(record_length, queries))
        hits = hit_count(database, options)
        candidates = candidate_count(database, options)

        header_bytes = _sum_of_longest(sizes.headers, hits)
        sequence_bytes = _sum_of_longest(sizes.sequences, hits) if options.sequences else 0
        result_bytes = hits * HIT_BYTES + HEADER_CHARACTER_BYTES * header_bytes + sequence_bytes
        traced = min(candidates, max(hits, BLOCK_CANDIDATES) + BLOCK_CANDIDATES) if options.align else 0
        alignment_bytes = _hsp_bytes(query_length, traced, _sum_of_longest(sizes.sequences, traced), options.max_hsps)
        shard_candidates = min(candidates * database.shards, len(database))
        per_query = shard_candidates * SHARD_CANDIDATE_BYTES + candidates * CANDIDATE_BYTES
        per_query += _embedding_bytes([query_length]) + result_bytes + alignment_bytes
        if self._hosts_services:
            per_query += database.shards * estimates.index_bytes(len(database) // database.shards, candidates)
            per_query += estimates.score_bytes(query_length, candidates)

        sending_bytes = _sending_bytes(hits, header_bytes + sequence_bytes)
        if len(queries) > 1:  # the result that was last sent is still held
            sending_bytes += result_bytes + hits * estimates.ALIGNMENT_BYTES
            sending_bytes += _further_count(candidates, options.max_hsps) * FURTHER_HSP_BYTES
        return Footprint(self.embed(queries) + sending_bytes, per_query)

    def align(
        self, queries: Sequence[Record], targets: Sequence[Record], model: Model, options: AlignOptions
    ) -> Footprint:
        """Return the footprint of an alignment."""
        state_bytes = estimates.state_bytes(model) if options.scoring == "paper" else 0
        query_length = max(map(record_length, queries))
        lengths = [len(target.sequence) for target in targets]
        text_sizes = [len(target.header.encode()) + len(target.sequence) for target in targets]
        per_query = _embedding_bytes([query_length], state_bytes)
        if options.paired:
            lengths = [max(lengths)]
            text_sizes = [max(text_sizes)]
            alternating = [protein for pair in zip(queries, targets, strict=False) for protein in pair]
            fixed = self.embed(alternating, state_bytes)
            per_query += _embedding_bytes(lengths, state_bytes)
        else:
            fixed = max(self.embed(queries, state_bytes), self.embed(targets, state_bytes))
            fixed += _embedding_bytes(lengths, state_bytes)

        result_bytes = len(lengths) * HIT_BYTES + _hsp_bytes(query_length, len(lengths), sum(lengths), options.max_hsps)
        per_query += result_bytes + _block_bytes(query_length, lengths)
        return Footprint(fixed + result_bytes + _sending_bytes(len(lengths), sum(text_sizes)), per_query)


class _TextSizes:
    """The number of a database's headers, and of its sequences, that have each length."""

    def __init__(self, database: Database) -> None:
        self.headers = np.bincount(database.headers.lengths)
        self.sequences = np.bincount(database.sequences.lengths)


def _sum_of_longest(histogram: NDArray[np.intp], count: int) -> int:
    """Return the total length of the `count` longest texts, given how many have each length."""
    at_least_this_long = np.cumsum(histogram[:0:-1])
    return int(np.minimum(at_least_this_long, count).sum())


def _embedding_bytes(lengths: Sequence[int], residue_state_bytes: int = 0) -> int:
    return sum(lengths) * (EMBEDDED_RESIDUE_BYTES + residue_state_bytes) + len(lengths) * EMBEDDED_PROTEIN_BYTES


def _block_bytes(query_length: int, target_lengths: Sequence[int]) -> int:
    """Return what aligning a query with one block of these targets takes."""
    residues = min(sum(target_lengths), BLOCK_RESIDUES)
    target_vectors = min(len(target_lengths), BLOCK_RESIDUES // MIN_BATCHED_LENGTH) + residues // WINDOW_STRIDE
    cosine_bytes = 4 * target_vectors * (2 + query_length // WINDOW_STRIDE)
    return 2 * residues * EMBEDDED_RESIDUE_BYTES + target_vectors * EMBEDDED_PROTEIN_BYTES + cosine_bytes


def _hsp_bytes(query_length: int, target_count: int, target_residues: int, max_hsps: int) -> int:
    """Return the size of a query's alignments with some targets."""
    further_bytes = _further_count(target_count, max(max_hsps, MIN_ROUNDS)) * FURTHER_HSP_BYTES
    return estimates.alignment_bytes(query_length, target_count, target_residues) + further_bytes


def _further_count(target_count: int, max_hsps: int) -> int:
    return min(target_count * (max_hsps - 1), further_room(target_count))


def _sending_bytes(hit_count: int, text_bytes: int) -> int:
    """Return what one result takes as messages."""
    return hit_count * ENCODED_HIT_BYTES + text_bytes + TEXT_COPIES * min(text_bytes, MESSAGE_BYTES)
