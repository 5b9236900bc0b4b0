"""This module finds which proteins of an addition are new to a database, and the ids that several files share."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from plmsearch.database.database import StoredProteins
from plmsearch.proteins.fasta import Fasta
from plmsearch.proteins.records import MAX_ID_SHOWN
from plmsearch.runtime.terminal import Examples
from plmsearch_gateway.build.parts import BuildInputs, Ordinals

log = logging.getLogger(__name__)

_Known = dict[str, dict[bytes, set[str]]]  # the families of each protein, by its id and its sequence's hash


@dataclass
class Selection:
    """The proteins that an addition stores, and the ids that its user should hear about."""

    new: list[int] = field(default_factory=list)  # ordinals in the input
    skipped_count: int = 0
    reused_ids: Examples = field(default_factory=Examples)  # stored, though another sequence has the id
    reannotated_ids: Examples = field(default_factory=Examples)  # skipped, though the input gives them more families

    @property
    def ordinals(self) -> Ordinals:
        """The proteins to store."""
        return np.array(self.new, np.intp)

    def report(self, folder: Path) -> None:
        """Log what was skipped, and which ids are repeated."""
        if self.skipped_count:
            count = f"{self.skipped_count:,} of {self.skipped_count + len(self.new):,}"
            log.warning("%s: skipped %s proteins, as it has them with the same id and sequence", folder, count)
        if self.reannotated_ids.count:
            log.warning("%s: skipped proteins keep their old families: %s", folder, self.reannotated_ids.listed())
        if self.reused_ids.count:
            log.warning("%s: kept, though the id is there with another sequence: %s", folder, self.reused_ids.listed())


def select_new(inputs: BuildInputs, stored: StoredProteins) -> Selection:
    """Leave out each protein whose id and sequence are in the database already, or in an earlier file of the input."""
    known = _stored_with_ids(stored, {record.id for fasta in inputs.fastas for record in fasta})
    selection = Selection()
    first_ordinal = 0
    for fasta in inputs.fastas:
        added = []
        for ordinal, record in enumerate(map(inputs.annotated, fasta), first_ordinal):
            sequence_hash = _hash(record.sequence)
            namesakes = known.get(record.id, {})
            if sequence_hash in namesakes:
                selection.skipped_count += 1
                if not namesakes[sequence_hash].issuperset(record.families):
                    selection.reannotated_ids.add(record.id[:MAX_ID_SHOWN])
                continue
            if namesakes:
                selection.reused_ids.add(record.id[:MAX_ID_SHOWN])
            selection.new.append(ordinal)
            added.append((record.id, sequence_hash, record.families))
        # Repeats within one file are kept, as `createdb` keeps them, and `Fasta` has warned of them.
        for protein_id, sequence_hash, families in added:
            known.setdefault(protein_id, {})[sequence_hash] = set(families)
        first_ordinal += len(fasta)
    return selection


def warn_of_shared_ids(fastas: Sequence[Fasta]) -> None:
    """Log the ids that a file shares with an earlier one. `Fasta` has warned of those that repeat within a file."""
    if len(fastas) == 1:
        return
    earlier_hashes: set[int] = set()
    for fasta in fastas:
        shared_ids = Examples()
        id_hashes = set()
        for record in fasta:
            id_hash = hash(record.id)
            if id_hash in earlier_hashes:
                shared_ids.add(record.id[:MAX_ID_SHOWN])
            id_hashes.add(id_hash)
        earlier_hashes |= id_hashes
        if shared_ids.count:
            log.warning("%s: kept, though the id is in an earlier file: %s", fasta.name, shared_ids.listed())


def _stored_with_ids(stored: StoredProteins, ids: set[str]) -> _Known:
    """Return the stored proteins that have these ids. Of the others, only the headers are read."""
    known: _Known = {}
    for segment in range(len(stored.segments)):
        targets = stored.targets_of_segment(segment)
        is_wanted = [not ids.isdisjoint(header.split(maxsplit=1)[:1]) for header in stored.headers.texts(targets)]
        for record in stored.records(targets[is_wanted]):
            namesakes = known.setdefault(record.id, {})
            namesakes.setdefault(_hash(record.sequence), set()).update(record.families)
    return known


def _hash(sequence: str) -> bytes:
    return hashlib.sha256(sequence.encode()).digest()
