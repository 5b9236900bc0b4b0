"""A line for each hit, or for each query."""

import json
from collections.abc import Sequence
from itertools import repeat

from plmsearch.columns import COLUMNS, Column, rows
from plmsearch.hits import SIGNIFICANT_EVALUE, Result
from plmsearch.proteins.records import header_description
from plmsearch_gateway.formats.text import for_spreadsheet, printable

M8 = (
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
BLAST6 = tuple("pident" if name == "fident" else name for name in M8)

_SUMMARY_NUMBERS = "evalue", "prob", "pident", "qcov", "tcov"
SUMMARY_HEADER = "\t".join(["query", "qlen", "hits", "target", *_SUMMARY_NUMBERS, "description"]) + "\n"


def table(columns: Sequence[Column], result: Result) -> str:
    line, hits = "\t".join(f"%{each.spec or 's'}" for each in columns) + "\n", result.hits
    cells = (
        map(value, repeat(result), hits) if spec else [printable(value(result, hit)) or "-" for hit in hits]
        for value, spec, _, _ in columns
    )
    return "".join([line % row for row in zip(*cells, strict=True)])


def json_lines(names: Sequence[str], result: Result) -> str:
    return "".join(json.dumps(row) + "\n" for row in rows([result], names))


def summary(result: Result) -> str:
    """The best significant hit, and how many there are."""
    significant = [hit for hit in result.hits if hit.evalue <= SIGNIFICANT_EVALUE]
    cells = ["no hit", *[""] * len(_SUMMARY_NUMBERS), ""]
    if significant:
        best = min(significant, key=lambda hit: hit.evalue)
        numbers = (COLUMNS[name] for name in _SUMMARY_NUMBERS)
        texts = (
            format(n.value(result, best), n.spec) if best.alignment.length or not n.alignment else "" for n in numbers
        )
        cells = [for_spreadsheet(best.id), *texts, for_spreadsheet(header_description(best.header))]
    return (
        "\t".join([for_spreadsheet(result.query.id), str(len(result.query.sequence)), str(len(significant)), *cells])
        + "\n"
    )
