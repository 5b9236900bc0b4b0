"""This module defines `plmsearch train`, which the command line finds through an entry point."""

from pathlib import Path

import click

from plmsearch.errors import InputError
from plmsearch.model.shipped import DEFAULT_MODEL
from plmsearch_gateway.cli import options
from plmsearch_lab.options import FOLDER, cache_folder
from plmsearch_lab.training.recipes import RECIPES


@click.command()
@click.argument("data", nargs=-1, required=True, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("-o", "--output", type=FOLDER, required=True, help="The model's folder.")
@click.option("--model", type=click.Choice(list(RECIPES)), default=DEFAULT_MODEL, help="Whose recipe to follow.")
@click.option("--backbone", help="An ESM-2, ESM-1b or ProtT5 model, by hub name or folder. Needs --layer.")
@click.option(
    "--layer", "layers", type=click.IntRange(1), multiple=True, help="A layer for the heads to read. Repeatable."
)
@click.option("--steps", type=click.IntRange(40), help="Training steps.  [default: the recipe's]")
@click.option("--share", type=click.FloatRange(0.05, 1), help="Of the domains to train on.  [default: the recipe's]")
@click.option("--seed", type=click.IntRange(0), default=0)
@cache_folder
@options.hardware
@options.quiet
def train(
    data: tuple[Path, ...],
    output: Path,
    model: str,
    backbone: str | None,
    layers: tuple[int, ...],
    steps: int | None,
    share: float | None,
    seed: int,
    cache_folder: Path,
    device: str | None,
    threads: int | None,
) -> None:
    """Train a model's heads and calibration on the structures in the folders DATA.

    Each is the public training data, or holds PDB or mmCIF files and their labels.tsv.
    If it is interrupted, the same command carries on from the last finished stage.
    """
    if backbone and not layers:
        raise InputError("--backbone needs --layer; layers from a half to nine tenths of its depth work best")
    options.require_extra("train", "tmtools")
    from joblib import cpu_count

    from plmsearch.model.backbone import Backbone
    from plmsearch_embedder.hardware import Hardware
    from plmsearch_lab.cache import Cache
    from plmsearch_lab.training.train import TrainingSettings, train_model

    recipe = RECIPES[model]
    settings = TrainingSettings(
        name=output.resolve().name,
        backbone=Backbone(backbone).pinned() if backbone else Backbone(recipe.hub_name, recipe.revision),
        layers=tuple(sorted(set(layers))) or recipe.layers,
        steps=steps or recipe.steps,
        share=share or recipe.share,
        seed=seed,
    )
    trained_model = train_model(settings, data, Cache(cache_folder), Hardware.choose(device), threads or cpu_count())
    trained_model.write(output)
