"""This module knows where each kind of annotation table has its proteins and their Pfam families.

`choose_layout` tells the kind from a table's first rows. A new tool's output needs a subclass of
`Layout` and a line there, unless `PlainLayout` already reads it.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Set
from typing import NamedTuple

from plmsearch.proteins.clans import FAMILY_PREFIX, accession
from plmsearch.proteins.tables import Table

MIN_HMMER_BITS = 20.0  # unless told to cut, HMMER also lists chance matches; few gathering thresholds are lower

FAMILY_HEADERS = ("pfam", "pfams", "pfam_name", "pfam name", "pfam_id", "pfam id")
EMPTY_CELLS = frozenset({"", "-", ".", "na", "n/a", "#n/a", "nan", "none", "null", "\\n"})  # as tables spell them

_ITEM = re.compile(r"""[^\s,;|\[\]"']+""")  # of a list in one cell, which may be as Python prints it
_MD5 = re.compile(r"[0-9a-f]{32}", re.IGNORECASE)


class Families(NamedTuple):
    """What a row says about a protein's families."""

    accessions: list[str]
    unknown_words: tuple[str, ...] = ()  # stand where a family belongs, but are none
    is_weak: bool = False  # counts only if HMMER applied the gathering thresholds


class Layout(ABC):
    """The meaning of the cells in one kind of table."""

    is_recognised = True  # whether the first rows showed where the families are
    has_names = False  # whether families are given by name, such as `Globin`, and not by accession

    def ids(self, cells: list[str]) -> Iterable[tuple[int, str]]:
        """Return the cells of a row that may be the protein's id, each after its column."""
        return [(0, cells[0])]

    @abstractmethod
    def families(self, cells: list[str], id_column: int) -> Families:
        """Return the families that a row gives to the protein in `id_column`."""


class PfamScanLayout(Layout):
    """The output of `pfam_scan.pl`."""

    FAMILY = 5
    IS_SIGNIFICANT = 13
    CLAN = 14

    @classmethod
    def fits(cls, cells: list[str], family_column: int) -> bool:
        """Return whether a row has this layout, in which four positions lie between the id and the family."""
        return len(cells) > cls.CLAN and family_column == cls.FAMILY and all(map(str.isdigit, cells[1 : cls.FAMILY]))

    def families(self, cells: list[str], id_column: int) -> Families:
        if _cell(cells, self.IS_SIGNIFICANT) == "0":
            return Families([])
        accessions, unknown_words = parse_families(_cell(cells, self.FAMILY))
        clan = accession(_cell(cells, self.CLAN))
        return Families([*accessions, clan] if clan else accessions, tuple(unknown_words))


class HmmerLayout(Layout):
    """The `--tblout` or `--domtblout` of `hmmscan`, whose query is the protein, or of `hmmsearch`."""

    def __init__(self, cells: list[str], family_column: int) -> None:
        is_domtblout = _is_number(cells[2]) and not _is_number(cells[4])  # its third column is the target's length
        query_column = 3 if is_domtblout else 2
        is_hmmscan = family_column == 1
        self._id_column = query_column if is_hmmscan else 0
        self._family_column = family_column
        self._bits_column = 7 if is_domtblout else 5

    @staticmethod
    def fits(cells: list[str], family_column: int) -> bool:
        """Return whether a row has this layout, in which names and accessions come before many numbers."""
        return len(cells) >= 18 and family_column in (1, 3, 4) and all(map(_is_number, cells[5:18]))

    def ids(self, cells: list[str]) -> Iterable[tuple[int, str]]:
        return [(self._id_column, _cell(cells, self._id_column))]

    def families(self, cells: list[str], id_column: int) -> Families:
        accessions, unknown_words = parse_families(_cell(cells, self._family_column))
        bits = _cell(cells, self._bits_column)
        return Families(accessions, tuple(unknown_words), is_weak=_is_number(bits) and float(bits) < MIN_HMMER_BITS)


class InterProScanLayout(Layout):
    """InterProScan's TSV, which has the matches of other databases between those of Pfam."""

    DATABASE = 3
    SIGNATURE = 4

    @classmethod
    def fits(cls, cells: list[str]) -> bool:
        """Return whether a row has this layout, in which the sequence's MD5 and length follow the id."""
        return len(cells) >= 11 and _MD5.fullmatch(cells[1]) is not None and cells[2].isdigit()

    def families(self, cells: list[str], id_column: int) -> Families:
        if _cell(cells, self.DATABASE).casefold() != "pfam":
            return Families([])
        accessions, unknown_words = parse_families(_cell(cells, self.SIGNATURE))
        return Families(accessions, tuple(unknown_words))


class PlainLayout(Layout):
    """Any other table. Any column may hold the ids, and every cell that is a list of accessions counts."""

    def __init__(self, family_column: int | None) -> None:
        self._family_column = family_column
        self.is_recognised = family_column is not None

    def ids(self, cells: list[str]) -> Iterable[tuple[int, str]]:
        if header_words := cells[0].lstrip(">").split(maxsplit=1):  # it may be a whole FASTA header
            yield 0, header_words[0]
        follows_text = False
        for column, cell in enumerate(cells):
            is_number = cell.isdigit()
            # Where proteins are numbered, a position or a version after the id must not be taken for one of them.
            if column > 0 and not (is_number and follows_text):
                yield column, cell
            if cell and not is_number and column != self._family_column:
                follows_text = True

    def families(self, cells: list[str], id_column: int) -> Families:
        accessions = []
        for column, cell in enumerate(cells):
            if column != id_column:
                accessions += listed_accessions(cell)
        if self._family_column is None or any(value.startswith(FAMILY_PREFIX) for value in accessions):
            return Families(accessions)
        _, unknown_words = parse_families(_cell(cells, self._family_column))
        return Families(accessions, tuple(unknown_words))


class NamesLayout(PlainLayout):
    """A table that gives families by name, as eggNOG-mapper does."""

    has_names = True

    def __init__(self, family_column: int, family_named: Mapping[str, str]) -> None:
        super().__init__(family_column)
        self._names_column = family_column
        self._family_named = family_named

    def families(self, cells: list[str], id_column: int) -> Families:
        accessions, names = parse_families(_cell(cells, self._names_column))
        accessions += [self._family_named[name] for name in names if name in self._family_named]
        return Families(accessions, tuple(name for name in names if name not in self._family_named))


def choose_layout(table: Table, ids: Set[str], family_named: Mapping[str, str]) -> Layout:
    """Return the layout that a table's first rows show, given the proteins' ids and the names of families."""
    rows = [row.cells for row in table.head if len(row.cells) > 1]
    if any(map(InterProScanLayout.fits, rows)):
        return InterProScanLayout()
    names_column = table.find_column(*FAMILY_HEADERS)
    is_eggnog = table.find_column("seed_ortholog") is not None  # one of its descriptions may be a bare accession
    if is_eggnog and names_column is not None:
        return NamesLayout(names_column, family_named)
    if layout := _layout_of_accessions(rows, ids):
        return layout
    if names_column is None:
        names_column = _column_of_names(rows, ids, family_named)
    return PlainLayout(None) if names_column is None else NamesLayout(names_column, family_named)


def parse_families(cell: str) -> tuple[list[str], list[str]]:
    """Return the accessions that a cell lists, and its other words.

    A reference to another database, such as Bakta's `SO:0001217` beside `PFAM:PF00042.25`, is neither.
    """
    accessions: list[str] = []
    other_words = []
    for item in _ITEM.findall(cell):
        database, is_reference, entry = item.partition(":")
        if value := accession(database) or accession(entry):
            accessions.append(value)
        elif database.casefold() == "pfam" and entry:
            other_words.append(entry)
        elif not is_reference and item.casefold() not in EMPTY_CELLS:
            other_words.append(item)
    return accessions, other_words


def listed_accessions(cell: str) -> list[str]:
    """Return the accessions of a cell that lists nothing else, so that one named in a description does not count."""
    accessions, other_words = parse_families(cell)
    return [] if other_words else accessions


def _layout_of_accessions(rows: list[list[str]], ids: Set[str]) -> Layout | None:
    """Return the layout of the first row that has an accession, or None if no row has one."""
    for cells in rows:
        for column, cell in enumerate(cells):
            if cell in ids or not listed_accessions(cell):
                continue
            if PfamScanLayout.fits(cells, column):
                return PfamScanLayout()
            if HmmerLayout.fits(cells, column):
                return HmmerLayout(cells, column)
            return PlainLayout(column)
    return None


def _column_of_names(rows: list[list[str]], ids: Set[str], family_named: Mapping[str, str]) -> int | None:
    """Return the column that has names of families in most rows, if one does."""
    for column in range(max(map(len, rows), default=0)):
        cells = [_cell(row, column) for row in rows]
        filled = [words for cell in cells if cell not in ids and (words := parse_families(cell)[1])]
        if filled and 2 * sum(words[0] in family_named for words in filled) >= len(filled):
            return column
    return None


def _cell(cells: list[str], column: int) -> str:
    """Return a cell of a row, or nothing if the row is too short."""
    return cells[column] if column < len(cells) else ""


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True
