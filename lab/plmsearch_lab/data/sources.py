"""This module reads training data: the public sets, or a user's own structures. `docs/training.md` lists the files."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from plmsearch.errors import InputError
from plmsearch.proteins.annotations import Annotations
from plmsearch.proteins.clans import ClanTable
from plmsearch.proteins.fasta import Fasta
from plmsearch.proteins.records import Record
from plmsearch_lab.data.cigars import aligned_lengths
from plmsearch_lab.data.dataset import AlignedPair, Dataset, Domains
from plmsearch_lab.data.labels import FOLD, SUPERFAMILY, Lineages, group_at, lineages, read_labels
from plmsearch_lab.data.tables import read_table
from plmsearch_lab.data.traces import Trace, read_traces

MAX_CATH_SUPERFAMILY_SIZE = 20  # a few have hundreds of domains, which would be two fifths of the embedding
# CATH's few topologies with more superfamilies than this, such as the Rossmann fold, each span many SCOPe folds.
MAX_SUPERFAMILIES_IN_FOLD = 100
VALIDATION_INTERVAL = 5  # one fold in this many is held out, unless roles.tsv says which
MIN_FOLDS = 3  # on each side of the split


def read_dataset(folders: Sequence[Path], seed: int) -> Dataset:
    """Read all the folders into one dataset, whose validation domains come from the first."""
    dataset, *other_sources = [source for folder in folders for source in _read_sources(folder)]
    if not len(dataset.validation):
        dataset = _hold_out_folds(dataset, seed)
    _check_enough_folds(dataset, folders[0])
    for source in other_sources:
        dataset = dataset.with_new_source(replace(source, validation=np.empty(0, np.intp)))
    return dataset


def is_public(folder: Path) -> bool:
    """Return whether a folder holds the public training data, and not a user's structure files."""
    return (folder / "scope40").is_dir()


def read_clans(folder: Path) -> dict[str, frozenset[str]]:
    """Return the Pfam clans of the public data's SCOPe domains, by their sequences."""
    records = list(Fasta(folder / "scope40/train.fasta"))
    annotations = Annotations.read(folder / "scope40/pfam.tsv", [records])
    clan_table = ClanTable.read(folder / "pfam/Pfam-A.clans.tsv")
    return {record.sequence: frozenset(clan_table.clans(annotations.of(record))) for record in records}


def _read_sources(folder: Path) -> list[Dataset]:
    """Return a dataset for each classification in a folder."""
    roles = _read_roles(folder)
    if is_public(folder):
        return [_read_scope(folder, roles), _read_cath(folder, roles)]
    return [_read_user_structures(folder, roles)]


def _read_roles(folder: Path) -> dict[str, str]:
    """Return the role of each domain that has one. The file is optional beside a user's structures."""
    path = folder / "roles.tsv"
    return dict(read_table(path, 2)) if is_public(folder) or path.exists() else {}


def _read_scope(folder: Path, roles: dict[str, str]) -> Dataset:
    records = [record for record in Fasta(folder / "scope40/train.fasta") if roles.get(record.id) != "skip"]
    traces = read_traces(folder / "structures/scope40-train.npz")
    labels_path = folder / "scope40/labels.tsv"
    dataset = _assemble(records, read_labels(labels_path), labels_path, roles, traces)
    return replace(dataset, alignments=_read_alignments(folder / "scope40/train-alignments.tsv", records))


def _read_cath(folder: Path, roles: dict[str, str]) -> Dataset:
    """Read a sample of each CATH superfamily. A domain that has any role is too near a held-out one to train on."""
    path = folder / "structures/cath-train.npz"
    traces = read_traces(path)
    superfamilies: dict[str, list[Record]] = defaultdict(list)
    for record, _ in traces.values():
        if record.id not in roles:
            superfamilies[record.header.split()[-1]].append(record)

    rng = np.random.default_rng(0)
    labels = {}
    for label, members in superfamilies.items():
        for member in rng.permutation(len(members))[:MAX_CATH_SUPERFAMILY_SIZE]:
            labels[members[member].id] = label

    records = [traces[domain_id].record for domain_id in labels]
    dataset = _assemble(records, labels, path, roles, traces)
    return replace(dataset, lineages=_split_wide_folds(dataset.lineages))


def _split_wide_folds(lineages: Lineages) -> Lineages:
    """Make each superfamily of a fold that has too many into a fold of its own."""
    folds = group_at(lineages, FOLD)
    superfamilies = group_at(lineages, SUPERFAMILY)
    _, representatives = np.unique(superfamilies, return_index=True)
    superfamily_counts = np.bincount(folds[representatives])
    is_wide = superfamily_counts[folds] > MAX_SUPERFAMILIES_IN_FOLD

    split = lineages.copy()
    split[is_wide, FOLD - 1] = folds.max() + 1 + superfamilies[is_wide]
    return split


def _read_user_structures(folder: Path, roles: dict[str, str]) -> Dataset:
    traces = read_traces(folder)
    records = [record for record, _ in traces.values() if roles.get(record.id) != "skip"]
    labels_path = folder / "labels.tsv"
    return _assemble(records, read_labels(labels_path), labels_path, roles, traces)


def _assemble(
    records: list[Record], labels: dict[str, str], labels_path: Path, roles: dict[str, str], traces: dict[str, Trace]
) -> Dataset:
    """Make a dataset of one source. The three mappings are by id."""
    is_validation = np.array([roles.get(record.id) == "validation" for record in records])
    return Dataset(
        [record.sequence for record in records],
        lineages(labels, [record.id for record in records], labels_path),
        sources=np.zeros(len(records), np.intp),
        training=np.flatnonzero(~is_validation),
        validation=np.flatnonzero(is_validation),
        traces={domain: traces[record.id] for domain, record in enumerate(records) if record.id in traces},
    )


def _read_alignments(path: Path, records: list[Record]) -> list[AlignedPair]:
    """Read the structural alignments that pair two of these records."""
    index_by_id = {record.id: index for index, record in enumerate(records)}
    alignments = []
    for query_id, target_id, _, _, cigar in read_table(path, 5):
        if query_id not in index_by_id or target_id not in index_by_id:
            continue
        pair = AlignedPair(index_by_id[query_id], index_by_id[target_id], cigar)
        if aligned_lengths(cigar) != (len(records[pair.query].sequence), len(records[pair.target].sequence)):
            raise InputError(f"{path}: the alignment of {query_id} and {target_id} does not fit their sequences")
        alignments.append(pair)
    return alignments


def _hold_out_folds(dataset: Dataset, seed: int) -> Dataset:
    """Split a dataset so that some random folds, whole, are its validation domains."""
    folds = group_at(dataset.lineages, FOLD)
    shuffled_folds = np.random.default_rng(seed).permutation(np.unique(folds))
    is_validation = np.isin(folds, shuffled_folds[::VALIDATION_INTERVAL])
    return replace(dataset, training=np.flatnonzero(~is_validation), validation=np.flatnonzero(is_validation))


def _check_enough_folds(dataset: Dataset, folder: Path) -> None:
    for side, domains in (("training", dataset.training), ("validation", dataset.validation)):
        if _count_folds_with_homologs(dataset, domains) < MIN_FOLDS:
            raise InputError(
                f"{folder}: {side} needs {MIN_FOLDS} folds that have two domains of one superfamily; "
                f"give about {MIN_FOLDS * VALIDATION_INTERVAL} such folds or more"
            )


def _count_folds_with_homologs(dataset: Dataset, domains: Domains) -> int:
    folds = group_at(dataset.lineages[domains], FOLD)
    superfamilies = group_at(dataset.lineages[domains], SUPERFAMILY)
    has_homolog = np.bincount(superfamilies)[superfamilies] > 1
    return len(np.unique(folds[has_homolog]))
