"""This module reads the labelled domains of a twilight study."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plmsearch.errors import InputError
from plmsearch.proteins.fasta import Fasta
from plmsearch.proteins.records import Record, record_length
from plmsearch.proteins.tables import read_rows
from plmsearch_lab.data.labels import LEVELS, SUPERFAMILY, Lineages, kinship, lineage_names, lineages, read_labels
from plmsearch_lab.data.tables import read_table
from plmsearch_lab.evaluation.search import index_ids


class LabelledDomains(NamedTuple):
    """The domains in a study.

    Attributes
    ----------
    records
        The domains, shortest first, so that those which share the aligner's vector lanes are alike in length.
    lineages, superfamilies
        Each domain's classification, and the name of its superfamily.
    index_by_id
        Each domain's index in `records`. One that is in the FASTA file but not in the study has `len(records)`.
    """

    records: list[Record]
    lineages: Lineages
    superfamilies: NDArray[np.str_]
    index_by_id: dict[str, int]

    @classmethod
    def read(cls, fasta: Fasta, labels_path: Path, set_name: str | None, sample_size: int | None) -> "LabelledDomains":
        """Read all the domains, or those of one set, or a fixed random sample of either."""
        all_ids = index_ids(fasta)
        records = _members_of_set(list(fasta), labels_path, set_name) if set_name else list(fasta)
        sample = np.sort(np.random.default_rng(0).permutation(len(records))[:sample_size])
        records = sorted((records[index] for index in sample), key=record_length)

        ids = [record.id for record in records]
        labels = read_labels(labels_path)
        superfamilies = np.array([names[SUPERFAMILY - 1] for names in lineage_names(labels, ids, labels_path)])
        index_by_id = dict.fromkeys(all_ids, len(ids)) | {domain_id: index for index, domain_id in enumerate(ids)}
        return cls(records, lineages(labels, ids, labels_path), superfamilies, index_by_id)

    def kinship(self, level: str) -> NDArray[np.int8]:
        """Return the kinship of all pairs, or raise InputError if none is true or none is false at this level."""
        kinships = kinship(self.lineages, self.lineages)
        has_true_pair = (kinships == LEVELS[level]).any()
        has_false_pair = kinships.min() < LEVELS[level]
        if not (has_true_pair and has_false_pair):
            lower_level = "family" if level == "superfamily" else "superfamily"
            raise InputError(
                f"the labels need two proteins of one {level} but not one {lower_level}, and one of another {level}"
            )
        return kinships

    def unseen(self, training_hits: Path) -> NDArray[np.bool_]:
        """Return, for each domain, whether no member of its superfamily is a query in this table of hits."""
        seen_ids = {query_id for query_id, _ in read_table(training_hits, 2)}
        if seen_ids.isdisjoint(self.index_by_id):
            raise InputError(f"{training_hits}: none of its queries is in the FASTA file")
        is_seen = [record.id in seen_ids for record in self.records]
        return ~np.isin(self.superfamilies, self.superfamilies[is_seen])


def _members_of_set(records: list[Record], labels_path: Path, set_name: str) -> list[Record]:
    """Return the records that have this name among the sets that follow their label, with commas between."""
    sets_by_id = {}
    for _, cells in read_rows(labels_path):
        sets_by_id[cells[0]] = [name.strip() for cell in cells[2:] for name in cell.split(",")]
    members = [record for record in records if set_name in sets_by_id.get(record.id, [])]
    if not members:
        raise InputError(f"{labels_path}: no protein has the set {set_name!r} in its third column")
    return members
