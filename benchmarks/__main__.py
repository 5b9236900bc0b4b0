"""Prints speeds, and fails only if a result is wrong. With no NAME it runs them all, which takes an hour."""

from pathlib import Path

import click

from benchmarks import alignment, commands, embedding, index, load
from benchmarks.work import Work
from plmsearch.model.model import Model
from plmsearch.model.shipped import DEFAULT_MODEL
from plmsearch_gateway.wiring import Services

BENCHMARKS = {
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


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("folder", metavar="WORK", type=Path)
@click.argument("names", metavar="NAME...", nargs=-1, type=click.Choice(list(BENCHMARKS)))
def main(data: Path, folder: Path, names: tuple[str, ...]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in names or BENCHMARKS:
        with Services([Model.load(DEFAULT_MODEL)]) as local:
            BENCHMARKS[name](Work(data, folder, local))


main()
