"""This module makes users' text, such as a FASTA header, safe for a spreadsheet."""

from plmsearch.runtime.terminal import printable

# A spreadsheet takes a cell that starts with one of these for a formula, or for quoted text.
_SPECIAL_CELL_STARTS = ("=", "+", "-", "@", '"')


def for_spreadsheet(text: str) -> str:
    """Return `text` as a cell, with an apostrophe in front if a spreadsheet would not take it for plain text."""
    cell = printable(text)
    return "'" + cell if cell.lstrip().startswith(_SPECIAL_CELL_STARTS) else cell
