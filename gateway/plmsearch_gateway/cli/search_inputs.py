"""This module opens what `plmsearch search` reads: its queries, its targets and their Pfam families."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from plmsearch.proteins.records import Record
from plmsearch_gateway.cli import options

if TYPE_CHECKING:
    from plmsearch.database.database import Database
    from plmsearch.proteins.annotations import Annotations
    from plmsearch.proteins.clans import ClanTable
    from plmsearch.proteins.fasta import Fasta

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FamilyOptions:
    """The options that say where the proteins' Pfam families and clans come from."""

    pfam: Path | None
    annotations: Path | None
    clan_table: Path | None

    def read_clan_table(self) -> "ClanTable":
        """Return the table of `--clan-table`, or an empty one without that option."""
        from plmsearch.proteins.clans import ClanTable

        return ClanTable.read(self.clan_table) if self.clan_table else ClanTable()

    def read_annotations(self, proteins: Iterable[Iterable[Record]], clan_table: "ClanTable") -> "Annotations | None":
        """Return the families that `--annotations` gives these proteins, or None without that option."""
        from plmsearch.proteins.annotations import Annotations

        return Annotations.read(self.annotations, proteins, clan_table) if self.annotations else None

    def read_query_annotations(self, queries: Iterable[Record]) -> "Annotations | None":
        """Return the queries' families for a search of a database, whose own families and clans are fixed.

        A clan table is then of use only to annotations that give the families' names, which a database lacks.
        """
        if not self.annotations:
            options.refuse("to a database, which has the clans that it was made with", clan_table=self.clan_table)
        elif self.clan_table:
            log.info("%s gives only the families' names; the database has its own clans", self.clan_table)
        return self.read_annotations([queries], self.read_clan_table())


family_options = options.grouped("families", FamilyOptions, options.families, options.clan_table)


def open_proteins(path: str, *, skip_invalid: bool, allow_empty: bool = False) -> "Fasta | Database":
    """Open a folder as a database, and anything else as a FASTA file."""
    if Path(path).is_dir():
        from plmsearch.database.database import Database

        return Database(path)
    from plmsearch.proteins.fasta import Fasta

    return Fasta(path, allow_empty=allow_empty, skip_invalid=skip_invalid)
