"""This module reads structural classifications, and tells how closely two domains are related.

A domain's *lineage* is its class, fold, superfamily and family. The *kinship* of two domains is the deepest
of those levels that they share.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from plmsearch.errors import InputError
from plmsearch_lab.data.tables import read_table

UNRELATED = 0
CLASS = 1
FOLD = 2
SUPERFAMILY = 3
FAMILY = 4
LEVELS = {"family": FAMILY, "superfamily": SUPERFAMILY, "fold": FOLD}

MIN_SCOP2_DIGITS = 6  # each part of a SCOP2 label is longer than any part of a SCOPe or CATH label

Lineages = NDArray[np.int64]  # [domains, 4]: a number for each domain's class, fold, superfamily and family


def read_labels(path: Path) -> dict[str, str]:
    """Return each domain's label by its id, from the first two columns of a table."""
    return dict(read_table(path, 2))


def lineages(labels: Mapping[str, str], ids: Sequence[str], labels_path: Path) -> Lineages:
    """Return the lineages of the domains that have these ids, with the groups numbered."""
    names_by_level = zip(*lineage_names(labels, ids, labels_path), strict=True)
    return np.stack([np.unique(names, return_inverse=True)[1] for names in names_by_level], axis=1)


def lineage_names(labels: Mapping[str, str], ids: Sequence[str], labels_path: Path) -> list[list[str]]:
    """Return the names of each domain's class, fold, superfamily and family. An error names `labels_path`.

    A label is like SCOPe's `a.1.1.2`, SCOP2's four long numbers, or CATH's `1.10.490.10`. In CATH, whose class
    is one digit, each domain is its own family. SCOP2's numbers each stand alone, as a superfamily can span
    folds there.
    """
    rows = []
    for domain_id in ids:
        parts = labels.get(domain_id, "").split(".")
        if len(parts) != FAMILY or not all(parts):
            raise InputError(f"{labels_path}: {domain_id} has no label such as a.1.1.2 (SCOP) or 1.10.490.10 (CATH)")
        is_cath = len(parts[0]) == 1 and parts[0].isdigit()
        is_scop2 = all(part.isdigit() and len(part) >= MIN_SCOP2_DIGITS for part in parts)
        if is_cath:
            cath_class, architecture, topology, superfamily = parts
            parts = [cath_class, f"{architecture}.{topology}", superfamily, domain_id]
        if not is_scop2:
            parts = [".".join(parts[:level]) for level in range(CLASS, FAMILY + 1)]
        rows.append(parts)
    return rows


def group_at(lineages: Lineages, level: int) -> NDArray[np.int64]:
    """Return the number of each domain's group at a level, such as its fold."""
    return lineages[:, level - 1]


def kinship(queries: Lineages, targets: Lineages) -> NDArray[np.int8]:
    """Return the kinship of each query with each target, as `[queries, targets]`."""
    kinships = np.full((len(queries), len(targets)), UNRELATED, np.int8)
    for level in range(CLASS, FAMILY + 1):
        kinships[group_at(queries, level)[:, None] == group_at(targets, level)] = level
    return kinships


def kinship_with(lineage: NDArray[np.int64], targets: Lineages) -> NDArray[np.int8]:
    """Return the kinship of one domain with each target."""
    kinships: NDArray[np.int8] = kinship(lineage[None], targets)[0]
    return kinships
