"""This module writes results as one self-contained web page, whose layout and script are in `page.html`.

Each query's hits are a block of JSON, which the page reads only when that query is shown.
"""

import json
from pathlib import Path

from plmsearch.columns import describe_clans, split_alignments
from plmsearch.hits import SIGNIFICANT_EVALUE, Hit, Result
from plmsearch_gateway.formats.verdict import same_fold_percent, verdict

TEMPLATE = Path(__file__).with_name("page.html")


def head_and_tail() -> tuple[str, str]:
    """Return the parts of the page that come before and after the queries."""
    template = TEMPLATE.read_text(encoding="utf-8").replace("$SIGNIFICANT", str(SIGNIFICANT_EVALUE))
    head, _, tail = template.partition("<!-- queries -->\n")
    return head, tail


def render(result: Result) -> str:
    """Return a query's two blocks: a small one for the list of queries, and one that holds its hits."""
    list_entry = {"id": result.query.id, "significant": len(result.significant_hits)}
    details = {
        "header": result.query.header,
        "sequence": result.query.sequence,
        "saturated": result.saturated,
        "revision": result.revision,
        "hits": [_describe_hit(hit) for hit in result.hits],
    }
    return _json_block("query", list_entry) + _json_block("result", details)


def _describe_hit(hit: Hit) -> dict[str, object]:
    """Return what the page shows of a target, rounded to keep the page small."""
    return {
        "header": hit.header,
        "length": hit.length,
        "similarity": round(hit.similarity, 3),
        "clans": describe_clans(hit),
        "hsps": [_describe_alignment(part) for part in split_alignments([hit])],
    }


def _describe_alignment(hit: Hit) -> dict[str, object]:
    alignment = hit.alignment
    return {
        "evalue": float(f"{hit.evalue:.3g}"),
        "verdict": verdict(hit),  # the page cannot tell it from an E-value that is rounded
        "sameFold": same_fold_percent(hit),
        "identity": round(alignment.identity, 3),
        "span": (alignment.query_start, alignment.query_end, alignment.target_start, alignment.target_end),
        "cigar": alignment.cigar,
        "letters": hit.sequence[alignment.target_start - 1 : alignment.target_end],
    }


def _json_block(css_class: str, value: object) -> str:
    text = json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")  # so that no header can end the element
    return f'<script type="application/json" class="{css_class}">{text}</script>\n'
