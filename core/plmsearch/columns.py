"""This module defines the columns of a table of hits, under MMseqs2's names and under BLAST's and DIAMOND's.

A table has a row for each alignment, so a target can have several.

To add a column, add one entry to `COLUMNS`, and describe it in `docs/searching.md`. It can then be named
in `--format-output` and in `rows`, and `--help` lists it. For example:

    "qspan": Column(lambda result, hit: hit.alignment.query_span, "d", needs_alignment=True),
"""

import difflib
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import NamedTuple

from plmsearch.errors import InputError
from plmsearch.hits import Alignment, Hit, Result

Value = str | int | float

MIN_NAME_LIKENESS = 0.75  # a typing error is closer than this, and a column of BLAST's that we lack is not


class Column(NamedTuple):
    """A column of a table of hits.

    Attributes
    ----------
    value
        The function that returns a row's value. It is given the query's result and a hit from `split_alignments`,
        so `hit.alignment` and the hit's scores are those of the row.
    number_format
        How a table writes the value, such as "d" or ".3f". It is empty for text.
    needs_alignment, needs_sequence
        Whether `value` reads `hit.alignment`, and `hit.sequence`. A search leaves out what no column needs.
    """

    value: Callable[[Result, Hit], Value]
    number_format: str = ""
    needs_alignment: bool = False
    needs_sequence: bool = False


def split_alignments(hits: list[Hit]) -> list[Hit]:
    """Return a hit for each alignment, in order.

    Each has one alignment's scores as its own, and keeps the target's other alignments in `further_hsps`.
    """
    if not any(map(attrgetter("further_hsps"), hits)):
        return hits
    split = []
    for hit in hits:
        split.append(hit)
        split += [_with_hsp_first(hit, index) for index in range(1, 1 + len(hit.further_hsps))]
    return split


def _with_hsp_first(hit: Hit, index: int) -> Hit:
    hsps = hit.hsps
    return hit._replace(**hsps[index]._asdict(), further_hsps=hsps[:index] + hsps[index + 1 :])


def shown_probability(hit: Hit, decimals: int) -> float:
    """Return a hit's probability, held below what would round to 1 at `decimals` unless the hit is significant."""
    return hit.probability if hit.is_significant else min(hit.probability, 1 - 10.0**-decimals)


def describe_clans(hit: Hit) -> str:
    """Return the clans that a hit shares with its query, such as "CL0023,CL0063" or "CL0023(borrowed)"."""
    mark = "(borrowed)" if hit.borrowed else ""
    return ",".join(clan + mark for clan in hit.clans)


def count_gap_columns(alignment: Alignment) -> int:
    """Return the number of an alignment's columns that have a gap."""
    return alignment.length - alignment.identities - alignment.mismatches


def _query_coverage(result: Result, hit: Hit) -> float:
    return hit.alignment.query_span / len(result.query.sequence)


def _total_query_coverage(result: Result, hit: Hit) -> float:
    """Return the fraction of the query that is in any of the target's alignments. An overlap counts once."""
    if not hit.further_hsps:
        return _query_coverage(result, hit)
    covered_count = 0
    covered_end = 0
    for start, end in sorted((hsp.alignment.query_start, hsp.alignment.query_end) for hsp in hit.hsps):
        if end > covered_end:
            covered_count += end - max(start - 1, covered_end)
            covered_end = end
    return covered_count / len(result.query.sequence)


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
    "prob": Column(lambda result, hit: shown_probability(hit, 3), ".3f"),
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
UNALIGNED_COLUMNS = tuple(name for name in DEFAULT_COLUMNS if not COLUMNS[name].needs_alignment)


# These are the names of BLAST and DIAMOND, with their meanings. A name that MMseqs2 has too is in `COLUMNS`, and
# of those only `qseq` differs: it is the whole query there, where BLAST gives the aligned part.
BLAST_COLUMNS = {
    "qseqid": COLUMNS["query"],
    "qacc": COLUMNS["query"],
    "qaccver": COLUMNS["query"],
    "sseqid": COLUMNS["target"],
    "sallseqid": COLUMNS["target"],
    "sacc": COLUMNS["target"],
    "saccver": COLUMNS["target"],
    "qtitle": COLUMNS["qheader"],
    "stitle": COLUMNS["theader"],
    "salltitles": COLUMNS["theader"],
    "slen": COLUMNS["tlen"],
    "bitscore": COLUMNS["bits"],
    "score": COLUMNS["raw"],
    "length": COLUMNS["alnlen"],
    "gaps": Column(lambda result, hit: count_gap_columns(hit.alignment), "d", needs_alignment=True),
    "sstart": COLUMNS["tstart"],
    "send": COLUMNS["tend"],
    "qcovhsp": Column(lambda result, hit: 100 * _query_coverage(result, hit), ".1f", needs_alignment=True),
    "scovhsp": Column(lambda result, hit: 100 * _target_coverage(result, hit), ".1f", needs_alignment=True),
    "qcovs": Column(lambda result, hit: 100 * _total_query_coverage(result, hit), ".0f", needs_alignment=True),
    "sseq": COLUMNS["taln"],  # with its gaps, as in BLAST; DIAMOND leaves them out
    "qseq_gapped": COLUMNS["qaln"],
    "sseq_gapped": COLUMNS["taln"],
    "full_qseq": COLUMNS["qseq"],
    "full_sseq": COLUMNS["tseq"],
}

# In a list of columns, "std" stands for these, as it does in BLAST.
BLAST_STANDARD_COLUMNS = (
    "qseqid",
    "sseqid",
    "pident",
    "length",
    "mismatch",
    "gapopen",
    "qstart",
    "qend",
    "sstart",
    "send",
    "evalue",
    "bitscore",
)


def column_names(columns: str | Iterable[str]) -> list[str]:
    """Return the names in a list of columns, with "std" written out. In a string, commas or spaces part them."""
    if isinstance(columns, str):
        columns = columns.replace(",", " ").lower().split()
    names: list[str] = []
    for name in columns:
        names += BLAST_STANDARD_COLUMNS if name == "std" else [name]
    return names


def find_column(name: str) -> Column:
    """Return the column that has this name, or raise an InputError that suggests the nearest."""
    known = COLUMNS | BLAST_COLUMNS
    if name not in known:
        nearest = difflib.get_close_matches(name, known, n=1, cutoff=MIN_NAME_LIKENESS)
        hint = f"did you mean {nearest[0]}?" if nearest else f"choose from {', '.join(COLUMNS)}"
        raise InputError(f"there is no column {name!r}; {hint}")
    return known[name]


def rows(results: Iterable[Result], columns: str | Iterable[str] | None = None) -> Iterator[dict[str, Value]]:
    """Return a dictionary of values for each alignment of each hit, as `pandas.DataFrame` takes them.

    Parameters
    ----------
    results : iterable of Result
        What a client's `search` or `align` returned. A query that has no hits gives no row.
    columns : list of str or str, optional
        The names of the columns, as `--format-output` takes them: MMseqs2's, BLAST's or DIAMOND's. The
        default is every column in `COLUMNS` but the sequences, and but those of the alignment if the
        search returned none.

    Returns
    -------
    iterator of dict
        A row for each alignment, in the order of the results. A target's rows are together, best first.
        Numbers are not rounded.

    Raises
    ------
    InputError
        If a name is unknown, or if a column needs what the search was not asked for. The target's
        sequence, as in "taln" and "tseq", needs `sequences=True`.

    Examples
    --------
    >>> results = client.search(Fasta("queries.fasta"), "swissprot", sequences=True)
    >>> table = pandas.DataFrame(rows(results, ["query", "target", "evalue", "taln"]))
    """
    if columns is None:
        return _default_rows(results)
    return _requested_rows(results, {name: find_column(name) for name in column_names(columns)})


def _default_rows(results: Iterable[Result]) -> Iterator[dict[str, Value]]:
    with_alignment = {name: COLUMNS[name] for name in DEFAULT_COLUMNS}
    without_alignment = {name: COLUMNS[name] for name in UNALIGNED_COLUMNS}
    for result in results:
        for hit in split_alignments(result.hits):
            yield _row(without_alignment if _alignment_was_omitted(result, hit) else with_alignment, result, hit)


def _requested_rows(results: Iterable[Result], columns: dict[str, Column]) -> Iterator[dict[str, Value]]:
    need_alignment = [name for name, column in columns.items() if column.needs_alignment]
    need_sequence = [name for name, column in columns.items() if column.needs_sequence]
    for result in results:
        for hit in split_alignments(result.hits):
            if need_alignment and _alignment_was_omitted(result, hit):
                advice = "search without align=False or alignments=False"
                raise InputError(f"the column {need_alignment[0]} needs each hit's alignment; {advice}")
            if need_sequence and not hit.sequence:
                advice = "search with sequences=True"
                raise InputError(f"the column {need_sequence[0]} needs each target's sequence; {advice}")
            yield _row(columns, result, hit)


def _alignment_was_omitted(result: Result, hit: Hit) -> bool:
    """Return whether a hit's alignment is empty because it was not asked for.

    A search that aligns reports only targets that do align. `align` also reports a pair in which nothing
    aligns, but its results name no database revision.
    """
    return not hit.alignment.length and bool(result.revision)


def _row(columns: dict[str, Column], result: Result, hit: Hit) -> dict[str, Value]:
    return {name: column.value(result, hit) for name, column in columns.items()}
