"""How well alignments agree with reference ones."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from plmsearch.errors import InputError
from plmsearch.hits import Alignment
from plmsearch.proteins.records import Record
from plmsearch_lab.data.cigars import columns
from plmsearch_lab.data.labels import read_table

Cells = set[tuple[int, int]]  # pairs of positions, counted from 0


class Reference(NamedTuple):
    query: Record
    target: Record
    cells: Cells


def read_references(path: Path) -> list[Reference]:
    """Each line has a name and two gapped rows."""
    references = []
    for name, first, second in read_table(path, 3):
        try:
            references.append(Reference(Record(name, first), Record(name, second), _of_rows(first, second, 1, 1)))
        except ValueError as error:
            raise InputError(f"{path}: {name}: {error}") from None
    if not references:
        raise InputError(f"{path}: holds no alignment")
    return references


def read_aligned(path: Path, references: list[Reference]) -> list[Cells]:
    """Another tool's, as query, target, qstart, tstart, qaln and taln. A pair that it left out has no cell."""
    names = {reference.query.id for reference in references}
    found: dict[str, Cells] = {}
    for query, _, i, j, first, second in read_table(path, 6):
        name = query if query in names else query.removesuffix("_a")
        if name not in names:
            raise InputError(f"{path}: the reference has no pair named {query}")
        try:
            found.setdefault(name, _of_rows(first, second, int(i), int(j)))
        except ValueError as error:
            raise InputError(f"{path}: {query}: {error}") from None
    return [found.get(reference.query.id, set()) for reference in references]


def of_alignment(alignment: Alignment) -> Cells:
    return of_cigar(alignment.cigar, "M", alignment.query_start - 1, alignment.target_start - 1)


def of_cigar(cigar: str, step: str, query_start: int = 0, target_start: int = 0) -> Cells:
    _, query, target = columns([cigar], [query_start], [target_start], step)
    return set(zip(query.tolist(), target.tolist(), strict=True))


def f1_scores(truths: Iterable[Cells], guesses: Iterable[Cells]) -> list[float]:
    return [2 * len(a & b) / max(len(a) + len(b), 1) for a, b in zip(truths, guesses, strict=True)]


def agreement(truths: Sequence[Cells], guesses: Sequence[Cells]) -> dict[str, float]:
    """Means over the pairs."""
    right, true, made = np.array([(len(a & b), len(a), len(b)) for a, b in zip(truths, guesses, strict=True)]).T
    shares = {
        "F1": f1_scores(truths, guesses),
        "recall": right / np.maximum(true, 1),
        "precision": right / np.maximum(made, 1),
    }
    return {"pairs": len(right)} | {name: float(np.mean(each)) for name, each in shares.items()}


def _of_rows(first: str, second: str, query_start: int, target_start: int) -> Cells:
    if len(first) != len(second):
        raise InputError("its two rows differ in length")
    a, b = (np.array([letter not in "-." for letter in row]) for row in (first, second))
    i, j = query_start - 2 + a.cumsum(), target_start - 2 + b.cumsum()
    return set(zip(i[a & b].tolist(), j[a & b].tolist(), strict=True))
