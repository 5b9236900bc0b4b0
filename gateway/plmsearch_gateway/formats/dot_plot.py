"""This module draws the similarity matrices of pairs of proteins, each with the paths of its alignments."""

from collections.abc import Mapping, Sequence
from io import BytesIO
from math import ceil

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from numpy.typing import NDArray

from plmsearch.hits import Alignment, Hit
from plmsearch.model.codes import SCORE_UNIT, Codes
from plmsearch.proteins.records import Record
from plmsearch.runtime.terminal import printable
from plmsearch_gateway.formats.verdict import verdict

MAX_PIXELS = 1_000  # along a side; beyond it, a pixel shows the best of its cells
MAX_LABEL_CHARACTERS = 50  # a longer id would not fit beside its panel
PANELS_IN_A_ROW = 3
PANEL_INCHES = 5
COLOUR_BAR_INCHES = 1


def draw(pairs: Sequence[tuple[Record, Hit]], codes: Mapping[str, Codes], image_format: str) -> bytes:
    """Return an image file that has a panel for each query and hit.

    `codes` holds the residue codes of each sequence, and `image_format` is "png", "svg" or "pdf".
    """
    figure = _draw_panels(pairs, codes) if pairs else Figure()
    file = BytesIO()
    figure.savefig(file, format=image_format, dpi=150)
    return file.getvalue()


def _draw_panels(pairs: Sequence[tuple[Record, Hit]], codes: Mapping[str, Codes]) -> Figure:
    column_count = min(PANELS_IN_A_ROW, len(pairs))
    row_count = ceil(len(pairs) / column_count)
    size = (COLOUR_BAR_INCHES + PANEL_INCHES * column_count, PANEL_INCHES * row_count)
    figure = Figure(size, layout="constrained")
    for number, (query, hit) in enumerate(pairs, 1):
        panel = figure.add_subplot(row_count, column_count, number)
        image = _draw_pair(panel, query, hit, codes)
    figure.colorbar(image, ax=figure.axes, label="similarity of residue codes", shrink=0.8 / row_count)
    return figure


def _draw_pair(panel: Axes, query: Record, hit: Hit, codes: Mapping[str, Codes]) -> AxesImage:
    matrix = _similarity_matrix(codes[query.sequence], codes[hit.sequence])
    extent = (0.5, hit.length + 0.5, len(query.sequence) + 0.5, 0.5)  # a cell is centred on its residues' numbers
    image = panel.imshow(matrix, "Blues", vmin=0, vmax=0.8, extent=extent, aspect="auto", interpolation="nearest")
    for hsp in hit.hsps:
        target_positions, query_positions = _path_corners(hsp.alignment).T
        panel.plot(target_positions, query_positions, color="#d55e00", linewidth=1.2)
    panel.set_xlabel(printable(hit.id)[:MAX_LABEL_CHARACTERS], parse_math=False)
    panel.set_ylabel(printable(query.id)[:MAX_LABEL_CHARACTERS], parse_math=False)
    panel.set_title(_title(hit))
    return image


def _title(hit: Hit) -> str:
    scores = f"E-value {hit.evalue:.2g} ({verdict(hit)}), identity {hit.alignment.identity:.0%}"
    return f"Best of {len(hit.hsps)} alignments:\n{scores}" if hit.further_hsps else scores


def _path_corners(alignment: Alignment) -> NDArray[np.float64]:
    """Return the points where the path starts, turns and ends, each as a target and a query position."""
    moves = [(alignment.target_start - 0.5, alignment.query_start - 0.5)]
    for count, step in alignment.runs():
        along_target = 0 if step == "I" else count
        along_query = 0 if step == "D" else count
        moves.append((along_target, along_query))
    return np.cumsum(moves, axis=0)


def _similarity_matrix(query: Codes, target: Codes) -> NDArray[np.float32]:
    """Return the similarity of each pair of residues, a row of pixels at a time so that it takes little memory."""
    scaled_target = target.T.astype(np.float32) / SCORE_UNIT
    target_starts = _pixel_starts(len(target))
    pixel_rows = []
    for query_block in np.split(query, _pixel_starts(len(query))[1:]):
        best_of_block = (query_block @ scaled_target).max(axis=0)
        pixel_rows.append(np.maximum.reduceat(best_of_block, target_starts))
    return np.stack(pixel_rows)


def _pixel_starts(length: int) -> NDArray[np.intp]:
    """Return the first residue of each pixel along a protein."""
    return np.arange(0, length, ceil(length / MAX_PIXELS))
