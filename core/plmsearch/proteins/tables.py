"""This module reads the tables that users bring, with tabs, commas, semicolons or spaces between their cells."""

import csv
import re
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from plmsearch.errors import InputError
from plmsearch.runtime.text import MAX_LINE_CHARACTERS, read_lines

HEAD_LINES = 200  # show the delimiter and the layout, even after a long title
TAB = "\t"
SPACE = " "

_FIRST_DELIMITER = re.compile(r'(?:"[^"]*"|[^,; ]*)(?: *([,;])|( ))')


class Row(NamedTuple):
    """A row of a table. Its cells have no quotes or spaces around them."""

    line_number: int
    cells: list[str]


class Table:
    """A table that is read once from start to end, so that it may come from a pipe and be of any size.

    Iterating yields its rows, including any title and header. Blank lines are left out, and so are
    comments, which start with `#`. Cells may be quoted as in CSV.

    Parameters
    ----------
    path
        The file, plain or compressed.
    expected
        A test for each kind of cell that a row should have, such as a known id. Where a file has
        commas, semicolons and spaces alike, the delimiter is the one that sets such cells apart.
    on_comment
        Is called with each comment when the reading comes to it.

    Attributes
    ----------
    head
        The first rows, from which a caller can tell the layout. Iterating yields them too.

    Examples
    --------
    >>> table = Table(Path("proteins.csv"))
    >>> column = table.find_column("organism", "species")
    >>> organisms = {cells[0]: cells[column] for _, cells in table}
    """

    def __init__(
        self,
        path: Path,
        expected: Sequence[Callable[[str], bool]] = (),
        on_comment: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.path = path
        self._expected = expected
        self._on_comment = on_comment
        self._lines = enumerate(read_lines(path), 1)
        self._read_ahead = self._first_lines()  # to be parsed before any more of `_lines`
        first_lines = [line for _, line in self._read_ahead]
        self._comments = [line for line in first_lines if line.startswith("#")]
        self._delimiter = self._choose_delimiter([line for line in first_lines if not line.startswith("#")])
        self.head: list[Row] = []
        while self._read_ahead:
            if row := self._parse(*self._read_ahead.popleft()):
                self.head.append(row)

    def __iter__(self) -> Iterator[Row]:
        yield from self.head
        for line_number, line in self._remaining_lines():
            if row := self._parse(line_number, line):
                yield row

    def find_column(self, *names: str) -> int | None:
        """Return the index of the column that has one of these names, in any case, or None if there is none.

        The header may be below a title, and may be a comment, as eggNOG-mapper's and Bakta's are.
        """
        wanted = {name.casefold() for name in names}
        commented = [_split(line.lstrip("# "), self._delimiter) for line in reversed(self._comments)]
        for cells in chain(commented, (row.cells for row in self.head)):
            for column, cell in enumerate(cells):
                if cell.casefold() in wanted and sum(map(bool, cells)) > 1:
                    return column
        return None

    @property
    def has_row_numbers(self) -> bool:
        """Whether the first column has no name and holds only numbers, as R and pandas write it."""
        if len(self.head) < 2:
            return False
        header, *rows = (row.cells for row in self.head)
        is_unnamed = not header[0] or len(header) == len(rows[0]) - 1
        return is_unnamed and all(cells[0].isdigit() for cells in rows)

    def _first_lines(self) -> deque[tuple[int, str]]:
        """Read the numbered lines of the head, from the first that is not blank."""
        lines: deque[tuple[int, str]] = deque()
        characters = 0
        for line_number, line in self._lines:
            if line.strip() or lines:
                lines.append((line_number, line))
                characters += len(line)
            if len(lines) == HEAD_LINES or characters > MAX_LINE_CHARACTERS:
                break
        return lines

    def _remaining_lines(self) -> Iterator[tuple[int, str]]:
        """Yield the numbered lines that have not been parsed, also those that are put back meanwhile."""
        while True:
            numbered = self._read_ahead.popleft() if self._read_ahead else next(self._lines, None)
            if numbered is None:
                return
            yield numbered

    def _choose_delimiter(self, lines: list[str]) -> str:
        """Return a tab if half of the lines have one, and otherwise what best sets the expected cells apart.

        A tie goes to the delimiter that most often follows the first word, as that is usually an id.
        """
        lines = [line.strip(" \n") for line in lines if line.strip()]
        if 2 * sum(TAB in line for line in lines) >= len(lines):
            return TAB
        matches = filter(None, map(_FIRST_DELIMITER.match, lines))
        after_first_word = Counter(match[1] or match[2] for match in matches)

        def merit(delimiter: str) -> tuple[int, int]:
            rows = [_split(line, delimiter) for line in lines if delimiter in line]
            passed_tests = sum(any(map(test, cells)) for cells in rows for test in self._expected)
            return passed_tests, after_first_word[delimiter]

        return max(SPACE, ",", ";", key=merit)

    def _parse(self, line_number: int, line: str) -> Row | None:
        """Return the row that starts on this line, or None for a comment or a row with nothing in it."""
        line = line.lstrip("\ufeff")  # files joined by `cat` have a byte-order mark in the middle
        if line.isspace():
            return None
        if line.startswith("#"):
            self._on_comment(line)
            return None
        delimiter = self._delimiter
        if delimiter not in line:  # a title, a row that was typed in, or one from another table
            delimiter = self._choose_delimiter([line])
        cells = self._split_quoted(line_number, line, delimiter) if '"' in line else _split(line, delimiter)
        return Row(line_number, cells) if any(cells) else None

    def _split_quoted(self, line_number: int, line: str, delimiter: str) -> list[str]:
        """Return the cells of a row that has quotes, which may go on over the following lines."""
        continuation: list[tuple[int, str]] = []

        def lines_of_row() -> Iterator[str]:
            if delimiter == SPACE:
                yield SPACE.join(line.split())
                return
            yield re.sub(f'" +(?={delimiter}|$)', '"', line)  # the csv module refuses padding after a quote
            characters = len(line)
            for numbered in self._remaining_lines():
                continuation.append(numbered)
                characters += len(numbered[1])
                if characters > MAX_LINE_CHARACTERS:
                    return
                yield numbered[1]

        try:
            cells = next(csv.reader(lines_of_row(), delimiter=delimiter, skipinitialspace=True, strict=True))
        except csv.Error as error:
            if delimiter not in (TAB, SPACE):
                raise InputError(f"{self.path}: line {line_number}: a quote is not closed properly ({error})") from None
            # InterProScan and HMMER quote nothing, so a quote there is part of a description.
            self._read_ahead.extendleft(reversed(continuation))
            return _split(line, delimiter)
        return [cell.strip() for cell in cells]


def read_rows(path: Path) -> Iterator[Row]:
    """Yield the rows of a table, each as its line number and its cells."""
    yield from Table(path)


def _split(line: str, delimiter: str) -> list[str]:
    """Return the cells of a line in which no delimiter is quoted."""
    cells = line.split() if delimiter == SPACE else line.split(delimiter)
    if '"' in line or "'" in line:
        return [_unquote(cell.strip()) for cell in cells]
    return [cell.strip() for cell in cells]


def _unquote(cell: str) -> str:
    is_quoted = len(cell) > 1 and cell[0] == cell[-1] and cell[0] in "\"'"
    return cell[1:-1] if is_quoted else cell
