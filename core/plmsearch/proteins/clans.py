"""This module recognises Pfam accessions, and knows the clan of each family."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

from plmsearch.errors import InputError
from plmsearch.proteins.tables import Table

FAMILY_PREFIX = "PF"
CLAN_PREFIX = "CL"

_ACCESSION = re.compile(r"(PF\d{5}|CL\d{4})(?:\.\d+)?", re.IGNORECASE | re.ASCII)
_NAME = re.compile(r"(?=.*[A-Za-z])\S+")


def accession(text: str) -> str | None:
    """Return the Pfam family or clan that `text` is, without its version, or None if it is neither.

    A family has five digits and a clan four, so a locus tag such as `PF0101` is not taken for one.

    Examples
    --------
    >>> accession("PF00069.31")
    'PF00069'
    """
    match = _ACCESSION.fullmatch(text)
    return match[1].upper() if match else None


@dataclass(frozen=True)
class ClanTable:
    """The clan of each Pfam family. A family that has none is a group of its own.

    Attributes
    ----------
    clan_of
        The accession of the clan, by that of the family.
    family_named
        The accession of the family, by its name. A database does not store these.
    """

    clan_of: dict[str, str] = field(default_factory=dict)
    family_named: dict[str, str] = field(default_factory=dict, compare=False)

    @classmethod
    def read(cls, path: Path) -> "ClanTable":
        """Read Pfam's `Pfam-A.clans.tsv`, or any table with a family and its clan on each line."""
        clan_of: dict[str, str] = {}
        family_named: dict[str, str] = {}
        table = Table(path, expected=[lambda cell: accession(cell) is not None])
        name_column = _name_column(table)
        for line_number, cells in table:
            family = _first_accession(cells, FAMILY_PREFIX)
            clan = _first_accession(cells, CLAN_PREFIX)
            if not family:
                continue
            if clan and clan_of.setdefault(family, clan) != clan:
                raise InputError(f"{path}: line {line_number}: {family} is in two clans, {clan_of[family]} and {clan}")
            if name_column is not None and name_column < len(cells):
                family_named[cells[name_column]] = family
        if not clan_of:
            raise InputError(f"{path}: no line has a family and a clan, such as PF00069 and CL0016")
        return cls(clan_of, family_named)

    def clans(self, families: Iterable[str]) -> tuple[str, ...]:
        """Return the clans of these families, sorted and each once."""
        accessions = (accession(family) or family for family in families)
        return tuple(sorted({self.clan_of.get(family, family) for family in accessions}))


def _first_accession(cells: list[str], prefix: str) -> str | None:
    """Return the first cell that is an accession with this prefix, or None."""
    accessions = filter(None, map(accession, cells))
    return next((value for value in accessions if value.startswith(prefix)), None)


def _name_column(table: Table) -> int | None:
    """Return the column that has another word for each of the first families, as their names are, or None.

    In Pfam's table the clans' names repeat, and the descriptions have spaces. If a table is too short
    to show that, the rightmost such column is taken, since a family's name follows its clan's.
    """
    rows = {_first_accession(cells, FAMILY_PREFIX): cells for _, cells in table.head}
    rows.pop(None, None)
    columns = list(zip_longest(*rows.values(), fillvalue=""))
    for column in reversed(range(len(columns))):
        names = {cell for cell in columns[column] if _NAME.fullmatch(cell) and not accession(cell)}
        if len(names) == len(rows):
            return column
    return None
