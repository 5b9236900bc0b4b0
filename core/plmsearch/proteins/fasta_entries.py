"""This module cuts FASTA text into entries, and finds the sequence of each, as people and tools write them."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from plmsearch.errors import InputError
from plmsearch.proteins.records import (
    IS_NUCLEOTIDES,
    MAX_HEADER_CHARACTERS,
    MAX_RESIDUES,
    clean_sequence,
    is_nucleotides,
    record_label,
)

# Far above the longest protein with the gaps of any alignment. Reading stops here, so no file can fill the memory.
MAX_ENTRY_CHARACTERS = 2_000_000

BIOMART_PLACEHOLDER = "SEQUENCEUNAVAILABLE"  # as it is once cleaned

_ENTRY_START = re.compile(r"\n\ufeff*[^\S\n]*>")  # files joined by `cat` have a byte-order mark in the middle
_PLAIN_BODY = re.compile(r"[A-Za-z*\n]*")
_GENBANK_LINE = re.compile(r"\d+\s++([A-Za-z*\s]+)")  # the position of the first residue, then blocks of ten
_GENBANK_MARKERS = ("ORIGIN", "//")
_PIR_HEADER = re.compile(r"(?:P1|F1|DL|DC|RL|RC|N1|N3|XX);")
_SEQUENCE_IN_HEADER = re.compile(r"\t[A-Z*]{3,}$|[\s,;][A-Z*]{30,}$")
_PDB_NUCLEIC_HEADER = re.compile(r"\S+ mol:na ")
_PROSE = re.compile(r"[a-z]{3} +\S")


class Entry(NamedTuple):
    """The text of one record, not yet checked."""

    number: int  # from 1
    line_number: int
    header: str  # without the `>`
    body: str  # the lines that follow it

    @property
    def label(self) -> str:
        """The words by which a message names the entry."""
        return record_label(self.number, self.header)

    @property
    def is_pdb_nucleic_chain(self) -> bool:
        """Whether the header marks DNA or RNA as in `pdb_seqres.txt`, where such a chain may have any character."""
        return _PDB_NUCLEIC_HEADER.match(self.header) is not None


class AlignmentDetector:
    """Tells from a file's entries whether their dots are the gaps of an alignment, and not gffread's stops."""

    def __init__(self) -> None:
        self._row_count = 0
        self._widths: set[int] = set()
        self._marks: set[str] = set()  # which of `.`, `-` and `*` occur
        self._dot_columns: set[int] = set()  # where every row has a dot

    def add(self, entry: Entry) -> None:
        """Take note of the next entry."""
        if len(self._widths) > 1:
            return
        row = "".join(entry.body.split())
        dot_columns = {match.start() for match in re.finditer(r"\.", row[:MAX_RESIDUES])}
        self._dot_columns = self._dot_columns & dot_columns if self._row_count else dot_columns
        self._row_count += 1
        self._widths.add(len(row))
        self._marks.update(mark for mark in ".-*" if mark in row)

    @property
    def dots_are_gaps(self) -> bool:
        """Whether there are dots, in rows of one width that show no sign of being translated genes."""
        if len(self._widths) != 1 or "." not in self._marks:
            return False
        has_stops = "*" in self._marks or bool(self._dot_columns)  # an alignment needs no column of gaps alone
        return "-" in self._marks or not has_stops


def read_entries(blocks: Iterable[str], name: str) -> Iterator[Entry]:
    """Yield the entries of a text that comes in blocks.

    Raise InputError, calling the text `name`, if it is not FASTA or an entry is too long to hold.
    """
    texts = _split_at_headers(blocks)
    preamble = next(texts)
    _check_preamble(preamble, name)
    line_number = preamble.count("\n") + 1
    for number, text in enumerate(texts, 1):
        header, _, body = text.partition("\n")
        entry = Entry(number, line_number, header.strip(), body)
        if len(text) > MAX_ENTRY_CHARACTERS:
            raise InputError(f"{name}: {_why_too_long(entry)}")
        yield entry
        line_number += text.count("\n") + 1


def entry_sequence(entry: Entry, dots_are_gaps: bool = False) -> str:
    """Return the cleaned sequence of an entry, which is empty if it has none.

    Raise InputError if the entry is laid out so that other text would be taken for residues.
    """
    body = entry.body
    if _PIR_HEADER.match(entry.header):
        _refuse_pir(entry)
    if not _PLAIN_BODY.fullmatch(body):
        lines = _without_genbank_numbers(_content_lines(body))
        _refuse_description(lines)
        body = "".join(lines)
    sequence = clean_sequence(body.replace(".", "") if dots_are_gaps else body)
    if not sequence and _SEQUENCE_IN_HEADER.search(entry.header):
        raise InputError(f"line {entry.line_number} has the sequence beside the id; put it on a line of its own")
    return "" if sequence == BIOMART_PLACEHOLDER else sequence


def _split_at_headers(blocks: Iterable[str]) -> Iterator[str]:
    """Yield the text before the first `>`, then that after each. An overlong one is cut short, and is the last."""
    unfinished = "\n"
    for block in blocks:
        *finished, unfinished = _ENTRY_START.split(unfinished + block)
        yield from finished
        if len(unfinished) > MAX_ENTRY_CHARACTERS:
            break
    yield unfinished


def _check_preamble(preamble: str, name: str) -> None:
    """Raise InputError unless only blank lines and comments come before the first header."""
    lines = _content_lines(preamble)
    if lines and lines[0].startswith("@"):
        raise InputError(f"{name}: this is FASTQ; give protein sequences in FASTA")
    if lines:
        raise InputError(f"{name}: not FASTA; it should start with '>', but starts with {lines[0][:20]!r}")
    if len(preamble) > MAX_ENTRY_CHARACTERS:
        raise InputError(f"{name}: not FASTA; its first {MAX_ENTRY_CHARACTERS:,} characters have no header")


def _why_too_long(entry: Entry) -> str:
    """Return the message for an entry of which only the start has been read."""
    if len(entry.header) > MAX_HEADER_CHARACTERS:
        return f"{entry.label}: the header is over the limit of {MAX_HEADER_CHARACTERS:,} characters"
    if is_nucleotides(clean_sequence(entry.body)):
        return f"{entry.label} {IS_NUCLEOTIDES}"
    return f"{entry.label}: over the limit of {MAX_RESIDUES:,} residues, or {MAX_ENTRY_CHARACTERS:,} characters in all"


def _content_lines(text: str) -> list[str]:
    """Return the lines that are neither blank nor comments, stripped."""
    lines = (line.lstrip("\ufeff").strip() for line in text.split("\n"))
    return [line for line in lines if line and not line.startswith((";", "#"))]


def _without_genbank_numbers(lines: list[str]) -> list[str]:
    """Return only the residues of lines that were pasted from a GenBank record, and other lines as they are."""
    residues = []
    for line in lines:
        if match := _GENBANK_LINE.fullmatch(line):
            residues.append("".join(match[1].split()))
        elif line not in _GENBANK_MARKERS:
            return lines
    return residues


def _refuse_pir(entry: Entry) -> None:
    """Raise InputError if the header is followed by a description and by residues that end in `*`, as in PIR."""
    lines = _content_lines(entry.body)
    if len(lines) < 2 or not lines[-1].endswith("*"):
        return
    if not lines[0].isalpha() or len(lines[0]) < len(lines[1].rstrip("*")):
        raise InputError("it is in PIR format, with a description below the header; convert it to FASTA")


def _refuse_description(lines: list[str]) -> None:
    """Raise InputError if words in lower case come before residues in upper case, as where a header was wrapped."""
    if len(lines) > 1 and _PROSE.search(lines[0]) and " " not in lines[-1] and lines[-1].isupper():
        raise InputError(f"{lines[0][:40]!r} is not a sequence; a description belongs on the header's line")
