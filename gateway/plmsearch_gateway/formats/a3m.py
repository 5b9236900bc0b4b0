"""A query and its hits as a multiple alignment. Lower case marks residues between the query's columns."""

from plmsearch.hits import Hit, Result
from plmsearch_gateway.formats.text import printable

LONGEST_HEADER = 1_000  # HH-suite reads lines of a fixed greatest length

_KNOWN = str.maketrans("*JO", "XXX")  # HH-suite would drop a stop, and shift the columns after it


def render(result: Result) -> str:
    query = result.query
    rows = [(hit.header, _row(hit, len(query.sequence))) for hit in result.hits if hit.alignment.length]
    lines = [(query.header, query.sequence.translate(_KNOWN)), *rows]
    return "".join(f">{printable(header)[:LONGEST_HEADER]}\n{row}\n" for header, row in lines)


def _row(hit: Hit, columns: int) -> str:
    alignment, at = hit.alignment, 0
    row, parts = alignment.target_row(hit.sequence.translate(_KNOWN)), []
    for count, step in alignment.runs():
        part = row[at : (at := at + count)]
        parts.append(part.lower() if step == "D" else part)
    return "-" * (alignment.query_start - 1) + "".join(parts) + "-" * (columns - alignment.query_end)
