"""This module writes the formats that have a line for each hit, or for each query."""

import json
from collections.abc import Iterable, Sequence
from itertools import repeat

from plmsearch.columns import COLUMNS, Column, Value, rows
from plmsearch.hits import Hit, Result
from plmsearch.proteins.records import header_description
from plmsearch.runtime.terminal import printable
from plmsearch_gateway.formats.text import for_spreadsheet

M8_COLUMNS = (
    "query",
    "target",
    "fident",
    "alnlen",
    "mismatch",
    "gapopen",
    "qstart",
    "qend",
    "tstart",
    "tend",
    "evalue",
    "bits",
)

SUMMARY_SCORES = ("evalue", "prob", "pident", "qcov", "tcov")  # of a query's best hit
SUMMARY_HEADER = "\t".join(["query", "qlen", "hits", "target", *SUMMARY_SCORES, "description"]) + "\n"


def render_table(columns: Sequence[Column], result: Result) -> str:
    """Return a line of tab-separated cells for each hit."""
    # A search can give millions of lines, so each is formatted in one operation.
    template = "\t".join(f"%{column.number_format or 's'}" for column in columns) + "\n"
    cells_by_column = [_column_cells(column, result) for column in columns]
    return "".join([template % row for row in zip(*cells_by_column, strict=True)])


def _column_cells(column: Column, result: Result) -> Iterable[Value]:
    """Return a column's value for each hit. Text is kept within its cell, and is a dash if it is empty."""
    values = map(column.value, repeat(result), result.hits)
    if column.number_format:
        return values
    return [printable(str(text)) or "-" for text in values]


def render_json_lines(column_names: Sequence[str], result: Result) -> str:
    """Return a line that holds a JSON object for each hit."""
    return "".join(json.dumps(row) + "\n" for row in rows([result], column_names))


def render_summary(result: Result) -> str:
    """Return a query's line, which counts its significant hits and describes the best of them."""
    significant = result.significant_hits
    cells = [for_spreadsheet(result.query.id), str(len(result.query.sequence)), str(len(significant))]
    if significant:
        best = min(significant, key=lambda hit: hit.evalue)
        scores = [_summary_score(COLUMNS[name], result, best) for name in SUMMARY_SCORES]
        cells += [for_spreadsheet(best.id), *scores, for_spreadsheet(header_description(best.header))]
    else:
        no_scores = [""] * len(SUMMARY_SCORES)
        cells += ["no hit", *no_scores, ""]
    return "\t".join(cells) + "\n"


def _summary_score(column: Column, result: Result, hit: Hit) -> str:
    if column.needs_alignment and not hit.alignment.length:
        return ""
    return format(column.value(result, hit), column.number_format)
