"""A hit as a row of named values, under MMseqs2's names where it has them."""

import difflib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from plmsearch.errors import InputError
from plmsearch.hits import Alignment, Hit, Result


class Column(NamedTuple):
    value: Callable[[Result, Hit], Any]
    spec: str = ""  # how a table writes it
    alignment: bool = False  # whether it needs the traceback
    sequence: bool = False  # or the target's sequence


def _aligned(field: str) -> Column:
    at = Alignment._fields.index(field)
    return Column(lambda r, h: h.alignment[at], "d", alignment=True)


COLUMNS = {
    "query": Column(lambda r, h: r.query.id),
    "target": Column(lambda r, h: h.id),
    "qheader": Column(lambda r, h: r.query.header),
    "theader": Column(lambda r, h: h.header),
    "qlen": Column(lambda r, h: len(r.query.sequence), "d"),
    "tlen": Column(lambda r, h: h.length, "d"),
    "evalue": Column(lambda r, h: h.evalue, ".3E"),
    "bits": Column(lambda r, h: h.bits, ".1f"),
    "prob": Column(lambda r, h: h.probability, ".3f"),
    "similarity": Column(lambda r, h: h.similarity, ".3f"),
    "clans": Column(lambda r, h: ",".join(clan + "(borrowed)" * h.borrowed for clan in h.clans)),
    "revision": Column(lambda r, h: r.revision),
    "raw": Column(lambda r, h: h.alignment.score, ".3f", alignment=True),
    "fident": Column(lambda r, h: h.alignment.identity, ".3f", alignment=True),
    "pident": Column(lambda r, h: 100 * h.alignment.identity, ".1f", alignment=True),
    "nident": _aligned("identities"),
    "alnlen": _aligned("length"),
    "mismatch": _aligned("mismatches"),
    "gapopen": _aligned("gap_opens"),
    "qstart": _aligned("query_start"),
    "qend": _aligned("query_end"),
    "tstart": _aligned("target_start"),
    "tend": _aligned("target_end"),
    "qcov": Column(lambda r, h: h.alignment.query_span / len(r.query.sequence), ".3f", alignment=True),
    "tcov": Column(lambda r, h: h.alignment.target_span / h.length, ".3f", alignment=True),
    "cigar": Column(lambda r, h: h.alignment.cigar, alignment=True),
    "qaln": Column(lambda r, h: h.alignment.query_row(r.query.sequence), alignment=True),
    "taln": Column(lambda r, h: h.alignment.target_row(h.sequence), alignment=True, sequence=True),
    "qseq": Column(lambda r, h: r.query.sequence),
    "tseq": Column(lambda r, h: h.sequence, sequence=True),
}
USUAL = tuple(name for name in COLUMNS if name not in ("qaln", "taln", "qseq", "tseq"))


def column(name: str) -> Column:
    if name not in COLUMNS:
        close = difflib.get_close_matches(name, COLUMNS, n=1)
        hint = f"did you mean {close[0]}?" if close else f"choose from {', '.join(COLUMNS)}"
        raise InputError(f"there is no column {name!r}; {hint}")
    return COLUMNS[name]


def rows(results: Iterable[Result], columns: Sequence[str] = USUAL) -> Iterator[dict[str, Any]]:
    """A dictionary for each hit, as `pandas.DataFrame` takes them."""
    values = {name: column(name).value for name in columns}
    return ({name: value(result, hit) for name, value in values.items()} for result in results for hit in result.hits)
