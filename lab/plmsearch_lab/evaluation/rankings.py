"""What an all-against-all search returned, whichever tool made it."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from plmsearch.errors import InputError
from plmsearch.hits import Result
from plmsearch.model.predictor import Floats
from plmsearch.runtime.files import read_rows

M8_EVALUE, M8_BITS = 10, 11  # columns


class Row(NamedTuple):
    """One query's hits, best first, each once and without the query itself."""

    targets: NDArray[np.intp]
    scores: Floats  # higher is better, and they compare across queries
    evalues: Floats | None = None

    @classmethod
    def of(cls, query: int, targets: ArrayLike, scores: ArrayLike, evalues: ArrayLike | None = None) -> "Row":
        targets = np.asarray(targets, np.intp)
        firsts = np.sort(np.unique(targets, return_index=True)[1])
        kept = firsts[targets[firsts] != query]
        return cls(targets[kept], np.asarray(scores)[kept], None if evalues is None else np.asarray(evalues)[kept])


Ranking = list[Row]  # a row for each protein


def from_scores(rows: Iterable[Floats], depth: int | None = None) -> Ranking:
    """From each protein's scores against them all."""
    orders = ((scores, np.argsort(-scores, kind="stable")[:depth]) for scores in rows)
    return [Row.of(query, order, scores[order]) for query, (scores, order) in enumerate(orders)]


def from_results(results: Iterable[Result], number: Mapping[str, int]) -> Ranking:
    return [
        Row.of(query, [number[hit.id] for hit in hits], *_by_evalue([hit.evalue for hit in hits]))
        for query, (_, hits, *_) in enumerate(results)
    ]


def _by_evalue(evalues: ArrayLike) -> tuple[Floats, Floats]:
    return -np.log10(np.maximum(evalues, 1e-300)), np.asarray(evalues)


def from_tables(paths: Sequence[Path], number: Mapping[str, int]) -> dict[str, Ranking]:
    """By the files' names, or by their paths if two have the same name."""
    are_distinct = len({path.stem for path in paths}) == len(paths)
    return {path.stem if are_distinct else str(path): from_table(path, number) for path in paths}


def from_table(path: Path, number: Mapping[str, int]) -> Ranking:
    """From BLAST's 12 columns, or from query, target and score. A query's hits count in the order of the file."""
    hits: list[list[tuple[int, float]]] = [[] for _ in number]
    m8 = None
    for line_number, cells in read_rows(path):
        if any(cells):
            m8 = len(cells) > M8_BITS if m8 is None else m8
            if (len(cells) <= M8_BITS) if m8 else (len(cells) != 3):
                raise InputError(f"{path}: line {line_number} needs BLAST's 12 columns, or query, target and score")
            try:
                hits[number[cells[0]]].append((number[cells[1]], float(cells[M8_EVALUE if m8 else 2])))
            except KeyError as error:
                raise InputError(f"{path}: line {line_number}: {error} is not in the FASTA file") from None
            except ValueError as error:
                raise InputError(f"{path}: line {line_number}: {error}") from None
    if m8 is None:
        raise InputError(f"{path}: holds no hit")
    columns = (np.array(own).reshape(-1, 2).T for own in hits)
    return [
        Row.of(query, targets, *_by_evalue(values)) if m8 else Row.of(query, targets, values)
        for query, (targets, values) in enumerate(columns)
    ]
