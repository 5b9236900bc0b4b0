"""Proteins' Pfam families, from the tables that users bring: their own, Pfam's, pfam_scan's or HMMER's."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from plmsearch.errors import InputError
from plmsearch.proteins.clans import accession
from plmsearch.proteins.records import Record
from plmsearch.runtime.files import read_lines, read_rows

_NOTHING = {"", "-", "na", "n/a", "nan", "none", "null", "\\n"}  # how tables spell an empty cell
HMMER_BITS = 20.0  # unless told to cut, HMMER also lists chance matches; few gathering thresholds are lower


class _Line(NamedTuple):
    name: str
    families: list[str]  # cells, of which the first should hold accessions


_Reader = Callable[[list[str]], _Line]


@dataclass(frozen=True)
class Annotations:
    """The Pfam families of each protein id."""

    families: dict[str, list[str]]

    @classmethod
    def read(cls, path: Path, proteins: Iterable[Iterable[Record]]) -> "Annotations":
        """The table must name some of `proteins`. Only their lines are kept, as Pfam's own has 100 million."""
        read, example = _reader(path)
        wanted = set(chain.from_iterable(map(_names, chain.from_iterable(proteins))))
        families: dict[str, list[str]] = {}
        for number, cells in read_rows(path):
            name, values = read(cells)
            if name in wanted:
                if values and not _accessions(values[0]) and values[0].lower() not in _NOTHING:
                    raise InputError(f"{path}: line {number}: {values[0][:40]!r} is not a Pfam accession")
                families.setdefault(name, []).extend(chain.from_iterable(map(_accessions, values)))
        if not families:
            raise InputError(f"{path}: none of its ids, such as {example!r}, is in the input")
        return cls(families)

    def of(self, record: Record) -> list[str]:
        return [family for name in _names(record) for family in self.families.get(name, ())]

    def apply(self, record: Record) -> Record:
        return replace(record, families=(*record.families, *self.of(record)))


def _reader(path: Path) -> tuple[_Reader, str]:
    """The first line that has an accession shows the layout. Also gives that line's id."""
    first = next((cells for _, cells in read_rows(path) if any(map(_accessions, cells)) and len(cells) > 1), None)
    if first is None:
        raise InputError(f"{path}: no line has an id and a Pfam accession such as PF00069")
    family_at = next(at for at, cell in enumerate(first) if _accessions(cell))
    read: _Reader
    if len(first) >= 15 and family_at == 5 and all(map(str.isdigit, first[1:5])):
        read = _pfam_scan
    elif len(first) >= 18 and family_at in (1, 3, 4) and all(map(_is_number, first[5:18])):
        cut = any(line.startswith("# Option settings") and "--cut_" in line for line in read_lines(path))
        read = partial(_hmmer, family_at, 3 if _is_number(first[2]) and not _is_number(first[4]) else 2, cut)
    else:
        read = partial(_plain, next((at for at, cell in enumerate(first) if cell and at != family_at), 0), family_at)
    return read, read(first).name


def _plain(id_at: int, family_at: int, cells: list[str]) -> _Line:
    return _Line("".join(cells[id_at : id_at + 1]), cells[family_at:])


def _pfam_scan(cells: list[str]) -> _Line:
    """Its last columns are whether the match is significant, and the family's clan."""
    return _Line(cells[0], [] if cells[13:14] == ["0"] else cells[5:6] + cells[14:15])


def _hmmer(family_at: int, query_at: int, cut: bool, cells: list[str]) -> _Line:
    """`--domtblout`, whose query is the fourth column, or `--tblout`. hmmscan's query is the protein."""
    bits = "".join(cells[2 * query_at + 1 : 2 * query_at + 2])
    weak = not cut and _is_number(bits) and float(bits) < HMMER_BITS
    name, _ = _plain(query_at if family_at == 1 else 0, family_at, cells)
    return _Line(name, [] if weak else cells[family_at : family_at + 1])


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True


def _names(record: Record) -> list[str]:
    """Its id, and the accession within a UniProt id such as `sp|P12345|NAME`."""
    return [record.id, *record.id.split("|")[1:2]]


def _accessions(cell: str) -> list[str]:
    """Those of a cell that holds nothing else."""
    words = cell.replace(",", " ").replace(";", " ").split()
    found = [each for each in map(accession, words) if each]
    return found if len(found) == len(words) else []
