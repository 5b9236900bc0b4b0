"""This module gives the reports' plots the look that they share."""

import math
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from io import BytesIO
from typing import NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

MAX_PANEL_COLUMNS = 3


class Plot(NamedTuple):
    """A figure and the caption that a report puts above it."""

    caption: str
    figure: Figure


def render(plots: Iterable[Plot]) -> list[tuple[str, bytes]]:
    """Return each plot's caption and SVG.

    The shared style holds only during this call, and matplotlib reads it as a figure is made. So pass a generator
    that makes each figure when it is asked for.
    """
    images = []
    with _shared_style():
        for caption, figure in plots:
            file = BytesIO()
            figure.savefig(file, format="svg", dpi=150, metadata={"Date": None})
            images.append((caption, file.getvalue()))
    return images


def panels(y_labels: Sequence[str], x_label: str) -> tuple[Figure, list[Axes]]:
    """Return a new figure that has a panel for each label, in rows."""
    columns = min(MAX_PANEL_COLUMNS, len(y_labels))
    rows = math.ceil(len(y_labels) / columns)
    figure = Figure((10, 0.8 + 2.8 * rows), layout="constrained")
    axes = [
        figure.add_subplot(rows, columns, position, xlabel=x_label, ylabel=y_label)
        for position, y_label in enumerate(y_labels, 1)
    ]
    return figure, axes


def with_legend(figure: Figure) -> Figure:
    """Put the first panel's legend under all the panels, and return the figure."""
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def _shared_style() -> AbstractContextManager[None]:
    return matplotlib.rc_context(
        {
            "font.size": 9,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "legend.frameon": False,
            "svg.hashsalt": "plmsearch",  # so that the same figures give the same page
            "text.parse_math": False,  # a name with two dollar signs is not a formula
        }
    )
