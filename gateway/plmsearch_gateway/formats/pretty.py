"""This module writes hits and their alignments for a person to read in a terminal."""

from plmsearch.columns import count_gap_columns, describe_clans, split_alignments
from plmsearch.hits import Hit, Result
from plmsearch.proteins.records import Record
from plmsearch.runtime.terminal import printable
from plmsearch_gateway.formats.verdict import same_fold_percent, verdict

ALIGNMENT_WIDTH = 60  # columns on a line, as BLAST has
HEADER_WIDTH = 45  # in the list of hits, which then fits 80 characters


def render(result: Result) -> str:
    """Return a query's heading, the list of its hits if there are several, and each hit in full."""
    query = result.query
    lines = [f"Query: {printable(query.header)}", f"{len(query.sequence)} residues, {_count_hits(result)}", ""]
    if len(result.hits) > 1:
        lines += [f"  {'E-value':>8}  {'Verdict':<11}  Identity  Target", *map(_list_entry, result.hits), ""]
    for hit in result.hits:
        lines += _target_lines(query, hit)
    return "\n".join(lines) + "\n"


def _count_hits(result: Result) -> str:
    if not result.hits:
        return "no hits"
    noun = "hit" if len(result.hits) == 1 else "hits"
    return f"{len(result.hits)} {noun}, {len(result.significant_hits)} significant"


def _list_entry(hit: Hit) -> str:
    identity = f"{hit.alignment.identity:.0%}" if hit.alignment.length else "-"
    return f"  {hit.evalue:8.2g}  {verdict(hit):<11}  {identity:>8}  {printable(hit.header)[:HEADER_WIDTH]}"


def _target_lines(query: Record, hit: Hit) -> list[str]:
    """Return a target's heading, and each of its alignments under its own scores."""
    lines = [f"> {printable(hit.header)}", _target_facts(hit), ""]
    for number, part in enumerate(split_alignments([hit]), 1):
        if hit.further_hsps:
            lines.append(f"  Alignment {number} of {len(hit.hsps)}")
        lines.append(_scores(part))
        lines += _alignment_lines(query, part) if part.alignment.length else [""]
    return lines


def _target_facts(hit: Hit) -> str:
    facts = f"  length {hit.length}   similarity {hit.similarity:.2f}"
    return f"{facts}   clans {printable(describe_clans(hit))}" if hit.clans else facts


def _scores(hit: Hit) -> str:
    return f"  E-value {hit.evalue:.2g} ({verdict(hit)})   bits {hit.bits:.1f}   same fold {same_fold_percent(hit)}%"


def _alignment_lines(query: Record, hit: Hit) -> list[str]:
    alignment = hit.alignment
    identity = f"{alignment.identities}/{alignment.length} ({alignment.identity:.0%})"
    lines = [f"  score {alignment.score:.1f}   identity {identity}   gaps {count_gap_columns(alignment)}", ""]

    query_parts = _wrap(alignment.query_row(query.sequence))
    target_parts = _wrap(alignment.target_row(hit.sequence))
    query_lines = _numbered_lines("Query", query_parts, alignment.query_start)
    target_lines = _numbered_lines("Target", target_parts, alignment.target_start)
    identity_lines = map(_identity_line, query_parts, target_parts)
    for block in zip(query_lines, identity_lines, target_lines, strict=True):
        lines += [*block, ""]
    return lines


def _wrap(row: str) -> list[str]:
    return [row[start : start + ALIGNMENT_WIDTH] for start in range(0, len(row), ALIGNMENT_WIDTH)]


def _numbered_lines(label: str, parts: list[str], start: int) -> list[str]:
    """Return each part of an aligned row between the numbers of its first and last residues."""
    lines = []
    for part in parts:
        end = start + len(part) - part.count("-") - 1
        lines.append(f"  {label:<6} {start:>5} {part} {end}")
        start = end + 1
    return lines


def _identity_line(query_part: str, target_part: str) -> str:
    """Return the line that goes between two rows, and repeats the letters that they share."""
    pairs = zip(query_part, target_part, strict=True)
    shared = "".join(letter if letter == partner else " " for letter, partner in pairs)
    return f"{'':15}{shared}".rstrip()
