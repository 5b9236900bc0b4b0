"""This module runs the benchmarks of speed by name."""

from collections.abc import Callable
from pathlib import Path

import click

from benchmarks import alignment, commands, embedding, index, load
from benchmarks.work import Work
from plmsearch.model.model import Model
from plmsearch.model.shipped import DEFAULT_MODEL
from plmsearch_gateway.wiring import Services

BENCHMARKS: dict[str, Callable[[Work], None]] = {
    "embed": embedding.run,
    "embed-avx2": embedding.with_avx2,
    "align": alignment.run,
    "scope": commands.scope,
    "interfaces": commands.interfaces,
    "index": index.run,
    "large": commands.large,
    "overload": load.overload,
    "soak": load.soak,
}


@click.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("folder", metavar="WORK", type=Path)
@click.argument("names", metavar="NAME...", nargs=-1, type=click.Choice(list(BENCHMARKS)))
def main(data: Path, folder: Path, names: tuple[str, ...]) -> None:
    """Print speeds, and fail only if a result is wrong. With no NAME all benchmarks run, which takes an hour."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in names or BENCHMARKS:
        with Services([Model.load(DEFAULT_MODEL)]) as services:
            BENCHMARKS[name](Work(data, folder, services))


if __name__ == "__main__":
    main()
