"""Where results go."""

import logging
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import BinaryIO

from plmsearch.errors import InputError
from plmsearch.hits import Result
from plmsearch_gateway.formats import Format
from plmsearch_gateway.formats.text import printable

log = logging.getLogger(__name__)

MOST_NAMED = 10  # queries in a warning

Write = Callable[[Result], None]


@contextmanager
def opened(path: Path, inputs: Iterable[str | Path | None]) -> Iterator[BinaryIO]:
    """Standard output for `-`, or a file that gets its name only if the block succeeds."""
    from plmsearch.runtime.files import atomic_write

    if str(path) == "-":
        yield sys.stdout.buffer
        return
    if path.is_dir():
        raise InputError(f"{path}: is a folder; name a file")
    for source in inputs:
        if source and path.is_file() and path.resolve().is_relative_to(Path(source).resolve()):
            raise InputError(f"{path}: is an input, and would be overwritten")
    with atomic_write(path) as partial, partial.open("wb") as file:
        yield file


@contextmanager
def destination(path: Path, inputs: Iterable[str | Path | None], chosen: Format, queries: int) -> Iterator[Write]:
    """Writes each result as it comes."""
    if chosen.own_files and (queries > 1 or path.is_dir()):
        if str(path) == "-":
            raise InputError(f"each query needs a {chosen.own_files} file of its own; name a folder with -o")
        with _file_for_each(path, chosen) as write:
            yield write
        return

    def send(text: str) -> None:
        file.write(text.encode())
        file.flush()

    with opened(path, inputs) as file:
        heads = iter([chosen.head])  # with the first result, so that an early failure writes nothing
        yield lambda result: send(next(heads, "") + chosen.render(result))
        send(chosen.tail)


@contextmanager
def _file_for_each(folder: Path, chosen: Format) -> Iterator[Write]:
    from plmsearch.runtime.files import atomic_folder

    def write(result: Result) -> None:
        stem = re.sub(r"^[.-]|[^\w.-]", "_", result.query.id[:100], flags=re.ASCII)
        paths = (partial / f"{stem}{f'.{n}' * (n > 1)}{chosen.own_files}" for n in count(1))
        next(path for path in paths if not path.exists()).write_text(chosen.render(result), encoding="utf-8")

    with atomic_folder(folder) as partial:
        yield write


def write_results(results: Iterable[Result], write: Write, doing: str, residues: int, output: Path) -> None:
    """With progress, unless they go to the terminal."""
    from plmsearch.runtime.progress import progress

    if not (str(output) == "-" and sys.stdout.isatty()):
        results = progress(results, doing, residues, lambda result: len(result.query.sequence))
    saturated = []
    revisions: dict[str, None] = {}
    for result in results:
        write(result)
        revisions[result.revision] = None
        if result.saturated:
            saturated.append(printable(result.query.id))
    if any(revisions):
        log.info("database revision %s", ", then ".join(revisions))
    if saturated:
        others = f" and {len(saturated) - MOST_NAMED:,} more queries" if saturated[MOST_NAMED:] else ""
        log.warning(
            "most candidates were significant for %s; search deeper with a higher --candidates, or --exhaustive",
            ", ".join(saturated[:MOST_NAMED]) + others,
        )
