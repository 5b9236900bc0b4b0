"""This module reads the Pfam families of proteins from a table, whether it is the user's own or a tool's output."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from plmsearch.errors import InputError
from plmsearch.proteins.annotation_layouts import Families, choose_layout, listed_accessions
from plmsearch.proteins.clans import ClanTable
from plmsearch.proteins.records import MAX_ID_SHOWN, Record
from plmsearch.proteins.tables import Table
from plmsearch.runtime.terminal import Examples

log = logging.getLogger(__name__)

_NO_FAMILIES = "no line has an id and a Pfam accession such as PF00069"


@dataclass(frozen=True)
class Annotations:
    """The Pfam families of proteins.

    Parameters
    ----------
    families
        The accessions of each protein's families, by its id.

    Examples
    --------
    >>> proteins = Fasta("proteins.fasta")
    >>> annotations = Annotations.read(Path("interproscan.tsv"), [proteins])
    >>> annotated = [annotations.apply(record) for record in proteins]
    """

    families: dict[str, list[str]]

    @classmethod
    def read(
        cls, path: Path, proteins: Iterable[Iterable[Record]], clan_table: ClanTable | None = None
    ) -> "Annotations":
        """Read an annotation table once, so that it may be a pipe.

        Parameters
        ----------
        path
            The table. `annotation_layouts` has the kinds that are understood.
        proteins
            The files or databases whose families are wanted. Only their rows are kept, as Pfam's
            own table has 100 million.
        clan_table
            Gives the accessions of families that the table has by name.

        Raises
        ------
        InputError
            If the table names none of the proteins, or has something else where a family belongs.
        """
        ids = {protein_id for source in proteins for record in source for protein_id in _ids_in_tables(record)}
        if not ids:
            return cls({})
        family_named = clan_table.family_named if clan_table else {}
        return cls(_Reader(path, ids, family_named).read())

    def of(self, record: Record) -> list[str]:
        """Return the families that the table gives to a protein."""
        return [family for protein_id in _ids_in_tables(record) for family in self.families.get(protein_id, ())]

    def apply(self, record: Record) -> Record:
        """Return the record with the table's families added to its own."""
        return replace(record, families=(*record.families, *self.of(record)))


def _ids_in_tables(record: Record) -> list[str]:
    """Return a record's id, and the accession within a UniProt id such as `sp|P12345|NAME`."""
    return [record.id, *record.id.split("|")[1:2]]


@dataclass
class _Reading:
    """What a table says if one particular column holds the ids."""

    families: dict[str, list[str]] = field(default_factory=dict)
    weak_families: dict[str, list[str]] = field(default_factory=dict)
    unknown_words: Examples = field(default_factory=Examples)

    def add(self, protein_id: str, row_families: Families, line_number: int) -> None:
        """Take note of one row."""
        self.families.setdefault(protein_id, [])
        _extend(self.weak_families if row_families.is_weak else self.families, protein_id, row_families.accessions)
        for word in row_families.unknown_words:
            self.unknown_words.add(f"line {line_number}: {word[:MAX_ID_SHOWN]!r}")


def _extend(families: dict[str, list[str]], protein_id: str, accessions: list[str]) -> None:
    """Give a protein those of the families that it does not have yet."""
    known = families.setdefault(protein_id, [])
    known.extend(family for family in dict.fromkeys(accessions) if family not in known)


class _Reader:
    """One pass over a table. Which column holds the ids is settled only at its end, by how many each one has."""

    def __init__(self, path: Path, ids: set[str], family_named: Mapping[str, str]) -> None:
        self._path = path
        self._ids = ids
        self._family_named = family_named
        self._has_thresholds = False
        self._table = Table(path, [ids.__contains__, lambda cell: bool(listed_accessions(cell))], self._note_comment)
        self._layout = choose_layout(self._table, ids, family_named)

    def read(self) -> dict[str, list[str]]:
        """Return the families of each wanted protein that the table has."""
        reading = self._best_reading(self._read_rows())
        if self._has_thresholds:
            for protein_id, accessions in reading.weak_families.items():
                _extend(reading.families, protein_id, accessions)
        self._report_unknown_words(reading)
        return reading.families

    def _note_comment(self, comment: str) -> None:
        """Look for HMMER's record of its options, which is at the end of its table."""
        if comment.startswith("# Option settings") and "--cut_" in comment:
            self._has_thresholds = True

    def _read_rows(self) -> dict[int, _Reading]:
        """Return a reading for each column in which a wanted id occurs."""
        readings: dict[int, _Reading] = defaultdict(_Reading)
        for line_number, cells in self._table:
            for column, protein_id in self._layout.ids(cells):
                if protein_id in self._ids:
                    readings[column].add(protein_id, self._layout.families(cells, column), line_number)
        return readings

    def _best_reading(self, readings: dict[int, _Reading]) -> _Reading:
        """Return the reading of the column that names the most proteins, or of the leftmost such column."""
        if len(readings) > 1 and self._table.has_row_numbers:
            readings.pop(0, None)
        if not readings:
            raise InputError(f"{self._path}: {self._why_no_ids()}")
        best = max((readings[column] for column in sorted(readings)), key=lambda reading: len(reading.families))
        has_families = any(best.families.values()) or best.unknown_words.count > 0
        if not has_families and not self._layout.is_recognised:
            raise InputError(f"{self._path}: {_NO_FAMILIES}")
        return best

    def _why_no_ids(self) -> str:
        """Return the message for a table that names none of the proteins, with one of its ids if that is clear."""
        for _, cells in self._table.head:
            if len(cells) > 1 and any(map(listed_accessions, cells)):
                texts = (cell for _, cell in self._layout.ids(cells) if cell and not listed_accessions(cell))
                return f"none of its ids, such as {next(texts, '')[:MAX_ID_SHOWN]!r}, is in the input"
        return "none of its ids is in the input" if self._layout.is_recognised else _NO_FAMILIES

    def _report_unknown_words(self, reading: _Reading) -> None:
        """Raise InputError for a word in place of an accession, and warn of names that Pfam no longer has."""
        unknown_words = reading.unknown_words
        if not unknown_words.count:
            return
        problem = f"{self._path}: {unknown_words.first[0]} is not a Pfam accession"
        if not self._layout.has_names:
            raise InputError(problem)
        if not self._family_named:
            raise InputError(f"{problem}; for names, give Pfam's Pfam-A.clans.tsv as --clan-table")
        if not any(reading.families.values()):
            raise InputError(f"{problem}, or a name in the clan table")
        log.warning("%s: left out for not being a name in the clan table: %s", self._path, unknown_words.listed())
