"""This module writes a query and its hits as a multiple alignment, in HH-suite's A3M format.

The alignment has a column for each residue of the query. Lower case marks residues that fall between columns.
There is a row for each local alignment, so a target can have several.
"""

from plmsearch.columns import split_alignments
from plmsearch.hits import Hit, Result
from plmsearch.runtime.terminal import printable

MAX_HEADER_CHARACTERS = 1_000  # HH-suite reads lines of a fixed greatest length
MAX_NAME_CHARACTERS = 500  # of an id, so that the number after it is never cut off

_RARE_LETTERS_TO_X = str.maketrans("*JO", "XXX")  # HH-suite would drop a stop, and shift the columns after it


def render(result: Result) -> str:
    """Return the A3M file of one query."""
    query = result.query
    hits = [hit for hit in split_alignments(result.hits) if hit.alignment.length]
    headers = _distinct_headers([query.header, *(hit.header for hit in hits)])
    rows = [query.sequence.translate(_RARE_LETTERS_TO_X), *(_target_row(hit, len(query.sequence)) for hit in hits)]
    return "".join(f">{header}\n{row}\n" for header, row in zip(headers, rows, strict=True))


def _distinct_headers(headers: list[str]) -> list[str]:
    """Return the headers with a different first word each. An id that comes again becomes `id/2`, `id/3` and so on.

    HMMER's `id/start-end` would not do, since one part of a target can align with each repeat of the query.
    """
    last_numbers: dict[str, int] = {}  # by each name that is taken
    distinct = []
    for header in headers:
        first_word, space, description = printable(header).lstrip().partition(" ")
        protein_id = first_word[:MAX_NAME_CHARACTERS]
        name = protein_id
        while name in last_numbers:
            last_numbers[protein_id] += 1
            name = f"{protein_id}/{last_numbers[protein_id]}"
        last_numbers[name] = 1
        distinct.append(f"{name}{space}{description}"[:MAX_HEADER_CHARACTERS])
    return distinct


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
