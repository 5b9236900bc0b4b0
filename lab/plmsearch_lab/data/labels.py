"""Structural classifications, and the small tables that they come in."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from plmsearch.errors import InputError
from plmsearch.runtime.files import read_rows

# The kinship of two domains is the deepest level of `class.fold.superfamily.family` that they share.
FOLD, SUPERFAMILY, FAMILY = 2, 3, 4
LEVELS = {"family": FAMILY, "superfamily": SUPERFAMILY, "fold": FOLD}

Lineages = NDArray[np.int64]  # [domains, 4]: a number for each one's class, fold, superfamily and family


def lineages(labels: dict[str, str], ids: Sequence[str], source: Path) -> Lineages:
    levels = zip(*lineage_names(labels, ids, source), strict=True)
    return np.stack([np.unique(level, return_inverse=True)[1] for level in levels], axis=1)


def lineage_names(labels: dict[str, str], ids: Sequence[str], source: Path) -> list[list[str]]:
    """From labels such as SCOPe's `a.1.1.2`, SCOP2's four long numbers, or CATH's `1.10.490.10`.

    In CATH, whose class is one digit, each domain is its own family. SCOP2's numbers each stand alone, as a
    superfamily can span folds there.
    """
    rows = []
    for name in ids:
        parts = labels.get(name, "").split(".")
        if len(parts) != FAMILY or not all(parts):
            raise InputError(f"{source}: {name} has no label such as a.1.1.2 (SCOP) or 1.10.490.10 (CATH)")
        if len(parts[0]) == 1 and parts[0].isdigit():
            parts = [parts[0], ".".join(parts[1:3]), parts[3], name]
        is_scop2 = all(part.isdigit() and len(part) > 5 for part in parts)
        rows.append(parts if is_scop2 else [".".join(parts[:depth]) for depth in range(1, FAMILY + 1)])
    return rows


def kinship(first: Lineages, second: Lineages) -> NDArray[np.int8]:
    """`[first, second]`."""
    shared = np.zeros((len(first), len(second)), np.int8)
    for level in range(FAMILY):
        shared[first[:, level, None] == second[:, level]] = 1 + level
    return shared


def read_table(path: Path, width: int) -> list[list[str]]:
    """The first `width` columns."""
    rows = []
    for number, cells in read_rows(path):
        if any(cells):
            if len(cells) < width:
                raise InputError(f"{path}: line {number} has {len(cells)} of the {width} columns that are needed")
            rows.append(cells[:width])
    return rows
