"""This package writes results as text. `choose` turns the name of a format into a `Format`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from plmsearch.columns import DEFAULT_COLUMNS, find_column
from plmsearch.errors import InputError
from plmsearch.hits import Result
from plmsearch_gateway.formats import a3m, page, pretty, tables

NAMES = ("m8", "blast6", "summary", "pretty", "jsonl", "a3m", "html")

# These are the formats whose columns can be chosen, with the columns that they have otherwise.
TABLE_COLUMNS = {"m8": tables.M8_COLUMNS, "blast6": tables.BLAST6_COLUMNS, "jsonl": DEFAULT_COLUMNS}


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


def choose(name: str, columns: str | None, *, extra: tuple[str, ...] = (), aligned: bool = True) -> Format:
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
    """
    if name in TABLE_COLUMNS:
        names = _default_columns(name, extra) if columns is None else _requested_columns(columns, aligned)
        return _table_format(name, names)
    if columns is not None:
        raise InputError(
            f"--format-output chooses the columns of {', '.join(TABLE_COLUMNS)}, and does not go with {name}"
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


def _default_columns(format_name: str, extra: tuple[str, ...]) -> Sequence[str]:
    names = TABLE_COLUMNS[format_name]
    if format_name == "m8":
        return names + extra
    return names


def _requested_columns(text: str, aligned: bool) -> Sequence[str]:
    """Return the names in `--format-output`, or raise InputError if the search cannot fill one of them."""
    names = [name.strip().lower() for name in text.split(",")]
    for name in names:
        if find_column(name).needs_alignment and not aligned:
            raise InputError(f"the column {name} needs an alignment, and --no-align makes none")
    return names


def _table_format(format_name: str, names: Sequence[str]) -> Format:
    columns = [find_column(name) for name in names]
    if format_name == "jsonl":
        render = partial(tables.render_json_lines, names)
    else:
        render = partial(tables.render_table, columns)
    return Format(
        render,
        needs_alignments=any(column.needs_alignment for column in columns),
        needs_sequences=any(column.needs_sequence for column in columns),
    )
