"""This module defines what a search or an alignment is asked for, and what it returns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import Literal, NamedTuple

from plmsearch.errors import InputError
from plmsearch.options import check_options, option
from plmsearch.proteins.records import Record, header_id, record_length

AlignmentMode = Literal["local", "global"]
ScoringMethod = Literal["learned", "paper"]
ClanUse = Literal["evidence", "filter", "off"]
CoverageMode = Literal["both", "target", "query"]  # in the order of MMseqs2's --cov-mode

SIGNIFICANT_EVALUE = 0.01  # up to this E-value, a hit is taken for a homolog
MAX_COUNT = 2**31 - 1
MAX_HSPS = 100
MAX_PAPER_LENGTH = 10_000  # the paper's method holds whole tables: 800 MB at this length squared


def _max_hsps_option() -> int:
    help = "Report at most this many separate alignments with one target."
    return option(25, help, "--max-hsps", bounds=(1, MAX_HSPS))


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """The options of a search.

    To add one, declare it here and in `SearchRequest` of `gateway.proto`, and run `make stubs`. It then reaches
    `plmsearch_gateway.search.search.Search` from the command line, from Python and through gRPC.
    """

    evalue: float = option(10.0, "Report hits up to this E-value.", "-e", "--evalue", bounds=(0, inf))
    max_seqs: int = option(300, "Report at most this many targets for a query.", "--max-seqs", bounds=(1, MAX_COUNT))
    max_hsps: int = _max_hsps_option()
    min_identity: float = option(
        0.0, "Report hits with at least this identity, from 0 to 1.", "--min-seq-id", bounds=(0, 1)
    )
    min_coverage: float = option(
        0.0, "Report hits whose alignment covers at least this fraction.", "-c", "--coverage", bounds=(0, 1)
    )
    covered: CoverageMode = option("both", "The protein whose coverage counts.", "--cov-mode")
    candidates: int = option(
        1_000,
        "Align this many targets for a query, and never fewer than may be reported.",
        "--candidates",
        bounds=(1, MAX_COUNT),
    )
    exhaustive: bool = option(False, "Align every target.", "--exhaustive")
    align: bool = option(
        True,
        "Without alignment, hits are ranked by vectors alone: faster, and less sensitive.",
        "--no-align",
        proto_field="no_align",
    )
    clans: ClanUse = option(
        "evidence", "Whether a shared Pfam clan raises a score, is also required, or is ignored.", "--clans"
    )
    revision: str = option("", "Search this revision of the database, or fail.", "--revision")
    alignments: bool = option(
        True,
        "Return each hit's alignment. The hits are the same without.",
        proto_field="omit_alignments",
    )
    sequences: bool = option(False, "Return each target's sequence.")

    def __post_init__(self) -> None:
        check_options(self)
        if self.filters_alignments and not self.align:
            raise InputError("identity and coverage need an alignment, so they do not go with --no-align")

    @property
    def filters_alignments(self) -> bool:
        """Whether a hit needs some identity or coverage to be reported."""
        return bool(self.min_identity or self.min_coverage)

    def accepts(self, alignment: "Alignment", query_length: int, target_length: int) -> bool:
        """Return whether an alignment has enough identity and coverage."""
        coverage = {"query": alignment.query_span / query_length, "target": alignment.target_span / target_length}
        coverage["both"] = min(coverage.values())
        return alignment.identity >= self.min_identity and coverage[self.covered] >= self.min_coverage


@dataclass(frozen=True, kw_only=True)
class AlignOptions:
    """The options of an alignment. To add one, declare it here and in `GatewayServiceAlignRequest`."""

    paired: bool = option(False, "Align the n-th query with the n-th target only.", "--paired")
    mode: AlignmentMode = option("local", "Align the best-matching parts, or from end to end.", "--mode")
    scoring: ScoringMethod = option(
        "learned", "Score with our residue codes, or as the PLMAlign paper does.", "--scoring"
    )
    max_hsps: int = _max_hsps_option()
    model: str = option("", "The name of the model, if not the default.")

    def __post_init__(self) -> None:
        check_options(self)

    def check(self, queries: Sequence[Record], targets: Sequence[Record]) -> None:
        """Raise InputError if these proteins cannot be aligned with these options."""
        if not queries or not targets:
            raise InputError("there is nothing to align")
        if self.paired and len(queries) != len(targets):
            raise InputError(f"pairing needs as many queries as targets, not {len(queries):,} and {len(targets):,}")
        if self.scoring != "paper":
            return
        if not self.paired:
            queries = [max(queries, key=record_length)]
            targets = [max(targets, key=record_length)]
        for query, target in zip(queries, targets, strict=True):
            check_paper_size(len(query.sequence), len(target.sequence), f"{query.id} with {target.id}")


def check_paper_size(query_length: int, target_length: int, pair_name: str = "a pair") -> None:
    """Raise InputError if a pair is too long for the paper's scoring."""
    if query_length * target_length > MAX_PAPER_LENGTH**2:
        size = f"{query_length:,} x {target_length:,}"
        limit = f"{MAX_PAPER_LENGTH:,} x {MAX_PAPER_LENGTH:,}"
        raise InputError(f"{pair_name} is {size} residues; the paper's scoring is limited to {limit}")


class Alignment(NamedTuple):
    """An alignment of a query with a target.

    Positions count from 1 and include both ends. With nothing aligned, every number is 0.

    Attributes
    ----------
    score
        The alignment's raw score.
    query_start, query_end, target_start, target_end
        The first and last aligned residue of each protein.
    length
        The number of columns, gaps included.
    identities, mismatches
        The numbers of columns that pair the same letter, and different letters.
    gap_opens
        The number of gaps.
    cigar
        The path: M pairs two residues, I uses one of the query's and D one of the target's.
    """

    score: float = 0.0
    query_start: int = 0
    query_end: int = 0
    target_start: int = 0
    target_end: int = 0
    length: int = 0
    identities: int = 0
    mismatches: int = 0
    gap_opens: int = 0
    cigar: str = ""

    @property
    def identity(self) -> float:
        """The fraction of the columns that pair the same letter."""
        return self.identities / (self.length or 1)

    @property
    def query_span(self) -> int:
        """The number of the query's residues in the alignment."""
        return self.query_end - self.query_start + 1 if self.length else 0

    @property
    def target_span(self) -> int:
        """The number of the target's residues in the alignment."""
        return self.target_end - self.target_start + 1 if self.length else 0

    def runs(self) -> list[tuple[int, str]]:
        """Return the CIGAR as a list of counts and steps, such as `[(12, "M"), (2, "I")]`."""
        return [(int(count), step) for count, step in re.findall(r"(\d+)([MID])", self.cigar)]

    def query_row(self, sequence: str) -> str:
        """Return the aligned part of the query's `sequence`, with a dash for each gap."""
        return self._gapped_row(sequence, self.query_start - 1, gap_step="D")

    def target_row(self, sequence: str) -> str:
        """Return the aligned part of the target's `sequence`, with a dash for each gap."""
        return self._gapped_row(sequence, self.target_start - 1, gap_step="I")

    def _gapped_row(self, sequence: str, position: int, gap_step: str) -> str:
        parts = []
        for count, step in self.runs():
            if step == gap_step:
                parts.append("-" * count)
            else:
                parts.append(sequence[position : position + count])
                position += count
        return "".join(parts)


class Hsp(NamedTuple):
    """One local alignment of a query with a target, and its own scores. BLAST calls it a high-scoring segment pair.

    The fields are as in `Hit`.
    """

    evalue: float
    bits: float
    probability: float
    alignment: Alignment


class Hit(NamedTuple):
    """A target that was found for a query. Its E-value, bits and probability are those of its best alignment.

    Attributes
    ----------
    header, length
        The target's FASTA header and its number of residues.
    evalue
        The number of unrelated targets that are expected to score as well.
    bits
        The score on BLAST's scale, which does not depend on the size of the database.
    probability
        The probability that the aligned parts have the same fold.
    similarity
        The predicted TM-score of the two whole proteins.
    clans
        The Pfam clans that the target shares with the query.
    borrowed
        Whether the query has those clans only by transfer from its best annotated hits.
    alignment
        The best alignment, which is empty if none was asked for.
    sequence
        The target's sequence, which is empty unless it was asked for.
    further_hsps
        The other significant alignments with the target, such as those of repeats, best first.
    """

    header: str
    length: int
    evalue: float
    bits: float
    probability: float
    similarity: float
    clans: tuple[str, ...]
    borrowed: bool
    alignment: Alignment
    sequence: str
    further_hsps: tuple[Hsp, ...] = ()

    @classmethod
    def of(
        cls,
        hsps: Sequence[Hsp],
        header: str,
        length: int,
        similarity: float,
        sequence: str,
        clans: tuple[str, ...] = (),
        *,
        borrowed: bool = False,
    ) -> "Hit":
        """Return the hit of a target that has these alignments, best first."""
        evalue, bits, probability, alignment = hsps[0]
        scores = evalue, bits, probability, similarity
        return cls(header, length, *scores, clans, borrowed and bool(clans), alignment, sequence, tuple(hsps[1:]))

    @property
    def hsps(self) -> tuple[Hsp, ...]:
        """All the alignments with the target, best first."""
        return Hsp(self.evalue, self.bits, self.probability, self.alignment), *self.further_hsps

    @property
    def id(self) -> str:
        """The target's id, which is the first word of its header."""
        return header_id(self.header)

    @property
    def is_significant(self) -> bool:
        """Whether the E-value is small enough to take the target for a homolog."""
        return self.evalue <= SIGNIFICANT_EVALUE


class Result(NamedTuple):
    """A query and its hits.

    Attributes
    ----------
    query
        The protein that was searched for.
    hits
        Its hits, best first.
    saturated
        Whether so many candidates were significant that a deeper search would find more.
    revision
        The state of the database that was searched.
    """

    query: Record
    hits: list[Hit]
    saturated: bool = False
    revision: str = ""

    @property
    def significant_hits(self) -> list[Hit]:
        """The hits that are taken for homologs."""
        return [hit for hit in self.hits if hit.is_significant]
