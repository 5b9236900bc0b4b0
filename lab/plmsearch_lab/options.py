"""This module declares the options that `train` and `evaluate` share."""

from collections.abc import Callable
from pathlib import Path

import click

from plmsearch_gateway.cli import options

FOLDER = click.Path(file_okay=False, path_type=Path)


def _expand_home(_context: click.Context, _option: click.Parameter, folder: Path) -> Path:
    return folder.expanduser()


def _prepare_report_folder(_context: click.Context, _option: click.Parameter, folder: Path | None) -> Path | None:
    """Fail now, and not after hours of work, if the report could not be drawn or its folder made."""
    if folder:
        options.require_extra("evaluate", "matplotlib", "sklearn")
        folder.mkdir(parents=True, exist_ok=True)
    return folder


cache_folder = click.option(
    "--cache",
    "cache_folder",
    type=FOLDER,
    default="~/.cache/plmsearch",
    callback=_expand_home,
    help="Where slow results are kept, so that an interrupted run resumes.",
)


def report_folder(required: bool = False) -> Callable[[options.F], options.F]:
    """Return the `--output` option of a command that writes a report."""
    return click.option(
        "-o",
        "--output",
        type=FOLDER,
        required=required,
        callback=_prepare_report_folder,
        help="A folder for report.html and figures.json.",
    )
