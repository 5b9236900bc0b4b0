"""What a search or an alignment is asked for, and what it gives back."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypedDict, get_args

from plmsearch.errors import InputError
from plmsearch.records import Record, identifier, residues

Mode = Literal["local", "global"]
Method = Literal["learned", "paper"]
ClanUse = Literal["evidence", "filter", "off"]
Covered = Literal["both", "target", "query"]  # in the order of MMseqs2's --cov-mode

SIGNIFICANT = 0.01  # the E-value up to which a hit is taken for a homolog
MAX_COUNT = 2**31 - 1
MAX_PAPER_SIDE = 10_000  # the paper's method holds whole tables: 800 MB at this length squared


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    evalue: float = 10.0  # report hits up to this E-value
    max_seqs: int = 300  # and at most this many for a query
    candidates: int = 1_000  # targets to align for a query; never fewer than max_seqs
    exhaustive: bool = False  # align every target
    align: bool = True  # False ranks by vectors alone
    clans: ClanUse = "evidence"
    alignments: bool = True  # False ranks the same, but skips the traceback
    sequences: bool = False  # send each target's sequence
    min_identity: float = 0.0  # report hits with at least this share of identical columns
    min_coverage: float = 0.0  # and whose alignment spans at least this share of `covered`
    covered: Covered = "both"
    revision: str = ""  # search this revision of the database, or fail

    def __post_init__(self) -> None:
        if not self.evalue >= 0:
            raise InputError(f"evalue must be zero or more, not {self.evalue}")
        for name in ("max_seqs", "candidates"):
            if not 1 <= getattr(self, name) <= MAX_COUNT:
                raise InputError(f"{name} must be from 1 to {MAX_COUNT:,}, not {getattr(self, name)}")
        for name in ("min_identity", "min_coverage"):
            if not 0 <= getattr(self, name) <= 1:
                raise InputError(f"{name} is a fraction from 0 to 1, not {getattr(self, name)}")
        if self.filters and not self.align:
            raise InputError("identity and coverage need an alignment, so they do not go with --no-align")
        _check_choice("clans", self.clans, ClanUse)
        _check_choice("covered", self.covered, Covered)

    @property
    def filters(self) -> bool:
        return bool(self.min_identity or self.min_coverage)

    def passes(self, alignment: "Alignment", query_length: int, target_length: int) -> bool:
        shares = {"query": alignment.query_span / query_length, "target": alignment.target_span / target_length}
        return (
            alignment.identity >= self.min_identity
            and shares.get(self.covered, min(shares.values())) >= self.min_coverage
        )


class SearchKeywords(TypedDict, total=False):
    """The fields of SearchOptions, for a type checker."""

    evalue: float
    max_seqs: int
    candidates: int
    exhaustive: bool
    align: bool
    clans: ClanUse
    alignments: bool
    sequences: bool
    min_identity: float
    min_coverage: float
    covered: Covered
    revision: str


class AlignKeywords(TypedDict, total=False):
    paired: bool
    mode: Mode
    scoring: Method


@dataclass(frozen=True, kw_only=True)
class AlignOptions:
    paired: bool = False  # the n-th query with the n-th target only, instead of all with all
    mode: Mode = "local"
    scoring: Method = "learned"

    def __post_init__(self) -> None:
        _check_choice("mode", self.mode, Mode)
        _check_choice("scoring", self.scoring, Method)

    def check(self, queries: Sequence[Record], targets: Sequence[Record]) -> None:
        """Raise InputError if these cannot be aligned in this way."""
        if not queries or not targets:
            raise InputError("there is nothing to align")
        if self.paired and len(queries) != len(targets):
            raise InputError(f"pairing needs as many queries as targets, not {len(queries):,} and {len(targets):,}")
        if self.scoring == "paper":
            longest = max(queries, key=residues), max(targets, key=residues)
            for query, target in zip(queries, targets, strict=True) if self.paired else [longest]:
                check_paper_size(residues(query), residues(target), f"{query.id} with {target.id}")


def check_paper_size(rows: int, columns: int, pair: str = "a pair") -> None:
    if rows * columns > MAX_PAPER_SIDE**2:
        limit = f"{MAX_PAPER_SIDE:,} x {MAX_PAPER_SIDE:,}"
        raise InputError(f"{pair} is {rows:,} x {columns:,} residues; the paper's scoring is limited to {limit}")


def _check_choice(name: str, value: str, choices: object) -> None:
    if value not in get_args(choices):
        raise InputError(f"{name} must be one of {', '.join(get_args(choices))}, not {value!r}")


class Alignment(NamedTuple):
    """Positions count from 1 and include both ends. With nothing aligned, all are 0."""

    score: float = 0.0
    query_start: int = 0
    query_end: int = 0
    target_start: int = 0
    target_end: int = 0
    length: int = 0  # columns, gaps included
    identities: int = 0
    mismatches: int = 0
    gap_opens: int = 0
    cigar: str = ""  # M pairs two residues, I uses one of the query's and D one of the target's

    @property
    def identity(self) -> float:
        return self.identities / (self.length or 1)

    @property
    def query_span(self) -> int:
        return self.query_end - self.query_start + 1 if self.length else 0

    @property
    def target_span(self) -> int:
        return self.target_end - self.target_start + 1 if self.length else 0

    def runs(self) -> list[tuple[int, str]]:
        return [(int(count), step) for count, step in re.findall(r"(\d+)([MID])", self.cigar)]

    def query_row(self, sequence: str) -> str:
        """The query's aligned part, with gaps."""
        return self._row(sequence, self.query_start - 1, "D")

    def target_row(self, sequence: str) -> str:
        return self._row(sequence, self.target_start - 1, "I")

    def _row(self, sequence: str, at: int, gap: str) -> str:
        parts = []
        for count, step in self.runs():
            parts.append("-" * count if step == gap else sequence[at : (at := at + count)])
        return "".join(parts)


class Hit(NamedTuple):
    header: str
    length: int  # the target's residues
    evalue: float  # unrelated targets expected to score as well
    bits: float
    probability: float  # of having the query's fold
    similarity: float  # predicted TM-score
    clans: tuple[str, ...]  # those shared with the query
    borrowed: bool  # whether the query has them only on loan from its nearest annotated targets
    alignment: Alignment
    sequence: str  # empty unless it was asked for

    @property
    def id(self) -> str:
        return identifier(self.header)


class Result(NamedTuple):
    """A query and its hits."""

    query: Record
    hits: list[Hit]
    saturated: bool = False  # so many candidates were significant that a deeper search would find more
    revision: str = ""  # of the database that was searched
