"""This module sends a command's results where `-o` says: to standard output, a file or a folder of files."""

import logging
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, cast

import click

from plmsearch.columns import COLUMNS
from plmsearch.errors import InputError
from plmsearch.hits import Result
from plmsearch_gateway import formats
from plmsearch_gateway.cli import options
from plmsearch_gateway.cli.standard_output import StandardOutput
from plmsearch_gateway.formats import Format

log = logging.getLogger(__name__)

STANDARD_OUTPUT = Path("-")
MAX_NAMED_QUERIES = 10  # in a warning, which should stay one line
MAX_FILE_STEM = 100  # characters of a query's id, well within what file systems allow

WriteResult = Callable[[Result], None]
Inputs = Iterable[str | Path | None]  # the files and folders that a command reads; None for one that was not given


@dataclass(frozen=True)
class OutputOptions:
    """The options that say where results go, and in which format."""

    path: Path
    format_name: str
    columns: str | None
    header: bool

    def choose_format(self, *, extra: tuple[str, ...] = (), aligned: bool = True) -> Format:
        """Return the format that these options ask for. `formats.choose` describes the parameters."""
        return formats.choose(self.format_name, self.columns, extra=extra, aligned=aligned, header=self.header)


output_options = options.grouped(
    "output",
    OutputOptions,
    click.option("-o", "--output", "path", type=options.OUTPUT, default="-", help="Where the results go."),
    click.option(
        "--format", "format_name", type=click.Choice(formats.NAMES), default="m8", help="How they are written."
    ),
    click.option(
        "--format-output",
        "columns",
        metavar="COLUMNS",
        help=f"The columns of m8, blast6 or jsonl, with commas or spaces between: {' '.join(COLUMNS)}. "
        "BLAST's and DIAMOND's names work too.",
    ),
    click.option("--header", is_flag=True, help="Start m8 or blast6 with a row of the columns' names."),
)


def open_file(path: Path, inputs: Inputs) -> AbstractContextManager[BinaryIO]:
    """Open standard output for `-`, or else a file that gets its content only if the block succeeds."""
    from plmsearch.runtime.files import open_output

    if path == STANDARD_OUTPUT:
        return cast(BinaryIO, StandardOutput())
    _check_output(path, inputs)
    return open_output(path)


def _check_output(path: Path, inputs: Inputs) -> None:
    """Raise InputError if `path` is a folder, is one of the inputs, or is a file within one."""
    if path.is_dir():
        raise InputError(f"{path}: is a folder; name a file")
    for source in inputs:
        if source and path.is_file() and path.resolve().is_relative_to(Path(source).resolve()):
            raise InputError(f"{path}: is an input, and would be overwritten")


def open_results(
    path: Path, inputs: Inputs, result_format: Format, query_count: int
) -> AbstractContextManager[WriteResult]:
    """Return a context that gives a function to write each result with, as soon as it comes."""
    if result_format.query_file_suffix and (query_count > 1 or path.is_dir()):
        return _file_for_each_query(path, result_format)
    return _one_file(path, inputs, result_format)


@contextmanager
def _one_file(path: Path, inputs: Inputs, result_format: Format) -> Iterator[WriteResult]:
    unwritten_head = result_format.head  # it waits for the first result, so that an early failure writes nothing

    def write(text: str) -> None:
        nonlocal unwritten_head
        file.write((unwritten_head + text).encode())
        file.flush()
        unwritten_head = ""

    with open_file(path, inputs) as file:
        yield lambda result: write(result_format.render(result))
        write(result_format.tail)


@contextmanager
def _file_for_each_query(folder: Path, result_format: Format) -> Iterator[WriteResult]:
    from plmsearch.runtime.files import atomic_folder

    suffix = result_format.query_file_suffix
    if folder == STANDARD_OUTPUT:
        raise InputError(f"each query needs a {suffix} file of its own; name a folder with -o")

    def write(result: Result) -> None:
        path = _unused_path(partial_folder, result.query.id, suffix)
        path.write_text(result_format.render(result), encoding="utf-8")

    with atomic_folder(folder) as partial_folder:
        yield write


def _unused_path(folder: Path, query_id: str, suffix: str) -> Path:
    """Return a new path in `folder` that is named after a query. No id can hide the file or lead out of the folder."""
    stem = re.sub(r"^[.-]|[^\w.-]", "_", query_id[:MAX_FILE_STEM], flags=re.ASCII)
    path = folder / f"{stem}{suffix}"
    number = 1
    while path.exists():
        number += 1
        path = folder / f"{stem}.{number}{suffix}"
    return path


def with_progress(results: Iterable[Result], activity: str, residue_count: int, path: Path) -> Iterable[Result]:
    """Return the results, and show progress as they are read, unless they themselves go to the terminal."""
    from plmsearch.runtime.progress import progress

    if path == STANDARD_OUTPUT and sys.stdout.isatty():
        return results
    return progress(results, activity, residue_count, lambda result: len(result.query.sequence))


def write_results(results: Iterable[Result], write: WriteResult) -> None:
    """Write each result. Then log which revisions were searched, and which queries need a deeper search."""
    revisions: list[str] = []
    saturated_ids = []
    for result in results:
        write(result)
        if result.revision and result.revision not in revisions:
            revisions.append(result.revision)
        if result.saturated:
            saturated_ids.append(result.query.id)
    if revisions:
        log.info("database revision %s", ", then ".join(revisions))
    if saturated_ids:
        _advise_deeper_search(saturated_ids)


def _advise_deeper_search(query_ids: list[str]) -> None:
    named = ", ".join(query_ids[:MAX_NAMED_QUERIES])
    if len(query_ids) > MAX_NAMED_QUERIES:
        named += f" and {len(query_ids) - MAX_NAMED_QUERIES:,} more queries"
    log.warning(
        "most candidates were significant for %s; search deeper with a higher --candidates, or --exhaustive", named
    )
