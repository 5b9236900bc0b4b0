"""This module writes the formats that have a line for each alignment, or for each query."""

import json
from collections.abc import Iterable, Sequence
from itertools import repeat

from plmsearch.columns import COLUMNS, Column, Value, rows, split_alignments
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

SUMMARY_SCORES = ("evalue", "prob", "pident", "qcov", "tcov")  # of the best alignment of a query's best hit
SUMMARY_HEADER = "\t".join(["query", "qlen", "hits", "target", *SUMMARY_SCORES, "description"]) + "\n"


def render_table(columns: Sequence[Column], result: Result) -> str:
    """Return a line of tab-separated cells for each alignment."""
    # A search can give millions of lines, so each is formatted in one operation.
    template = "\t".join(f"%{column.number_format or 's'}" for column in columns) + "\n"
    hits = split_alignments(result.hits)
    cells_by_column = [_column_cells(column, result, hits) for column in columns]
    return "".join([template % row for row in zip(*cells_by_column, strict=True)])


def _column_cells(column: Column, result: Result, hits: list[Hit]) -> Iterable[Value]:
    """Return a column's value for each hit. Text is kept within its cell, and is a dash if it is empty."""
    values = map(column.value, repeat(result), hits)
    if column.number_format:
        return values
    return [printable(str(text)) or "-" for text in values]


def render_json_lines(column_names: Sequence[str], result: Result) -> str:
    """Return a line that holds a JSON object for each alignment."""
    return "".join(json.dumps(row) + "\n" for row in rows([result], column_names))


def render_summary(result: Result) -> str:
    """Return a query's line, which counts its significant targets and describes the best alignment."""
    significant = result.significant_hits
    cells = [for_spreadsheet(result.query.id), str(len(result.query.sequence)), str(len(significant))]
    if significant:
        best = max(significant, key=lambda hit: hit.bits)  # the E-values of long, close pairs are all 0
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
