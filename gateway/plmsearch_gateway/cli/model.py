"""`plmsearch model`."""

import logging
from pathlib import Path

import click

from plmsearch.model.shipped import DEFAULT_MODEL, shipped_models

log = logging.getLogger(__name__)


@click.group()
def model() -> None:
    """Prepare models for a machine with no network."""


@model.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--model",
    "names",
    metavar="NAME",
    multiple=True,
    default=[DEFAULT_MODEL],
    help=f"{', '.join(shipped_models())}, or a folder. Repeatable.",
)
def download(folder: Path, names: tuple[str, ...]) -> None:
    """Put a model's backbone in FOLDER. Where PLMSEARCH_MODELS names it, or a copy, nothing is downloaded."""
    from plmsearch.model.backbone import OFFLINE_FOLDER
    from plmsearch.model.model import Model

    for backbone in [Model.load(name).backbone for name in names]:
        backbone.copy_to(folder)
    log.info("%s is ready; to use it, set %s=%s", folder, OFFLINE_FOLDER, folder.resolve())
