"""The look that the reports' plots share."""

from collections.abc import Sequence
from io import BytesIO
from typing import NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

matplotlib.rcParams.update(
    {
        "font.size": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        "svg.hashsalt": "plmsearch",  # so that the same figures give the same page
        "text.parse_math": False,  # a name with two dollar signs is not a formula
    }
)


class Plot(NamedTuple):
    caption: str
    figure: Figure

    def svg(self) -> bytes:
        self.figure.savefig(file := BytesIO(), format="svg", dpi=150, metadata={"Date": None})
        return file.getvalue()


def panels(y_labels: Sequence[str], x_label: str, columns: int = 3) -> tuple[Figure, list[Axes]]:
    """A panel for each label, in rows."""
    columns = min(columns, len(y_labels))
    rows = -(len(y_labels) // -columns)
    figure = Figure((10, 0.8 + 2.8 * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, n, xlabel=x_label, ylabel=label) for n, label in enumerate(y_labels, 1)]
    return figure, axes


def legend(figure: Figure) -> Figure:
    """The first panel's, under them all."""
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure
