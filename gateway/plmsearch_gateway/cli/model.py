"""This module defines `plmsearch model`, which prepares models for a machine with no network."""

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
    """Download a model's backbone, which is its protein language model, into FOLDER.

    Copy the folder to the other machine, and set PLMSEARCH_MODELS to it there. Nothing is then downloaded.
    """
    from plmsearch.model.backbone import OFFLINE_FOLDER
    from plmsearch.model.model import Model

    backbones = [Model.load(name).backbone for name in names]  # a wrong name shows before any download
    for backbone in backbones:
        backbone.copy_to(folder)
    log.info("%s is ready; to use it, set %s=%s", folder, OFFLINE_FOLDER, folder.resolve())
