"""This module holds what an all-against-all search returned, whichever tool made it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from plmsearch.errors import InputError
from plmsearch.hits import Result
from plmsearch.model.predictor import Floats, Lengths, Predictor
from plmsearch.proteins.tables import read_rows

M8_WIDTH = 12
M8_EVALUE_COLUMN = 10
SCORE_TABLE_WIDTH = 3  # query, target and score
MIN_EVALUE = 1e-300  # an E-value of 0 has no logarithm


class Row(NamedTuple):
    """One query's hits, best first, each once and without the query itself.

    Attributes
    ----------
    targets
        The index of each hit among the proteins.
    scores
        Higher is better, and scores compare across queries.
    evalues
        The E-values, if the method gives any.
    """

    targets: NDArray[np.intp]
    scores: Floats
    evalues: Floats | None = None

    @classmethod
    def of(cls, query: int, targets: ArrayLike, scores: ArrayLike, evalues: ArrayLike | None = None) -> "Row":
        """Make a row from alignments in order, keeping each target's best one and leaving out the query."""
        targets = np.asarray(targets, np.intp)
        scores = np.asarray(scores)
        best_first = np.argsort(-scores, kind="stable")
        best_hits = np.sort(best_first[np.unique(targets[best_first], return_index=True)[1]])
        kept = best_hits[targets[best_hits] != query]
        return cls(targets[kept], scores[kept], None if evalues is None else np.asarray(evalues)[kept])

    @classmethod
    def of_evalues(cls, query: int, targets: ArrayLike, evalues: ArrayLike) -> "Row":
        """Make a row whose scores are the negative logarithms of the E-values."""
        return cls.of(query, targets, -np.log10(np.maximum(evalues, MIN_EVALUE)), evalues)


Ranking = list[Row]  # a row for each protein


def from_scores(score_rows: Iterable[Floats], depth: int | None = None) -> Ranking:
    """Rank by each protein's scores against them all, and keep at most `depth` hits of each."""
    ranking = []
    for query, scores in enumerate(score_rows):
        targets = np.argsort(-scores, kind="stable")[:depth]
        ranking.append(Row.of(query, targets, scores[targets]))
    return ranking


def predicted_tm_scores(predictor: Predictor, vectors: NDArray[np.float32], lengths: Lengths) -> Iterator[Floats]:
    """Yield each protein's predicted TM-scores with them all, from their whole-protein vectors."""
    for vector, length in zip(vectors, lengths, strict=True):
        tm_scores, _ = predictor(vector, length, vectors, lengths)
        yield tm_scores


def from_results(results: Iterable[Result], index_by_id: Mapping[str, int]) -> Ranking:
    """Take the ranking from this product's search with every protein, in order. A hit has its best E-value."""
    ranking = []
    for query, result in enumerate(results):
        targets = [index_by_id[hit.id] for hit in result.hits]
        ranking.append(Row.of_evalues(query, targets, [hit.evalue for hit in result.hits]))
    return ranking


def from_tables(paths: Sequence[Path], index_by_id: Mapping[str, int]) -> dict[str, Ranking]:
    """Read rankings, by the names of their files."""
    return {name: from_table(path, index_by_id) for name, path in name_files(paths).items()}


def name_files(paths: Sequence[Path]) -> dict[str, Path]:
    """Return the files by their names without suffixes, or by their paths if two have the same name."""
    are_distinct = len({path.stem for path in paths}) == len(paths)
    return {path.stem if are_distinct else str(path): path for path in paths}


def from_table(path: Path, index_by_id: Mapping[str, int]) -> Ranking:
    """Read BLAST's 12 columns, or query, target and score. A query's hits count in the order of the file."""
    targets: list[list[int]] = [[] for _ in index_by_id]
    values: list[list[float]] = [[] for _ in index_by_id]
    is_m8 = None
    for line_number, cells in read_rows(path):
        if is_m8 is None:
            is_m8 = len(cells) >= M8_WIDTH
        query, target, value = _parse_hit(cells, is_m8, index_by_id, f"{path}: line {line_number}")
        targets[query].append(target)
        values[query].append(value)
    if is_m8 is None:
        raise InputError(f"{path}: holds no hit")

    make_row = Row.of_evalues if is_m8 else Row.of
    return [make_row(query, targets[query], values[query]) for query in range(len(index_by_id))]


def _parse_hit(cells: list[str], is_m8: bool, index_by_id: Mapping[str, int], place: str) -> tuple[int, int, float]:
    """Return a line's query, its target, and its E-value or score. An error begins with `place`."""
    has_right_width = len(cells) >= M8_WIDTH if is_m8 else len(cells) == SCORE_TABLE_WIDTH
    if not has_right_width:
        raise InputError(f"{place} needs BLAST's 12 columns, or query, target and score")
    try:
        return index_by_id[cells[0]], index_by_id[cells[1]], float(cells[M8_EVALUE_COLUMN] if is_m8 else cells[-1])
    except KeyError as error:
        raise InputError(f"{place}: {error} is not in the FASTA file") from None
    except ValueError as error:
        raise InputError(f"{place}: {error}") from None
