"""This module defines `Fasta`, a FASTA file of proteins that is checked once and then read as often as needed."""

import hashlib
import logging
from array import array
from collections.abc import Iterator
from pathlib import Path

from plmsearch.errors import InputError
from plmsearch.proteins.fasta_entries import AlignmentDetector, Entry, entry_sequence, read_entries
from plmsearch.proteins.records import IS_NUCLEOTIDES, MAX_ID_SHOWN, NUCLEOTIDE_SAMPLE, Record, is_nucleotides
from plmsearch.runtime.rereading import RereadableText
from plmsearch.runtime.terminal import Examples

log = logging.getLogger(__name__)

MIN_NUCLEOTIDES_AMONG_PROTEINS = 50  # a shorter record may be a peptide that has only such letters by chance


class Fasta:
    """A FASTA file of proteins, which yields a `Record` for each and can be iterated any number of times.

    Opening reads the file through once, so a mistake is reported before any work begins. Records
    then stream from disk, and only their lengths are held. If the file changes in the meantime,
    iterating raises InputError rather than yield any other protein.

    Parameters
    ----------
    path
        The file, plain or compressed. It may be a pipe, or `-` for standard input.
    allow_empty
        Whether a file with no records gives a warning instead of an error.
    skip_invalid
        Whether invalid records are left out with a warning, instead of being an error.

    Attributes
    ----------
    name
        What messages call the file.
    lengths
        The number of residues in each protein.
    residue_count
        The sum of the lengths.
    skipped_count
        The number of records that were left out with a warning.
    digest
        A hash of the headers and sequences, which does not depend on how the file was saved.

    Raises
    ------
    InputError
        If the file cannot be read, is not FASTA, holds no protein or has invalid records.

    Examples
    --------
    >>> proteins = Fasta("examples/queries.fasta")
    >>> len(proteins)
    4
    >>> lengths = {record.id: len(record.sequence) for record in proteins}
    """

    def __init__(self, path: str | Path, *, allow_empty: bool = False, skip_invalid: bool = False) -> None:
        self._text = RereadableText(path)
        self.name = self._text.name
        self._dots_are_gaps = False
        survey = self._survey()
        if survey.alignment.dots_are_gaps:
            self._dots_are_gaps = True
            survey = self._survey()
        survey.raise_errors(allow_empty, skip_invalid)
        survey.log_warnings()
        self.lengths = survey.lengths
        self.residue_count = sum(survey.lengths)
        self.skipped_count = survey.entry_count - len(survey.lengths)
        self.digest = survey.digest.hexdigest()

    def __len__(self) -> int:
        return len(self.lengths)

    def __iter__(self) -> Iterator[Record]:
        for entry in read_entries(self._text, self.name):
            try:
                record = _protein(entry, self._dots_are_gaps)
            except InputError:  # it was reported when the file was opened
                continue
            yield record

    def _survey(self) -> "_Survey":
        """Read the whole file, and return what it holds."""
        survey = _Survey(self.name, self._dots_are_gaps)
        for entry in read_entries(self._text, self.name):
            survey.add(entry)
        return survey


class _NoSequenceError(InputError):
    """An entry has a header alone, or a placeholder for its sequence."""


class _NucleotidesError(InputError):
    """An entry is DNA or RNA."""


def _protein(entry: Entry, dots_are_gaps: bool) -> Record:
    """Return the protein of an entry, or raise InputError with the reason why it has none."""
    if entry.is_pdb_nucleic_chain:
        raise _NucleotidesError
    sequence = entry_sequence(entry, dots_are_gaps)
    if not sequence:
        raise _NoSequenceError
    if len(sequence) >= MIN_NUCLEOTIDES_AMONG_PROTEINS and is_nucleotides(sequence):
        raise _NucleotidesError
    return Record(entry.header, sequence)


class _Survey:
    """What one pass over a file learns about its entries."""

    def __init__(self, name: str, dots_are_gaps: bool) -> None:
        self._name = name
        self._dots_are_gaps = dots_are_gaps
        self.lengths = array("i")
        self.digest = hashlib.sha256()
        self.alignment = AlignmentDetector()
        self.entry_count = 0
        self._id_hashes: set[int] = set()
        self._first_label = ""
        self._first_letters = ""  # of the first proteins, which together may prove to be short DNA
        self._empty = Examples()
        self._nucleotides = Examples()
        self._invalid = Examples()
        self._repeated = Examples()

    def add(self, entry: Entry) -> None:
        """Take note of the next entry."""
        self.entry_count += 1
        self.alignment.add(entry)
        try:
            record = _protein(entry, self._dots_are_gaps)
        except _NoSequenceError:
            self._empty.add(entry.label)
        except _NucleotidesError:
            self._nucleotides.add(entry.label)
        except InputError as error:
            self._invalid.add(f"{entry.label}: {error}")
        else:
            self._add_protein(entry, record)

    def _add_protein(self, entry: Entry, record: Record) -> None:
        self.lengths.append(len(record.sequence))
        self.digest.update(f">{record.header}\n{record.sequence}\n".encode())
        id_hash = hash(record.id)
        if id_hash in self._id_hashes:
            self._repeated.add(record.id[:MAX_ID_SHOWN])
        self._id_hashes.add(id_hash)
        if len(self._first_letters) < NUCLEOTIDE_SAMPLE:
            self._first_letters += record.sequence
            self._first_label = self._first_label or entry.label

    def raise_errors(self, allow_empty: bool, skip_invalid: bool) -> None:
        """Raise InputError unless the file can be used."""
        if error := self._error(allow_empty, skip_invalid):
            raise InputError(f"{self._name}: {error}")

    def _error(self, allow_empty: bool, skip_invalid: bool) -> str | None:
        """Return why the file cannot be used, or None if it can."""
        if not self.entry_count:
            return None if allow_empty else "the file is empty"
        if self._is_nucleotides():
            first_label = self._nucleotides.first[0] if self._nucleotides.count else self._first_label
            return f"{first_label} {IS_NUCLEOTIDES}"
        if self._invalid.count and not self.lengths:
            return self._describe_invalid()
        if self._invalid.count and not skip_invalid:
            pronoun = "it" if self._invalid.count == 1 else "them"
            return f"{self._describe_invalid()}; mend {pronoun}, or leave {pronoun} out with --skip-invalid"
        if not self.lengths:
            return f"{self._empty.first[0]} has no sequence, and no other record has one"
        return None

    def _is_nucleotides(self) -> bool:
        """Return whether the file is one of DNA or RNA, and not of proteins with some nucleic acids among them."""
        if is_nucleotides(self._first_letters):
            return True
        # Among genes, a few are too short or too ambiguous to be told from proteins, but none has these letters.
        has_protein = any(letter in self._first_letters for letter in "EFILPQ")
        return self._nucleotides.count > 0 and not has_protein

    def _describe_invalid(self) -> str:
        reasons = self._invalid.listed("; ")
        if self._invalid.count == 1:
            return reasons
        return f"{self._invalid.count:,} of {self.entry_count:,} records are invalid: {reasons}"

    def log_warnings(self) -> None:
        """Tell the user what was left out, and what was kept but may be a mistake."""
        if not self.entry_count:
            log.warning("%s: the file is empty", self._name)
        if self._invalid.count:
            log.warning("%s: skipped %s as invalid: %s", self._name, self._invalid.count, self._invalid.listed("; "))
        if self._empty.count:
            log.warning("%s: skipped for having no sequence: %s", self._name, self._empty.listed())
        if self._nucleotides.count:
            log.warning("%s: skipped for being DNA or RNA: %s", self._name, self._nucleotides.listed())
        if self._repeated.count:
            log.warning("%s: kept, though the id is repeated: %s", self._name, self._repeated.listed())
