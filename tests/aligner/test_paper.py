"""Worked cases. With the unit matrix as the target, the query is the matrix of dot products."""

import numpy as np
import pytest

from plmsearch_aligner import paper


@pytest.fixture(autouse=True, params=[10**6, 1], ids=["one slice", "a slice for each row"])
def band_cells(request, monkeypatch):
    monkeypatch.setattr(paper, "BAND_CELLS", request.param)


def align(products, mode):
    rows, columns = np.shape(products)
    return paper.align(np.float32(products), np.eye(columns, dtype=np.float32), mode, "A" * rows, "A" * columns)


@pytest.mark.parametrize("mode", ["local", "global"])
def test_the_score_is_the_mean_of_the_raw_products(mode):
    alignment = align([[3, 0, 0], [0, 4, 0], [0, 0, 5]], mode)
    assert (alignment.score, alignment.cigar) == (4, "3M")


def test_the_path_steps_to_the_largest_neighbour_and_gap_cells_count():
    # Beside the last cell the table holds 2.45 on the diagonal and 2.85 to the left, where the product is 0.
    alignment = align([[9, 0, 0, 0], [0, 9, 1, 0], [0, 0, 0, 9]], "global")
    assert (alignment.score, alignment.cigar) == ((9 + 0 + 9 + 9) / 4, "3M1D")


def test_a_local_path_includes_the_first_cell_at_zero():
    alignment = align([[0, 0, 0, 0], [0, 1, 0, 0], [0, 0, 9, 0], [0, 0, 0, 9]], "local")
    assert alignment.score == pytest.approx((9 + 9 + 1) / 3)
    assert alignment[1:5] == (2, 4, 2, 4)


def test_a_global_path_follows_the_edge_to_the_first_pair():
    alignment = align([[2, 1, 9, 0], [0, 0, 0, 9]], "global")
    assert (alignment.score, alignment.cigar) == ((9 + 9 + 1 + 2) / 4, "1M2D1M")
