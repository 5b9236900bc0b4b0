"""This module puts results back in order after their work was shared out in blocks."""

from collections.abc import Iterable
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")


def in_row_order(blocks: Iterable[tuple[NDArray[np.intp], Iterable[T]]]) -> list[T]:
    """Return the items of all blocks in the order of their rows.

    Each block is some row numbers and an item for each. Together, the blocks hold every row once.
    """
    item_by_row: dict[int, T] = {}
    for rows, items in blocks:
        item_by_row.update(zip(rows.tolist(), items, strict=True))
    return [item_by_row[row] for row in range(len(item_by_row))]
