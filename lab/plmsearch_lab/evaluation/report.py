"""This module writes figures as tables on standard output, as JSON, and as one self-contained page."""

import json
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click

from plmsearch.runtime.files import atomic_write
from plmsearch.runtime.terminal import printable

if TYPE_CHECKING:
    from plmsearch_lab.evaluation.drawing import Plot

Report = dict[str, dict[str, dict[str, float]]]  # by test, then by method, then by measure

MAX_COLUMNS = 5  # with more, a test is cut into tables of measures that begin alike, to fit a terminal
STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem; color: #1c2430 }
h1 { font-size: 1.5rem } h2 { font-size: 1.05rem; margin: 2rem 0 .4rem } img { width: 100% }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .8rem; text-align: right; border-bottom: 1px solid #dde2e8 }
tr > :first-child { text-align: left; padding-left: 0 }
"""


class _Table(NamedTuple):
    heading: str
    header: list[str]
    rows: list[list[str]]


def print_report(report: Report) -> None:
    """Print a report's tables on standard output."""
    for heading, header, rows in _tables(report):
        name_width, *value_widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
        click.echo(heading)
        for name, *values in [header, *rows]:
            cells = [value.rjust(3 + width) for value, width in zip(values, value_widths, strict=True)]
            click.echo(f"  {name:<{name_width}}{''.join(cells)}")
        click.echo()


def save_report(
    folder: Path, title: str, report: Report, plots: "Iterable[Plot]", details: Mapping[str, object] | None = None
) -> None:
    """Write `figures.json` and `report.html`. The `details` go only into the first, and the plots into the second."""
    with atomic_write(folder / "figures.json") as partial:
        partial.write_text(json.dumps({**report, **(details or {})}, indent=2) + "\n")
    with atomic_write(folder / "report.html") as partial:
        partial.write_text("\n".join(_page(title, report, plots)), encoding="utf-8")


def _tables(report: Report) -> Iterator[_Table]:
    for test, figures_by_method in report.items():
        all_measures = dict.fromkeys(measure for figures in figures_by_method.values() for measure in figures)
        for prefix, measures in _group_measures(list(all_measures)).items():
            header = ["", *(measure.removeprefix(prefix).strip() for measure in measures)]
            rows = [
                [printable(method), *(_format_value(figures.get(measure)) for measure in measures)]
                for method, figures in figures_by_method.items()
            ]
            yield _Table(f"{test}: {prefix}" if prefix else test, header, rows)


def _group_measures(measures: list[str]) -> dict[str, list[str]]:
    """Group measures by all but their last word, unless they fit in one table."""
    groups = defaultdict(list)
    for measure in measures:
        prefix = measure.rpartition(" ")[0] if len(measures) > MAX_COLUMNS else ""
        groups[prefix].append(measure)
    return groups


def _format_value(value: float | None) -> str:
    if value is None:
        return "-"
    if isinstance(value, int):
        return f"{value:,}"
    would_round_to_zero = 0 < value < 5e-4
    return f"{value:.1e}" if would_round_to_zero else f"{value:.3f}"


def _page(title: str, report: Report, plots: "Iterable[Plot]") -> Iterator[str]:
    """Yield the lines of the HTML page."""
    from plmsearch_lab.evaluation.drawing import render  # matplotlib is needed only for a page

    yield '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    yield f"<title>{escape(title)}</title><style>{STYLE}</style><h1>{escape(title)}</h1>"
    for heading, header, rows in _tables(report):
        yield f"<h2>{escape(heading)}</h2><table>"
        yield _html_row("th", header)
        for row in rows:
            yield _html_row("td", row)
        yield "</table>"
    for caption, svg in render(plots):
        source = f"data:image/svg+xml;base64,{b64encode(svg).decode()}"
        yield f'<h2>{escape(caption)}</h2><img alt="{escape(caption)}" src="{source}">'


def _html_row(tag: str, cells: list[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}" for cell in cells)
