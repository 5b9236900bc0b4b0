"""This module checks a request against the gateway's limits. Work in one's own process has none of them."""

from collections.abc import Sequence
from itertools import chain

from plmsearch.database.database import Database
from plmsearch.errors import InputError
from plmsearch.hits import AlignOptions, SearchOptions
from plmsearch.proteins.records import MAX_RESIDUES, Record, record_length
from plmsearch.v1.common_pb2 import Protein
from plmsearch_gateway.search.candidates import candidate_count

MAX_PROTEINS = 200_000  # in a request; an `align` may have as many queries as targets
MAX_SEQUENCE_CHARACTERS = 10 * MAX_RESIDUES  # with white space and gaps, whose removal takes memory
MAX_HITS = 100_000  # for a query
MAX_CANDIDATES = 2_000_000  # for a query; an exhaustive search counts every target
MAX_ALIGN_RESIDUES = {"learned": 3_000_000, "paper": 200_000}  # of the targets, whose embeddings are all held at once


def check_proteins(*fields: Sequence[Protein]) -> None:
    """Raise InputError if a request's proteins are too many or too long to make records of."""
    _check(sum(map(len, fields)), MAX_PROTEINS, "proteins in a request")
    longest = max((len(protein.sequence) for protein in chain(*fields)), default=0)
    _check(longest, MAX_SEQUENCE_CHARACTERS, "characters in a sequence")


def check_search(database: Database, options: SearchOptions) -> None:
    """Raise InputError if a query could get too many hits or candidates."""
    _check(hit_count(database, options), MAX_HITS, "hits for a query")
    _check(candidate_count(database, options), MAX_CANDIDATES, "candidates for a query")


def check_align(targets: Sequence[Record], options: AlignOptions) -> None:
    """Raise InputError if each query would be aligned with too many targets."""
    if not options.paired:
        _check(len(targets), MAX_HITS, "targets")
        _check(sum(map(record_length, targets)), MAX_ALIGN_RESIDUES[options.scoring], "residues of targets")


def hit_count(database: Database, options: SearchOptions) -> int:
    """Return the most hits that a query can get."""
    return min(options.max_seqs, len(database))


def _check(count: int, limit: int, counted: str) -> None:
    if count > limit:
        raise InputError(f"{count:,} {counted} is over the gateway's limit of {limit:,}")
