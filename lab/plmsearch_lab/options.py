"""What `train` and `evaluate` share on the command line."""

from collections.abc import Callable
from pathlib import Path

import click

from plmsearch_gateway.cli import options

cache = click.option(
    "--cache",
    type=click.Path(file_okay=False, path_type=Path),
    default="~/.cache/plmsearch",
    callback=lambda _, __, folder: folder.expanduser(),
    help="Where slow results are kept, so that an interrupted run resumes.",
)


def report_folder(required: bool = False) -> Callable[[options.F], options.F]:
    def made(_: click.Context, __: click.Parameter, folder: Path | None) -> Path | None:
        if folder:
            options.require_extra("evaluate", "matplotlib", "sklearn")
            folder.mkdir(parents=True, exist_ok=True)
        return folder

    kind = click.Path(file_okay=False, path_type=Path)
    return click.option(
        "-o", "--output", type=kind, required=required, callback=made, help="A folder for report.html and figures.json."
    )
