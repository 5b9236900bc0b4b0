"""This module gathers the proteins on which a model's E-values are measured."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plmsearch.proteins.fasta import Fasta
from plmsearch_lab.data.chains import Domain, DomainTable
from plmsearch_lab.data.dataset import Dataset
from plmsearch_lab.data.decoys import Decoy
from plmsearch_lab.data.labels import read_labels
from plmsearch_lab.data.sources import is_public

CHAIN_SETS = "background", "validation"  # in the public data's folder `chains`


class CalibrationSet(NamedTuple):
    """Proteins that the heads have not seen, and what is known of their domains.

    Attributes
    ----------
    sequences
        Any whole proteins, then the validation domains, then the decoys.
    domains
        Their known domains.
    is_fully_known
        Whether each protein is sure to have no other domain. A real whole protein may.
    """

    sequences: list[str]
    domains: DomainTable
    is_fully_known: NDArray[np.bool_]

    @classmethod
    def of(cls, dataset: Dataset, decoys: list[Decoy], folder: Path) -> "CalibrationSet":
        """Return the validation domains and their decoys, with the whole proteins of `folder` if it has any."""
        sequences, domains = _read_chains(folder)
        chain_count = len(sequences)
        labels = _validation_labels(dataset, folder)
        lone_domains = [Decoy(dataset.sequences[domain], (domain,), has_whole_domains=True) for domain in labels]
        for sequence, members, _ in (*lone_domains, *decoys):
            sequences.append(sequence)
            domains.append([Domain(1, len(sequence), labels[member], scored=False) for member in members])
        return cls(sequences, DomainTable(domains), np.arange(len(sequences)) >= chain_count)


def _read_chains(folder: Path) -> tuple[list[str], list[list[Domain]]]:
    """Return the sequences and the domains of the whole proteins in a folder."""
    if not (folder / "chains").is_dir():
        return [], []
    sequences = {record.id: record.sequence for name in CHAIN_SETS for record in Fasta(folder / f"chains/{name}.fasta")}
    table = DomainTable.read([folder / f"chains/{name}.tsv" for name in CHAIN_SETS], list(sequences))
    domains = [[table.domains[domain] for domain in table.domains_of(protein)] for protein in range(len(table))]
    return list(sequences.values()), domains


def _validation_labels(dataset: Dataset, folder: Path) -> dict[int, str]:
    """Return each validation domain's label: SCOPe's own, which the whole proteins share, or one made of numbers."""
    domains = dataset.validation.tolist()
    if not is_public(folder):
        return {domain: "z.{}.{}.{}".format(*dataset.lineages[domain, 1:]) for domain in domains}
    labels = read_labels(folder / "scope40/labels.tsv")
    by_sequence = {record.sequence: labels[record.id] for record in Fasta(folder / "scope40/train.fasta")}
    return {domain: by_sequence[dataset.sequences[domain]] for domain in domains}
