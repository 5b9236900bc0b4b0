"""One self-contained page. Each query is a block of JSON, which the page reads only when it is shown."""

import json
from pathlib import Path

from plmsearch.columns import COLUMNS
from plmsearch.hits import SIGNIFICANT_EVALUE, Result


def frame() -> tuple[str, str]:
    """What comes before and after the queries."""
    head, _, tail = Path(__file__).with_name("page.html").read_text(encoding="utf-8").partition("<!-- queries -->\n")
    return head, tail.replace("$SIGNIFICANT", str(SIGNIFICANT_EVALUE))


def render(result: Result) -> str:
    hits = [
        {
            "header": hit.header,
            "length": hit.length,
            "evalue": float(f"{hit.evalue:.3g}"),
            "prob": round(hit.probability, 3),
            "similarity": round(hit.similarity, 3),
            "identity": round(hit.alignment.identity, 3),
            "clans": COLUMNS["clans"].value(result, hit),
            "span": hit.alignment[1:5],
            "cigar": hit.alignment.cigar,
            "letters": hit.sequence[hit.alignment.target_start - 1 : hit.alignment.target_end],
        }
        for hit in result.hits
    ]
    significant = sum(hit.evalue <= SIGNIFICANT_EVALUE for hit in result.hits)
    query = {"id": result.query.id, "significant": significant}
    rest = {
        "header": result.query.header,
        "sequence": result.query.sequence,
        "saturated": result.saturated,
        "revision": result.revision,
        "hits": hits,
    }
    return _block("query", query) + _block("result", rest)


def _block(kind: str, value: object) -> str:
    text = json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")  # so that no header can end the element
    return f'<script type="application/json" class="{kind}">{text}</script>\n'
