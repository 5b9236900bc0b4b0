"""This module reads users' text files, plain or compressed, in bounded memory."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from xopen import xopen

from plmsearch.errors import InputError

STANDARD_INPUT = "-"
BLOCK_CHARACTERS = 2**18  # enough that the work done once for each block costs nothing
MAX_LINE_CHARACTERS = 1_000_000  # far above any row of a table, and a small part of any machine's memory

_NOT_TEXT = re.compile("[\0\udc80-\udcff]")  # the decoder gives a byte that is not UTF-8 as one of these surrogates


def read_blocks(path: Path, name: str | None = None) -> Iterator[str]:
    """Yield the text of a UTF-8 file in blocks of `BLOCK_CHARACTERS`, of which only the last may be shorter.

    The file may be compressed, or a pipe, and `-` is standard input. Every kind of line ending is
    given as a line feed. Errors call the file `name`, or by its path if there is no name.
    """
    name = name or str(path)
    source = sys.stdin.buffer if str(path) == STANDARD_INPUT else path
    line_number = 1
    with _read_errors(name), xopen(source, "rt", encoding="utf-8-sig", errors="surrogateescape", threads=0) as file:
        while block := file.read(BLOCK_CHARACTERS):
            _check_text(block, name, line_number)
            line_number += block.count("\n")
            yield block.replace("\xa0", " ")  # text that is pasted from a web page has no-break spaces


def read_lines(path: Path, name: str | None = None) -> Iterator[str]:
    """Yield the lines of a file, each with a line feed. The file is read as by `read_blocks`."""
    line_count = 0
    unfinished = ""
    for block in read_blocks(path, name):
        lines = (unfinished + block).split("\n")
        if len(lines[0]) > MAX_LINE_CHARACTERS:  # the others lie within the block, which is shorter
            limit = f"the limit of {MAX_LINE_CHARACTERS:,} characters"
            raise InputError(f"{name or path}: line {line_count + 1} is over {limit}")
        unfinished = lines.pop()
        line_count += len(lines)
        for line in lines:
            yield line + "\n"
    if unfinished:
        yield unfinished + "\n"


def _check_text(block: str, name: str, first_line: int) -> None:
    """Raise InputError, naming the line, if the block came from a binary file or another encoding."""
    if block.isascii() and "\0" not in block:
        return
    if match := _NOT_TEXT.search(block):
        line_number = first_line + block.count("\n", 0, match.start())
        problem = "has a zero byte" if match[0] == "\0" else "is not UTF-8 text"
        raise InputError(f"{name}: line {line_number} {problem}; save the file as plain text in UTF-8")


@contextmanager
def _read_errors(name: str) -> Iterator[None]:
    """Turn a failure to open or decompress a file into an InputError that names it."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # each of the decompressors that xopen may choose has an error class of its own
        raise InputError(f"{name}: {getattr(error, 'strerror', None) or error}") from None
