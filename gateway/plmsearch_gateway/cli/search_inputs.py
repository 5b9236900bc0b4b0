"""This module opens what `plmsearch search` reads: its queries, its targets and their Pfam families."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from plmsearch.proteins.records import Record
from plmsearch_gateway.cli import options

if TYPE_CHECKING:
    from plmsearch.database.database import Database
    from plmsearch.proteins.annotations import Annotations
    from plmsearch.proteins.fasta import Fasta


@dataclass(frozen=True)
class FamilyOptions:
    """The options that say where the proteins' Pfam families and clans come from."""

    pfam: Path | None
    annotations: Path | None
    clan_table: Path | None

    def read_annotations(self, proteins: Iterable[Iterable[Record]]) -> "Annotations | None":
        """Return the families that `--annotations` gives these proteins, or None without that option."""
        from plmsearch.proteins.annotations import Annotations

        return Annotations.read(self.annotations, proteins) if self.annotations else None


family_options = options.grouped("families", FamilyOptions, options.families, options.clan_table)


def open_proteins(path: str) -> "Fasta | Database":
    """Open a folder as a database, and anything else as a FASTA file."""
    if Path(path).is_dir():
        from plmsearch.database.database import Database

        return Database(path)
    from plmsearch.proteins.fasta import Fasta

    return Fasta(path)
