"""Reading training data: the public sets, or a user's own structures. `docs/training.md` lists the files."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from plmsearch.errors import InputError
from plmsearch.proteins.annotations import Annotations
from plmsearch.proteins.clans import ClanTable
from plmsearch.proteins.fasta import Fasta
from plmsearch.proteins.records import Record
from plmsearch_lab.data.cigars import lengths_of
from plmsearch_lab.data.dataset import AlignedPair, Dataset
from plmsearch_lab.data.labels import FOLD, SUPERFAMILY, Lineages, lineages, read_table
from plmsearch_lab.data.traces import Trace, read_traces

MOST_OF_A_CATH_SUPERFAMILY = 20  # a few have hundreds of domains, which would be two fifths of the embedding
# CATH's few topologies with more superfamilies than this, such as the Rossmann fold, each span many SCOPe folds.
MOST_SUPERFAMILIES = 100
HELD_OUT = 5  # one fold in this many, unless roles say which
FEWEST_FOLDS = 3  # on each side of the split


def read_dataset(folders: Sequence[Path], seed: int) -> Dataset:
    """The validation domains are those of the first folder."""
    parts = [part for folder in folders for part in (_public(folder) if is_public(folder) else [_own(folder)])]
    first, *others = parts
    folds = first.lineages[:, FOLD - 1]
    if not len(first.validation):
        held = np.isin(folds, np.random.default_rng(seed).permutation(np.unique(folds))[::HELD_OUT])
        first = replace(first, training=np.flatnonzero(~held), validation=np.flatnonzero(held))
    for name, domains in (("training", first.training), ("validation", first.validation)):
        sizes = np.bincount(first.lineages[domains, SUPERFAMILY - 1])
        if len(np.unique(folds[domains][sizes[first.lineages[domains, SUPERFAMILY - 1]] > 1])) < FEWEST_FOLDS:
            raise InputError(
                f"{folders[0]}: {name} needs {FEWEST_FOLDS} folds that have two domains of one superfamily; "
                f"give about {FEWEST_FOLDS * HELD_OUT} such folds or more"
            )
    return reduce(Dataset.beside, (replace(part, validation=part.validation[:0]) for part in others), first)


def is_public(folder: Path) -> bool:
    return (folder / "scope40").is_dir()


def validation_clans(folder: Path) -> list[tuple[str, ...]]:
    """Of the public set's validation domains, in order."""
    roles = _roles(folder)
    records = [record for record in Fasta(folder / "scope40/train.fasta") if roles.get(record.id) == "validation"]
    annotations = Annotations.read(folder / "scope40/pfam.tsv", [records])
    table = ClanTable.read(folder / "pfam/Pfam-A.clans.tsv")
    return [table.clans(annotations.of(record)) for record in records]


def _public(folder: Path) -> list[Dataset]:
    roles = _roles(folder)
    records = [record for record in Fasta(folder / "scope40/train.fasta") if roles.get(record.id) != "skip"]
    path, traces = folder / "scope40/labels.tsv", read_traces(folder / "structures/scope40-train.npz")
    scope = _classified(records, dict(read_table(path, 2)), path, roles, traces)
    scope = replace(scope, alignments=_alignments(folder / "scope40/train-alignments.tsv", records))

    path = folder / "structures/cath-train.npz"
    traces, rng = read_traces(path), np.random.default_rng(0)
    superfamilies: dict[str, list[Record]] = {}
    for record, _ in traces.values():
        if record.id not in roles:
            superfamilies.setdefault(record.header.split()[-1], []).append(record)
    labels = {
        members[i].id: label
        for label, members in superfamilies.items()
        for i in rng.permutation(len(members))[:MOST_OF_A_CATH_SUPERFAMILY]
    }
    cath = _classified([traces[name].record for name in labels], labels, path, roles, traces)
    return [scope, replace(cath, lineages=_split_wide_folds(cath.lineages))]


def _split_wide_folds(lineages: Lineages) -> Lineages:
    """Each superfamily of a wide fold becomes a fold of its own."""
    folds, superfamilies, split = lineages[:, FOLD - 1], lineages[:, SUPERFAMILY - 1], lineages.copy()
    wide = np.bincount(folds[np.unique(superfamilies, return_index=True)[1]])[folds] > MOST_SUPERFAMILIES
    split[wide, FOLD - 1] = folds.max() + 1 + superfamilies[wide]
    return split


def _own(folder: Path) -> Dataset:
    traces, path, roles = read_traces(folder), folder / "labels.tsv", _roles(folder)
    records = [record for record, _ in traces.values() if roles.get(record.id) != "skip"]
    return _classified(records, dict(read_table(path, 2)), path, roles, traces)


def _roles(folder: Path) -> dict[str, str]:
    path = folder / "roles.tsv"
    return dict(read_table(path, 2)) if is_public(folder) or path.exists() else {}


def _classified(
    records: list[Record], labels: dict[str, str], source: Path, roles: dict[str, str], traces: dict[str, Trace]
) -> Dataset:
    held: NDArray[np.bool_] = np.array([roles.get(record.id) == "validation" for record in records])
    return Dataset(
        [record.sequence for record in records],
        lineages(labels, [record.id for record in records], source),
        np.zeros(len(records), np.intp),
        np.flatnonzero(~held),
        np.flatnonzero(held),
        traces={domain: traces[record.id] for domain, record in enumerate(records) if record.id in traces},
    )


def _alignments(path: Path, records: list[Record]) -> list[AlignedPair]:
    number, alignments = {record.id: i for i, record in enumerate(records)}, []
    for query, target, _, _, cigar in read_table(path, 5):
        if query in number and target in number:
            alignments.append(AlignedPair(number[query], number[target], cigar))
            if lengths_of(cigar) != tuple(len(records[number[name]].sequence) for name in (query, target)):
                raise InputError(f"{path}: the alignment of {query} and {target} does not fit their sequences")
    return alignments
