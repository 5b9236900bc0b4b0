"""FASTA files of proteins."""

import hashlib
import logging
import shutil
import sys
import tempfile
from array import array
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from Bio.SeqIO.FastaIO import SimpleFastaParser

from plmsearch.errors import InputError
from plmsearch.proteins.records import Record, clean_sequence, record_label, refuse_nucleotides
from plmsearch.runtime.files import read_lines

log = logging.getLogger(__name__)


class Fasta:
    """A FASTA file, or `-` for standard input, that can be iterated any number of times.

    Opening reads it through once, so a mistake is reported before any work begins. Records stream
    from disk; only hashes of their ids are held, during that first pass.
    """

    def __init__(self, path: str | Path) -> None:
        self.name = "standard input" if str(path) == "-" else str(path)
        self._path = Path(path)
        if str(path) == "-" or self._path.is_fifo() or self._path.is_char_device():
            self._copy = tempfile.NamedTemporaryFile()  # noqa: SIM115  # lives as long as this object
            with sys.stdin.buffer if str(path) == "-" else self._path.open("rb") as stream:
                shutil.copyfileobj(stream, self._copy)
            self._copy.flush()
            self._path = Path(self._copy.name)
        self.lengths = array("i")  # each protein's residues
        self.skipped: list[str] = []  # the records that have no sequence
        self.digest = self._survey()
        self.residue_count = sum(self.lengths)

    def __len__(self) -> int:
        return len(self.lengths)

    def __iter__(self) -> Iterator[Record]:
        return self._read(skipped=[])

    def _read(self, skipped: list[str]) -> Iterator[Record]:
        lines = (
            stripped
            for line in read_lines(self._path, self.name)
            # Files joined by `cat` have a byte-order mark in the middle.
            if (stripped := line.lstrip("\ufeff").strip()) and not stripped.startswith((";", "#"))
        )
        first = next(lines, None)
        if first is None:
            raise InputError(f"{self.name}: the file is empty")
        if first.startswith("@"):
            raise InputError(f"{self.name}: this is FASTQ; give protein sequences in FASTA")
        if not first.startswith(">"):
            raise InputError(f"{self.name}: not FASTA; it should start with '>', but starts with {first[:20]!r}")
        for number, (header, sequence) in enumerate(SimpleFastaParser(chain([first], lines)), 1):
            if not clean_sequence(sequence):
                skipped.append(record_label(number, header))
                continue
            try:
                yield Record(header, sequence)
            except InputError as error:
                raise InputError(f"{self.name}: {record_label(number, header)}: {error}") from None

    def _survey(self) -> str:
        digest, seen, repeated = hashlib.sha256(), set(), []
        for record in self._read(self.skipped):
            self.lengths.append(len(record.sequence))
            digest.update(f">{record.header}\n{record.sequence}\n".encode())
            if hash(record.id) in seen:
                repeated.append(record.id)
            seen.add(hash(record.id))
        if not self.lengths:
            raise InputError(f"{self.name}: {self.skipped[0]} has no sequence, and no other record has one")
        refuse_nucleotides(self.name, self)
        if self.skipped:
            log.warning("%s: skipped for having no sequence: %s", self.name, _listed(self.skipped))
        if repeated:
            log.warning("%s: kept, though the id is repeated: %s", self.name, _listed(repeated))
        return digest.hexdigest()


def _listed(names: list[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
