"""This module defines `Record`, a protein, and is the one place where a sequence is cleaned and checked."""

import re
import string
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from plmsearch.errors import InputError
from plmsearch.runtime.terminal import printable

T = TypeVar("T")

MAX_RESIDUES = 50_000  # above the longest known proteins (45,000), and few enough for one gRPC message of codes
MAX_HEADER_CHARACTERS = 200_000  # NCBI's nr joins the headers of all identical proteins
MAX_ID_SHOWN = 60  # characters of an id in a message
NUCLEOTIDE_SAMPLE = 10_000  # residues at the start of the input, which tell whether it is DNA
MIN_NUCLEOTIDES = 20  # fewer letters than this can well be a peptide
MAX_AMBIGUOUS_SHARE = 0.1  # of the letters of DNA, not counting N

IS_NUCLEOTIDES = "is DNA or RNA; translate it to protein"

_UPPER_CASE = str.maketrans(string.ascii_lowercase, string.ascii_uppercase)
_NOT_A_RESIDUE = re.compile(r"[^A-Z*]")
_NOT_A_NUCLEOTIDE = re.compile(r"[^ACGTUNRYSWKMBDHVX]")  # the letters after N are ambiguity codes


@dataclass(frozen=True, slots=True)
class Record:
    """A protein, which is cleaned and checked as it is made.

    Parameters
    ----------
    header
        The FASTA header without its `>`. Its first word is the protein's id.
    sequence
        The residues, in either case. White space, alignment gaps and a final stop are removed. Any
        letter is a residue, and an inner stop keeps its position as `*`.
    families
        The protein's Pfam accessions without their versions, if they are known.

    Raises
    ------
    InputError
        If the header or the sequence is empty or too long, or the sequence has a stray character.

    Examples
    --------
    >>> record = Record("P0AC62 Glutaredoxin 3", "manv-eiytk*")
    >>> record.id, record.sequence
    ('P0AC62', 'MANVEIYTK')
    """

    header: str
    sequence: str
    families: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        header = self.header.strip()
        if not header:
            raise InputError("the header is empty, so the protein has no id")
        if len(header) > MAX_HEADER_CHARACTERS:
            raise InputError(f"the header is over the limit of {MAX_HEADER_CHARACTERS:,} characters")
        object.__setattr__(self, "header", header)
        object.__setattr__(self, "sequence", check_sequence(clean_sequence(self.sequence)))
        object.__setattr__(self, "families", tuple(sorted(set(self.families))))

    @property
    def id(self) -> str:
        """The first word of the header."""
        return header_id(self.header)


def header_id(header: str) -> str:
    """Return the first word of a header."""
    return header.split(maxsplit=1)[0]


def header_description(header: str) -> str:
    """Return what follows the id in a header, which may be nothing."""
    return "".join(header.split(maxsplit=1)[1:])


def record_length(record: Record) -> int:
    """Return the number of residues in a record."""
    return len(record.sequence)


def record_label(number: int, header: str) -> str:
    """Return the words by which a message names a record, such as `record 3 (P0AC62)`."""
    if not header.strip():
        return f"record {number}"
    return f"record {number} ({printable(header_id(header)[:MAX_ID_SHOWN])})"


def clean_sequence(sequence: str) -> str:
    """Return the sequence in upper case, without white space, alignment gaps or a final stop.

    A dot is a stop, as gffread writes it. It is a gap in a sequence that has a dash or three dots in
    a row, since that comes from an alignment.
    """
    letters = "".join(sequence.split())
    if "." in letters:
        is_aligned = "-" in letters or "..." in letters
        letters = letters.replace(".", "" if is_aligned else "*")
    letters = letters.replace("-", "").rstrip("*")
    # `upper` is the faster, but would turn a stray character such as ß into residues.
    return letters.upper() if letters.isascii() else letters.translate(_UPPER_CASE)


def check_sequence(sequence: str) -> str:
    """Return the sequence if it is clean and within the limit, and otherwise raise InputError."""
    if not sequence:
        raise InputError("the sequence is empty")
    if len(sequence) > MAX_RESIDUES:
        if is_nucleotides(sequence):
            raise InputError(f"the sequence {IS_NUCLEOTIDES}")
        raise InputError(f"{len(sequence):,} residues is over the limit of {MAX_RESIDUES:,}")
    if stray := _NOT_A_RESIDUE.search(sequence):
        raise InputError(f"{stray[0]!r} at position {stray.start() + 1} is not an amino acid")
    return sequence


def is_nucleotides(sequence: str) -> bool:
    """Return whether a cleaned sequence is DNA or RNA rather than protein."""
    if len(sequence) < MIN_NUCLEOTIDES or _NOT_A_NUCLEOTIDE.search(sequence):
        return False
    base_counts = [sequence.count(base) for base in "ACGTU"]
    unknown_count = sequence.count("N")
    if unknown_count > MAX_RESIDUES:  # a chromosome may start with millions
        return True
    ambiguous_count = len(sequence) - sum(base_counts) - unknown_count
    has_four_bases = base_counts.count(0) <= 1  # a repeat such as poly-GA is a protein
    return has_four_bases and ambiguous_count < MAX_AMBIGUOUS_SHARE * len(sequence)


def refuse_nucleotides(source: str, records: Iterable[Record]) -> None:
    """Raise InputError if the first records, taken together, are DNA or RNA. The message starts with `source`."""
    sample = next(batched(records, NUCLEOTIDE_SAMPLE, record_length), [])
    if is_nucleotides("".join(record.sequence for record in sample)):
        raise InputError(f"{source}: {record_label(1, sample[0].header)} {IS_NUCLEOTIDES}")


def batched(items: Iterable[T], budget: int, size: Callable[[T], int]) -> Iterator[list[T]]:
    """Yield lists of consecutive items whose sizes sum to at most `budget`. A larger item goes alone."""
    batch: list[T] = []
    batch_size = 0
    for item in items:
        item_size = size(item)
        if batch and batch_size + item_size > budget:
            yield batch
            batch = []
            batch_size = 0
        batch.append(item)
        batch_size += item_size
    if batch:
        yield batch
