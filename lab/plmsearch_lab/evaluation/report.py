"""Figures as tables on standard output, as JSON, and as one self-contained page."""

import json
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from plmsearch.runtime.files import atomic_write
from plmsearch_gateway.formats.text import printable

if TYPE_CHECKING:
    from plmsearch_lab.evaluation.drawing import Plot

Report = dict[str, dict[str, dict[str, float]]]  # by test, then by method, then by measure

MOST_COLUMNS = 5  # with more, a test is cut into tables of measures that begin alike, to fit a terminal
STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem; color: #1c2430 }
h1 { font-size: 1.5rem } h2 { font-size: 1.05rem; margin: 2rem 0 .4rem } img { width: 100% }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .8rem; text-align: right; border-bottom: 1px solid #dde2e8 }
tr > :first-child { text-align: left; padding-left: 0 }
"""


def write_report(
    title: str, report: Report, folder: Path | None, plots: "Iterable[Plot]", details: Mapping[str, Any] | None = None
) -> None:
    """`plots` are drawn, and `details` written, only if there is a folder."""
    tables = list(_tables(report))
    for heading, rows in tables:
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        click.echo(heading)
        for first, *cells in rows:
            right = (cell.rjust(3 + width) for cell, width in zip(cells, widths[1:], strict=True))
            click.echo(f"  {first:<{widths[0]}}{''.join(right)}")
        click.echo()
    if folder:
        with atomic_write(folder / "figures.json") as partial:
            partial.write_text(json.dumps({**report, **(details or {})}, indent=2) + "\n")
        with atomic_write(folder / "report.html") as partial:
            partial.write_text("\n".join(_page(title, tables, plots)), encoding="utf-8")


def _tables(report: Report) -> Iterator[tuple[str, list[list[str]]]]:
    for test, methods in report.items():
        measures = dict.fromkeys(measure for figures in methods.values() for measure in figures)
        groups: dict[str, list[str]] = {}
        for measure in measures:
            groups.setdefault(measure.rpartition(" ")[0] * (len(measures) > MOST_COLUMNS), []).append(measure)
        for group, own in groups.items():
            rows = [
                [printable(method), *(_cell(figures.get(measure)) for measure in own)]
                for method, figures in methods.items()
            ]
            yield (
                f"{test}{group and ': '}{group}",
                [["", *(measure.removeprefix(group).strip() for measure in own)], *rows],
            )


def _cell(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,}" if isinstance(value, int) else f"{value:.1e}" if 0 < value < 5e-4 else f"{value:.3f}"


def _page(title: str, tables: list[tuple[str, list[list[str]]]], plots: "Iterable[Plot]") -> Iterator[str]:
    yield '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    yield f"<title>{escape(title)}</title><style>{STYLE}</style><h1>{escape(title)}</h1>"
    for heading, rows in tables:
        yield f"<h2>{escape(heading)}</h2><table>"
        for number, row in enumerate(rows):
            yield "<tr>" + "".join(f"<{'td' if number else 'th'}>{escape(cell)}" for cell in row)
        yield "</table>"
    for plot in plots:
        caption, image = escape(plot.caption), b64encode(plot.svg()).decode()
        yield f'<h2>{caption}</h2><img alt="{caption}" src="data:image/svg+xml;base64,{image}">'
