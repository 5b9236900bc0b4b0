"""This module measures how well alignments agree with reference alignments."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from plmsearch.errors import InputError
from plmsearch.hits import Alignment, AlignmentMode, ScoringMethod
from plmsearch.proteins.records import Record
from plmsearch_lab.data.cigars import columns
from plmsearch_lab.data.tables import read_table
from plmsearch_lab.evaluation.measures import Figures
from plmsearch_lab.evaluation.report import print_report, save_report

if TYPE_CHECKING:
    from plmsearch_gateway.pipeline import Pipeline

Cells = set[tuple[int, int]]  # the pairs of query and target positions that an alignment matches, counted from 0

METHODS: tuple[tuple[ScoringMethod, AlignmentMode], ...] = (
    ("paper", "global"),
    ("learned", "local"),
    ("learned", "global"),
)
GAP_LETTERS = "-."


class Reference(NamedTuple):
    """Two proteins, which both have the pair's name as their id, and their correct alignment."""

    query: Record
    target: Record
    cells: Cells


def read_references(path: Path) -> list[Reference]:
    """Read a table that has a name and two gapped rows on each line."""
    references = []
    for name, query_row, target_row in read_table(path, 3):
        try:
            cells = _cells_of_rows(query_row, target_row)
            references.append(Reference(Record(name, query_row), Record(name, target_row), cells))
        except ValueError as error:
            raise InputError(f"{path}: {name}: {error}") from None
    if not references:
        raise InputError(f"{path}: holds no alignment")
    return references


def read_aligned(path: Path, references: list[Reference]) -> list[Cells]:
    """Read another tool's alignment of each reference pair, as query, target, qstart, tstart, qaln and taln.

    A query has its pair's name, with or without `_a` after it. A pair that the tool left out has no cells.
    """
    names = {reference.query.id for reference in references}
    cells_by_name: dict[str, Cells] = {}
    for query_id, _, query_start, target_start, query_row, target_row in read_table(path, 6):
        name = query_id if query_id in names else query_id.removesuffix("_a")
        if name not in names:
            raise InputError(f"{path}: the reference has no pair named {query_id}")
        try:
            cells = _cells_of_rows(query_row, target_row, int(query_start) - 1, int(target_start) - 1)
        except ValueError as error:
            raise InputError(f"{path}: {query_id}: {error}") from None
        cells_by_name.setdefault(name, cells)
    return [cells_by_name.get(reference.query.id, set()) for reference in references]


def align_references(pipeline: "Pipeline", references: list[Reference]) -> dict[str, list[Cells]]:
    """Align each reference pair by each of this product's methods."""
    queries = [reference.query for reference in references]
    targets = [reference.target for reference in references]
    predictions = {}
    for scoring, mode in METHODS:
        results = pipeline.align(queries, targets, paired=True, mode=mode, scoring=scoring)
        predictions[f"{scoring}, {mode}"] = [cells_of_alignment(result.hits[0].alignment) for result in results]
    return predictions


def report_alignments(
    title: str, references: list[Reference], predictions: Mapping[str, list[Cells]], folder: Path | None
) -> None:
    """Print how well each method's alignments agree with the references. A folder also gets a plot."""
    reference_cells = [reference.cells for reference in references]
    report = {"Alignments": {method: agreement(reference_cells, cells) for method, cells in predictions.items()}}
    print_report(report)
    if folder:
        from plmsearch_lab.evaluation.plots import alignment_plots

        f1_by_method = {method: f1_scores(reference_cells, cells) for method, cells in predictions.items()}
        save_report(folder, title, report, alignment_plots(f1_by_method))


def cells_of_alignment(alignment: Alignment) -> Cells:
    """Return the pairs of residues that one of this product's alignments matches."""
    return cells_of_cigar(alignment.cigar, "M", alignment.query_start - 1, alignment.target_start - 1)


def cells_of_cigar(cigar: str, step: str, query_start: int = 0, target_start: int = 0) -> Cells:
    """Return the pairs of residues that have the letter `step` in a CIGAR. The starts count from 0."""
    _, query_positions, target_positions = columns([cigar], [query_start], [target_start], step)
    return set(zip(query_positions.tolist(), target_positions.tolist(), strict=True))


def f1_scores(references: Sequence[Cells], predictions: Sequence[Cells]) -> list[float]:
    """Return the harmonic mean of recall and precision for each pair of proteins."""
    return [
        2 * len(reference & prediction) / max(len(reference) + len(prediction), 1)
        for reference, prediction in zip(references, predictions, strict=True)
    ]


def agreement(references: Sequence[Cells], predictions: Sequence[Cells]) -> Figures:
    """Return the F1, recall and precision of the matched residues, each as a mean over the pairs of proteins."""
    recalls = []
    precisions = []
    for reference, prediction in zip(references, predictions, strict=True):
        correct_count = len(reference & prediction)
        recalls.append(correct_count / max(len(reference), 1))
        precisions.append(correct_count / max(len(prediction), 1))
    return {
        "pairs": len(references),
        "F1": float(np.mean(f1_scores(references, predictions))),
        "recall": float(np.mean(recalls)),
        "precision": float(np.mean(precisions)),
    }


def _cells_of_rows(query_row: str, target_row: str, query_start: int = 0, target_start: int = 0) -> Cells:
    """Return the pairs of residues that two gapped rows match. The starts count from 0."""
    if len(query_row) != len(target_row):
        raise InputError("its two rows differ in length")
    in_query = np.array([letter not in GAP_LETTERS for letter in query_row])
    in_target = np.array([letter not in GAP_LETTERS for letter in target_row])
    query_positions = query_start + in_query.cumsum() - 1
    target_positions = target_start + in_target.cumsum() - 1
    is_match = in_query & in_target
    return set(zip(query_positions[is_match].tolist(), target_positions[is_match].tolist(), strict=True))
