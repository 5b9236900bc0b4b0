"""Judging methods on one labelled set."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plmsearch.errors import InputError
from plmsearch.proteins.fasta import Fasta
from plmsearch.proteins.records import Record, record_length
from plmsearch.runtime.files import read_rows
from plmsearch_lab.data.labels import LEVELS, SUPERFAMILY, Lineages, kinship, lineage_names, lineages, read_table
from plmsearch_lab.evaluation.measures import Figures
from plmsearch_lab.evaluation.search import numbered
from plmsearch_lab.twilight.metrics import MEASURES, THRESHOLDS, Pairs, Scores, per_query, pooled
from plmsearch_lab.twilight.superfamilies import Group, extremes

DRAWN_PAIRS = 4_000  # of each kind, for the histograms and the scatter plot
PER_QUERY = [MEASURES.index(name) for name in MEASURES if name != "AUROC variance"]
POOLED = [MEASURES.index(name) for name in MEASURES if name != "Hit-10"]


class Domains(NamedTuple):
    """Those in the study, shortest first, so that the proteins in the aligner's lanes are alike in length."""

    records: list[Record]
    lineages: Lineages
    superfamilies: NDArray[np.str_]
    number: dict[str, int]  # by id; one that is in the file but not in the study has len(records)

    @classmethod
    def read(cls, fasta: Fasta, path: Path, subset: str | None, sample: int | None) -> "Domains":
        records, ids = list(fasta), numbered(fasta)
        if subset:
            sets = {cells[0]: ",".join(cells[2:]).split(",") for _, cells in read_rows(path)}
            records = [record for record in records if subset in map(str.strip, sets.get(record.id, ()))]
            if not records:
                raise InputError(f"{path}: no protein has the set {subset!r} in its third column")
        drawn = np.sort(np.random.default_rng(0).permutation(len(records))[:sample])
        records = sorted((records[i] for i in drawn), key=record_length)
        labels, chosen = dict(read_table(path, 2)), [record.id for record in records]
        names = np.array([own[SUPERFAMILY - 1] for own in lineage_names(labels, chosen, path)])
        number = dict.fromkeys(ids, len(chosen)) | {name: i for i, name in enumerate(chosen)}
        return cls(records, lineages(labels, chosen, path), names, number)

    def kinship(self, level: str) -> NDArray[np.int8]:
        kin = kinship(self.lineages, self.lineages)
        if not (kin == LEVELS[level]).any() or kin.min() >= LEVELS[level]:
            lower = "family" if level == "superfamily" else "superfamily"
            raise InputError(
                f"the labels need two proteins of one {level} but not one {lower}, and one of another {level}"
            )
        return kin

    def unseen(self, hits: Path) -> NDArray[np.bool_]:
        """Whether no member of each one's superfamily is a query in this table."""
        seen = {row[0] for row in read_table(hits, 2)}
        if seen.isdisjoint(self.number):
            raise InputError(f"{hits}: none of its queries is in the FASTA file")
        return ~np.isin(self.superfamilies, self.superfamilies[[record.id in seen for record in self.records]])


class Verdict(NamedTuple):
    """On one method. The first three are by identity threshold."""

    pooled: dict[int, Figures]
    per_query: dict[int, Figures]
    unseen: dict[int, Figures]
    groups: dict[str, Group]
    drawn: Sequence[NDArray[np.float32]]  # the scores of Study.drawn


@dataclass
class Study:
    domains: Domains
    pairs: Pairs
    unseen: NDArray[np.bool_] | None

    def __post_init__(self) -> None:
        kin, level, _ = self.pairs
        rng, self._homologs = np.random.default_rng(0), (kin == level).sum(axis=1)
        self.drawn = []  # false pairs, then true ones, as rows and columns
        for is_kind in (np.less, np.equal):
            counts = is_kind(kin, level).sum(axis=1)
            rows = rng.choice(len(kin), DRAWN_PAIRS, p=counts / counts.sum())
            self.drawn.append((rows, np.array([rng.choice(np.flatnonzero(is_kind(kin[row], level))) for row in rows])))

    def glance(self, scores: Scores) -> Figures:
        """Per query, with no identity threshold."""
        return _averaged(per_query(scores, self.pairs))[100]

    def judge(self, scores: Scores, vectors: NDArray[np.float32] | None = None) -> Verdict:
        each, together = per_query(scores, self.pairs), pooled(scores, self.pairs)
        return Verdict(
            {int(t): _named(row, POOLED) for t, row in zip(THRESHOLDS, together, strict=True) if np.isfinite(row[0])},
            _averaged(each),
            {} if self.unseen is None else _averaged(each[self.unseen]),
            extremes(self.domains.superfamilies, self._homologs, each[:, -1, 0], vectors),
            [scores[pairs] for pairs in self.drawn],
        )


def _averaged(each: NDArray[np.float64]) -> dict[int, Figures]:
    scored = (rows[np.isfinite(rows[:, 0])] for rows in each.swapaxes(0, 1))
    return {
        int(threshold): {"queries": len(rows)} | _named(rows.mean(axis=0), PER_QUERY)
        for threshold, rows in zip(THRESHOLDS, scored, strict=True)
        if len(rows)
    }


def _named(row: NDArray[np.float64], columns: list[int]) -> Figures:
    return {MEASURES[column]: float(row[column]) for column in columns}
