"""This module defines the columns of a table of hits, under MMseqs2's names where it has them.

To add a column, add one entry to `COLUMNS`, and describe it in `docs/searching.md`. It can then be named
in `--format-output` and in `rows`, and `--help` lists it. For example:

    "qspan": Column(lambda result, hit: hit.alignment.query_span, "d", needs_alignment=True),
"""

import difflib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from plmsearch.errors import InputError
from plmsearch.hits import Hit, Result

Value = str | int | float


class Column(NamedTuple):
    """A column of a table of hits.

    Attributes
    ----------
    value
        The function that returns a hit's value. It is given the query's result and the hit.
    number_format
        How a table writes the value, such as "d" or ".3f". It is empty for text.
    needs_alignment, needs_sequence
        Whether `value` reads `hit.alignment`, and `hit.sequence`. A search leaves out what no column needs.
    """

    value: Callable[[Result, Hit], Value]
    number_format: str = ""
    needs_alignment: bool = False
    needs_sequence: bool = False


def describe_clans(hit: Hit) -> str:
    """Return the clans that a hit shares with its query, such as "CL0023,CL0063" or "CL0023(borrowed)"."""
    mark = "(borrowed)" if hit.borrowed else ""
    return ",".join(clan + mark for clan in hit.clans)


def _query_coverage(result: Result, hit: Hit) -> float:
    return hit.alignment.query_span / len(result.query.sequence)


def _target_coverage(result: Result, hit: Hit) -> float:
    return hit.alignment.target_span / hit.length


COLUMNS = {
    "query": Column(lambda result, hit: result.query.id),
    "target": Column(lambda result, hit: hit.id),
    "qheader": Column(lambda result, hit: result.query.header),
    "theader": Column(lambda result, hit: hit.header),
    "qlen": Column(lambda result, hit: len(result.query.sequence), "d"),
    "tlen": Column(lambda result, hit: hit.length, "d"),
    "evalue": Column(lambda result, hit: hit.evalue, ".3E"),
    "bits": Column(lambda result, hit: hit.bits, ".1f"),
    "prob": Column(lambda result, hit: hit.probability, ".3f"),
    "similarity": Column(lambda result, hit: hit.similarity, ".3f"),
    "clans": Column(lambda result, hit: describe_clans(hit)),
    "revision": Column(lambda result, hit: result.revision),
    "raw": Column(lambda result, hit: hit.alignment.score, ".3f", needs_alignment=True),
    "fident": Column(lambda result, hit: hit.alignment.identity, ".3f", needs_alignment=True),
    "pident": Column(lambda result, hit: 100 * hit.alignment.identity, ".1f", needs_alignment=True),
    "nident": Column(lambda result, hit: hit.alignment.identities, "d", needs_alignment=True),
    "alnlen": Column(lambda result, hit: hit.alignment.length, "d", needs_alignment=True),
    "mismatch": Column(lambda result, hit: hit.alignment.mismatches, "d", needs_alignment=True),
    "gapopen": Column(lambda result, hit: hit.alignment.gap_opens, "d", needs_alignment=True),
    "qstart": Column(lambda result, hit: hit.alignment.query_start, "d", needs_alignment=True),
    "qend": Column(lambda result, hit: hit.alignment.query_end, "d", needs_alignment=True),
    "tstart": Column(lambda result, hit: hit.alignment.target_start, "d", needs_alignment=True),
    "tend": Column(lambda result, hit: hit.alignment.target_end, "d", needs_alignment=True),
    "qcov": Column(_query_coverage, ".3f", needs_alignment=True),
    "tcov": Column(_target_coverage, ".3f", needs_alignment=True),
    "cigar": Column(lambda result, hit: hit.alignment.cigar, needs_alignment=True),
    "qaln": Column(lambda result, hit: hit.alignment.query_row(result.query.sequence), needs_alignment=True),
    "taln": Column(
        lambda result, hit: hit.alignment.target_row(hit.sequence), needs_alignment=True, needs_sequence=True
    ),
    "qseq": Column(lambda result, hit: result.query.sequence),
    "tseq": Column(lambda result, hit: hit.sequence, needs_sequence=True),
}

# `rows` and jsonl give these unless they are told otherwise. Sequences would make up most of the table.
DEFAULT_COLUMNS = tuple(name for name in COLUMNS if name not in ("qaln", "taln", "qseq", "tseq"))


def find_column(name: str) -> Column:
    """Return the column that has this name, or raise an InputError that suggests the nearest."""
    if name not in COLUMNS:
        nearest = difflib.get_close_matches(name, COLUMNS, n=1)
        hint = f"did you mean {nearest[0]}?" if nearest else f"choose from {', '.join(COLUMNS)}"
        raise InputError(f"there is no column {name!r}; {hint}")
    return COLUMNS[name]


def rows(results: Iterable[Result], columns: Sequence[str] = DEFAULT_COLUMNS) -> Iterator[dict[str, Value]]:
    """Return a dictionary of values for each hit, as `pandas.DataFrame` takes them."""
    chosen = {name: find_column(name) for name in columns}
    return (_row(chosen, result, hit) for result in results for hit in result.hits)


def _row(columns: dict[str, Column], result: Result, hit: Hit) -> dict[str, Value]:
    return {name: column.value(result, hit) for name, column in columns.items()}
