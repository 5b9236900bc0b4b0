"""Results as text."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from plmsearch.columns import USUAL, column
from plmsearch.errors import InputError
from plmsearch.hits import Result
from plmsearch_gateway.formats import a3m, page, pretty, tables

NAMES = "m8", "blast6", "summary", "pretty", "jsonl", "a3m", "html"


@dataclass(frozen=True)
class Format:
    render: Callable[[Result], str]
    alignments: bool = True  # what it needs of a search
    sequences: bool = True
    head: str = ""
    tail: str = ""
    own_files: str = ""  # their suffix, if each query needs a file to itself


def choose(name: str, columns: str | None, *, extra: tuple[str, ...] = (), aligned: bool = True) -> Format:
    """The format that `--format` and `--format-output` ask for. `extra` joins m8's usual columns."""
    usual = {"m8": tables.M8 + extra, "blast6": tables.BLAST6, "jsonl": USUAL}
    if name in usual:
        names = usual[name] if columns is None else [each.strip().lower() for each in columns.split(",")]
        chosen = [column(each) for each in names]
        for each in names if columns is not None and not aligned else ():
            if column(each).alignment:
                raise InputError(f"the column {each} needs an alignment, and --no-align makes none")
        render = partial(tables.json_lines, names) if name == "jsonl" else partial(tables.table, chosen)
        return Format(render, any(each.alignment for each in chosen), any(each.sequence for each in chosen))
    if columns is not None:
        raise InputError(f"--format-output chooses the columns of {', '.join(usual)}, and does not go with {name}")
    if name == "a3m" and not aligned:
        raise InputError("a3m needs alignments, and --no-align makes none")
    if name == "html":
        head, tail = page.frame()
        return Format(page.render, head=head, tail=tail)
    if name == "summary":
        return Format(tables.summary, sequences=False, head=tables.SUMMARY_HEADER)
    return Format(a3m.render, own_files=".a3m") if name == "a3m" else Format(pretty.render)
