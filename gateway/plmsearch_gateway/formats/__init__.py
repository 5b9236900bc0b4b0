"""This package writes results as text. `choose` turns the name of a format into a `Format`."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from plmsearch.columns import BLAST_STANDARD_COLUMNS, DEFAULT_COLUMNS, UNALIGNED_COLUMNS, column_names, find_column
from plmsearch.errors import InputError
from plmsearch.hits import Result
from plmsearch_gateway.formats import a3m, page, pretty, tables

log = logging.getLogger(__name__)

NAMES = ("m8", "blast6", "summary", "pretty", "jsonl", "a3m", "html")
WITH_CHOSEN_COLUMNS = ("m8", "blast6", "jsonl")
WITH_HEADER_ROW = ("m8", "blast6", "summary")  # the summary has one whether it is asked for or not


@dataclass(frozen=True)
class Format:
    """A way to write results.

    Attributes
    ----------
    render
        The function that returns the text for one query's result.
    needs_alignments, needs_sequences
        Whether the search must return the hits' alignments, and the targets' sequences.
    head, tail
        The text that comes before the first result, and after the last.
    query_file_suffix
        If each query needs a file to itself, the suffix of those files.
    """

    render: Callable[[Result], str]
    needs_alignments: bool = True
    needs_sequences: bool = True
    head: str = ""
    tail: str = ""
    query_file_suffix: str = ""


def choose(
    name: str, columns: str | None, *, extra: tuple[str, ...] = (), aligned: bool = True, header: bool = False
) -> Format:
    """Return the format that the command line asks for.

    Parameters
    ----------
    name
        The value of `--format`, which is one of `NAMES`.
    columns
        The value of `--format-output`, or None for the format's default columns.
    extra
        Columns that follow the default ones of m8.
    aligned
        Whether the hits will have alignments, which `--no-align` turns off.
    header
        Whether a table starts with a row of its columns' names.
    """
    if header and name not in WITH_HEADER_ROW:
        raise InputError(f"--header adds a row to {', '.join(WITH_HEADER_ROW)}, and does not go with {name}")
    if name in WITH_CHOSEN_COLUMNS:
        names = _default_columns(name, extra, aligned) if columns is None else _requested_columns(columns, aligned)
        return _table_format(name, names, header)
    if columns is not None:
        raise InputError(
            f"--format-output chooses the columns of {', '.join(WITH_CHOSEN_COLUMNS)}, and does not go with {name}"
        )
    if name == "summary":
        return Format(tables.render_summary, needs_sequences=False, head=tables.SUMMARY_HEADER)
    if name == "html":
        head, tail = page.head_and_tail()
        return Format(page.render, head=head, tail=tail)
    if name == "a3m":
        if not aligned:
            raise InputError("a3m needs alignments, and --no-align makes none")
        return Format(a3m.render, query_file_suffix=".a3m")
    return Format(pretty.render)


def _default_columns(format_name: str, extra: tuple[str, ...], aligned: bool) -> Sequence[str]:
    """Return a format's columns. m8 and blast6 are read by position, so they keep theirs without an alignment."""
    if format_name == "m8":
        return tables.M8_COLUMNS + extra
    if format_name == "blast6":
        return BLAST_STANDARD_COLUMNS
    return DEFAULT_COLUMNS if aligned else UNALIGNED_COLUMNS


def _requested_columns(text: str, aligned: bool) -> Sequence[str]:
    """Return the names in `--format-output`, or raise InputError if the search cannot fill one of them."""
    names = column_names(text)
    if not names:
        raise InputError("--format-output names no column")
    for name in names:
        if find_column(name).needs_alignment and not aligned:
            raise InputError(f"the column {name} needs an alignment, and --no-align makes none")
    if "qseq" in names and "sseq" in names:  # the second shows that BLAST's pair was meant
        log.warning("qseq is the whole query, as in MMseqs2; the aligned part, which goes with sseq, is qaln")
    return names


def _table_format(format_name: str, names: Sequence[str], header: bool) -> Format:
    columns = [find_column(name) for name in names]
    if format_name == "jsonl":
        render = partial(tables.render_json_lines, names)
    else:
        render = partial(tables.render_table, columns)
    return Format(
        render,
        needs_alignments=any(column.needs_alignment for column in columns),
        needs_sequences=any(column.needs_sequence for column in columns),
        head="\t".join(names) + "\n" if header else "",
    )
