"""Pairs' similarity matrices, with their alignments' paths."""

from collections.abc import Mapping, Sequence
from typing import BinaryIO

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from plmsearch.hits import Hit
from plmsearch.model.codes import SCORE_UNIT, Codes
from plmsearch.proteins.records import Record
from plmsearch_gateway.formats.text import printable

MOST_PIXELS = 1_000  # along a side; beyond it, a pixel is the best of its cells
COLUMNS = 3


def draw(pairs: Sequence[tuple[Record, Hit]], codes: Mapping[str, Codes], file: BinaryIO, kind: str) -> None:
    """`codes` are by sequence, and `kind` is png, svg or pdf."""
    columns = min(COLUMNS, len(pairs))
    rows = -(len(pairs) // -columns)
    figure = Figure((1 + 5 * columns, 5 * rows), layout="constrained")
    for number, (query, hit) in enumerate(pairs, 1):
        axis, alignment = figure.add_subplot(rows, columns, number), hit.alignment
        extent = 0.5, hit.length + 0.5, len(query.sequence) + 0.5, 0.5
        matrix = _similarities(codes[query.sequence], codes[hit.sequence])
        image = axis.imshow(matrix, "Blues", vmin=0, vmax=0.8, extent=extent, aspect="auto", interpolation="nearest")
        steps = ((count * (step != "I"), count * (step != "D")) for count, step in alignment.runs())
        corners = np.cumsum([(alignment.target_start - 0.5, alignment.query_start - 0.5), *steps], axis=0)
        axis.plot(*corners.T, color="#d55e00", linewidth=1.2)
        axis.set_xlabel(printable(hit.id)[:50], parse_math=False)
        axis.set_ylabel(printable(query.id)[:50], parse_math=False)
        axis.set_title(f"E-value {hit.evalue:.2g}, identity {alignment.identity:.0%}")
    figure.colorbar(image, ax=figure.axes, label="similarity of residue codes", shrink=0.8 / rows)
    figure.savefig(file, format=kind, dpi=150)


def _similarities(query: Codes, target: Codes) -> NDArray[np.float32]:
    down, across = (np.arange(0, len(codes), -(len(codes) // -MOST_PIXELS)) for codes in (query, target))
    columns = target.T.astype(np.float32) / SCORE_UNIT
    return np.stack([np.maximum.reduceat((rows @ columns).max(axis=0), across) for rows in np.split(query, down[1:])])
