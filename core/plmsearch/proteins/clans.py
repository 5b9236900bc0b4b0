"""Pfam families and their clans."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from plmsearch.errors import InputError
from plmsearch.runtime.files import read_rows

_ACCESSION = re.compile(r"((?:PF|CL)\d+)(?:\.\d+)?", re.IGNORECASE)


def accession(text: str) -> str | None:
    """`PF00069` for `PF00069.31`. None if the text is no Pfam family or clan."""
    return match[1].upper() if (match := _ACCESSION.fullmatch(text)) else None


@dataclass(frozen=True)
class ClanTable:
    """The clan of each family. A family that has none is a group of its own."""

    clan_of: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> "ClanTable":
        """Pfam's `Pfam-A.clans.tsv`, or any table with a family and its clan on each line."""
        clan_of = {}
        for _, cells in read_rows(path):
            kinds = {found[:2]: found for found in map(accession, reversed(cells)) if found}
            if len(kinds) == 2:
                clan_of[kinds["PF"]] = kinds["CL"]
        if not clan_of:
            raise InputError(f"{path}: no line has a family and a clan, such as PF00069 and CL0016")
        return cls(clan_of)

    def clans(self, families: Iterable[str]) -> tuple[str, ...]:
        return tuple(sorted({self.clan_of.get(family, family) for family in (accession(f) or f for f in families)}))
