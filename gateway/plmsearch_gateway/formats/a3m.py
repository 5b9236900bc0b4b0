"""This module writes a query and its hits as a multiple alignment, in HH-suite's A3M format.

The alignment has a column for each residue of the query. Lower case marks residues that fall between columns.
"""

from plmsearch.hits import Hit, Result
from plmsearch.runtime.terminal import printable

MAX_HEADER_CHARACTERS = 1_000  # HH-suite reads lines of a fixed greatest length

_RARE_LETTERS_TO_X = str.maketrans("*JO", "XXX")  # HH-suite would drop a stop, and shift the columns after it


def render(result: Result) -> str:
    """Return the A3M file of one query."""
    query = result.query
    entries = [_entry(query.header, query.sequence.translate(_RARE_LETTERS_TO_X))]
    for hit in result.hits:
        if hit.alignment.length:
            entries.append(_entry(hit.header, _target_row(hit, len(query.sequence))))
    return "".join(entries)


def _entry(header: str, row: str) -> str:
    return f">{printable(header)[:MAX_HEADER_CHARACTERS]}\n{row}\n"


def _target_row(hit: Hit, query_length: int) -> str:
    """Return the aligned part of the target, padded with dashes to the whole length of the query."""
    alignment = hit.alignment
    aligned = alignment.target_row(hit.sequence.translate(_RARE_LETTERS_TO_X))
    parts = ["-" * (alignment.query_start - 1)]
    position = 0
    for count, step in alignment.runs():
        letters = aligned[position : position + count]
        parts.append(letters.lower() if step == "D" else letters)
        position += count
    parts.append("-" * (query_length - alignment.query_end))
    return "".join(parts)
