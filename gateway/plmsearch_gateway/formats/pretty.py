"""Hits and their alignments, to read in a terminal."""

from plmsearch.columns import COLUMNS
from plmsearch.hits import SIGNIFICANT_EVALUE, Hit, Result
from plmsearch.proteins.records import Record
from plmsearch_gateway.formats.text import printable

LINE_WIDTH = 60  # of an alignment, in columns
HEADER_WIDTH = 56  # in the list of hits


def render(result: Result) -> str:
    query, hits = result.query, result.hits
    count = {0: "no hits", 1: "1 hit"}.get(len(hits), f"{len(hits)} hits")
    significant = f", {sum(hit.evalue <= SIGNIFICANT_EVALUE for hit in hits)} significant" * bool(hits)
    lines = [f"Query: {printable(query.header)}", f"{len(query.sequence)} residues, {count}{significant}", ""]
    if len(hits) > 1:
        lines += [f"  {'E-value':>8}  Identity  Target", *map(_listed, hits), ""]
    for hit in hits:
        lines += [
            f"> {printable(hit.header)}",
            f"  E-value {hit.evalue:.2g}   bits {hit.bits:.1f}   same fold {hit.probability:.0%}"
            f"   similarity {hit.similarity:.2f}   length {hit.length}"
            + (f"   clans {printable(COLUMNS['clans'].value(result, hit))}" if hit.clans else ""),
            *(_alignment_lines(query, hit) if hit.alignment.length else [""]),
        ]
    return "\n".join(lines) + "\n"


def _listed(hit: Hit) -> str:
    identity = f"{hit.alignment.identity:.0%}" if hit.alignment.length else "-"
    return f"  {hit.evalue:8.2g}  {identity:>8}  {printable(hit.header)[:HEADER_WIDTH]}"


def _alignment_lines(query: Record, hit: Hit) -> list[str]:
    alignment = hit.alignment
    gaps = alignment.length - alignment.identities - alignment.mismatches
    identity = f"{alignment.identities}/{alignment.length} ({alignment.identity:.0%})"
    lines = [f"  score {alignment.score:.1f}   identity {identity}   gaps {gaps}", ""]
    rows = alignment.query_row(query.sequence), alignment.target_row(hit.sequence)
    i, j = alignment.query_start, alignment.target_start
    for start in range(0, alignment.length, LINE_WIDTH):
        top, bottom = (row[start : start + LINE_WIDTH] for row in rows)
        next_i, next_j = i + len(top) - top.count("-"), j + len(bottom) - bottom.count("-")
        same = "".join(a if a == b else " " for a, b in zip(top, bottom, strict=True))
        lines += [f"  Query  {i:>5} {top} {next_i - 1}", f"{'':15}{same}".rstrip()]
        lines += [f"  Target {j:>5} {bottom} {next_j - 1}", ""]
        i, j = next_i, next_j
    return lines
