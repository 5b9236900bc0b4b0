"""This module makes users' text, such as a FASTA header, safe for a terminal, a table or a spreadsheet."""

# These are the C0 and C1 control characters, and Unicode's line and paragraph separators.
_CONTROLS_TO_SPACES = dict.fromkeys([*range(32), *range(127, 160), 0x2028, 0x2029], " ")

# A spreadsheet takes a cell that starts with one of these for a formula, or for quoted text.
_SPECIAL_CELL_STARTS = ("=", "+", "-", "@", '"')


def printable(text: str) -> str:
    """Return `text` with a space in place of each tab, line break and terminal escape."""
    return text if text.isprintable() else text.translate(_CONTROLS_TO_SPACES)


def for_spreadsheet(text: str) -> str:
    """Return `text` as a cell, with an apostrophe in front if a spreadsheet would not take it for plain text."""
    cell = printable(text)
    return "'" + cell if cell.lstrip().startswith(_SPECIAL_CELL_STARTS) else cell
