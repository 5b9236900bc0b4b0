"""This module reads the small tables that labels, roles and alignments come in."""

from pathlib import Path

from plmsearch.errors import InputError
from plmsearch.proteins.tables import read_rows


def read_table(path: Path, width: int) -> list[list[str]]:
    """Return the first `width` cells of each row, or raise InputError if a row has fewer."""
    rows = []
    for line_number, cells in read_rows(path):
        if len(cells) < width:
            raise InputError(f"{path}: line {line_number} has {len(cells)} of the {width} columns that are needed")
        rows.append(cells[:width])
    return rows
