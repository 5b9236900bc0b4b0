"""Proteins as users give them, and the one place where a sequence is cleaned and checked."""

import re
import string
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from plmsearch.errors import InputError

T = TypeVar("T")

# Above the longest known proteins (45,000), and small enough for its codes to fit one gRPC message.
MAX_RESIDUES = 50_000
MAX_HEADER_CHARACTERS = 200_000
NUCLEOTIDE_SAMPLE = 10_000  # residues
SHORTEST_NUCLEOTIDE_SAMPLE = 20  # fewer letters than this can well be a peptide

_CLEANING = str.maketrans(string.ascii_lowercase, string.ascii_uppercase, "-.")
_NOT_A_RESIDUE = re.compile(r"[^A-Z*]")


@dataclass(frozen=True, slots=True)
class Record:
    """A protein. Any letter is a residue, and an inner `*` keeps its position."""

    header: str
    sequence: str
    families: tuple[str, ...] = ()  # Pfam accessions without their versions

    def __post_init__(self) -> None:
        header, sequence = self.header.strip(), clean_sequence(self.sequence)
        if not header:
            raise InputError("the header is empty, so the protein has no id")
        if len(header) > MAX_HEADER_CHARACTERS:
            raise InputError(f"the header is over the limit of {MAX_HEADER_CHARACTERS:,} characters")
        check_sequence(sequence)
        object.__setattr__(self, "header", header)
        object.__setattr__(self, "sequence", sequence)
        object.__setattr__(self, "families", tuple(sorted(set(self.families))))

    @property
    def id(self) -> str:
        return header_id(self.header)


def header_id(header: str) -> str:
    """A header's first word."""
    return header.split(maxsplit=1)[0]


def header_description(header: str) -> str:
    """What follows the id."""
    return "".join(header.split(maxsplit=1)[1:])


def clean_sequence(sequence: str) -> str:
    """Upper case, without white space, alignment gaps or a final stop."""
    return "".join(sequence.split()).translate(_CLEANING).rstrip("*")


def check_sequence(sequence: str) -> str:
    """The sequence, if it is clean and within the limit. Otherwise raises InputError."""
    if not sequence:
        raise InputError("the sequence is empty")
    if len(sequence) > MAX_RESIDUES:
        raise InputError(f"{len(sequence):,} residues is over the limit of {MAX_RESIDUES:,}")
    if wrong := _NOT_A_RESIDUE.search(sequence):
        raise InputError(f"{wrong[0]!r} at position {wrong.start() + 1} is not an amino acid")
    return sequence


def refuse_nucleotides(source: str, records: Iterable[Record]) -> None:
    """Raise InputError if the first records, taken together, are DNA or RNA."""
    sample = next(batched(records, NUCLEOTIDE_SAMPLE, record_length))
    letters = "".join(record.sequence for record in sample)
    others = re.sub("[ACGTUN]", "", letters)
    if (
        len(letters) >= SHORTEST_NUCLEOTIDE_SAMPLE
        and len(others) < len(letters) / 10
        and set(others) <= set("RYSWKMBDHVX")  # ambiguity codes
        and len(set(letters) & set("ACGTU")) >= 4  # a repeat such as poly-GA is a protein
    ):
        raise InputError(f"{source}: {record_label(1, sample[0].header)} is DNA or RNA; translate it to protein")


def record_label(number: int, header: str) -> str:
    """How a message names a record."""
    return f"record {number} ({header_id(header)[:60]})" if header.strip() else f"record {number}"


def batched(items: Iterable[T], budget: int, size: Callable[[T], int]) -> Iterator[list[T]]:
    """Consecutive items whose sizes sum to at most `budget`. A larger item goes alone."""
    batch: list[T] = []
    total = 0
    for item in items:
        total += (own := size(item))
        if batch and total > budget:
            yield batch
            batch, total = [], own
        batch.append(item)
    if batch:
        yield batch


def record_length(record: Record) -> int:
    return len(record.sequence)
