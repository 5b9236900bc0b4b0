"""This module defines `plmsearch createdb` and `plmsearch db`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from plmsearch.errors import InputError
from plmsearch.model.shipped import DEFAULT_MODEL
from plmsearch_gateway.cli import options

if TYPE_CHECKING:
    from plmsearch.database.database import Database
    from plmsearch_gateway.build.parts import BuildInputs, BuildWorkers

log = logging.getLogger(__name__)

MAX_SHARDS = 999  # a part's name has three digits for its shard


@click.command()
@click.argument("fasta", nargs=-1, required=True)
@click.argument("db", type=Path)
@options.families
@options.clan_table
@options.skip_invalid
@click.option(
    "--shards", type=click.IntRange(1, MAX_SHARDS), default=1, metavar="N", help="Parts that can be served apart."
)
@click.option("--shard", type=click.IntRange(0), metavar="I", help="Build only this one, counted from 0.")
@options.gateway
@options.model
@options.hardware
@options.quiet
def createdb(
    fasta: tuple[str, ...],
    db: Path,
    pfam: Path | None,
    annotations: Path | None,
    clan_table: Path | None,
    skip_invalid: bool,
    shards: int,
    shard: int | None,
    gateway: options.Gateway | None,
    model: str | None,
    device: str | None,
    threads: int | None,
) -> None:
    """Embed the proteins of FASTA files into the database folder DB.

    The same command carries on after an interruption, and repairs a database that is damaged.
    """
    from plmsearch.model.model import Model
    from plmsearch.proteins.annotations import Annotations
    from plmsearch.proteins.clans import ClanTable
    from plmsearch.proteins.fasta import Fasta
    from plmsearch_gateway.build.build import build, build_shard, model_to_build_with
    from plmsearch_gateway.build.parts import BuildInputs

    if shard is not None and shard >= shards:
        raise InputError(f"--shard must be from 0 to {shards - 1}, one less than --shards")
    fastas = [Fasta(path, skip_invalid=skip_invalid) for path in fasta]
    clans = ClanTable.read(clan_table) if clan_table else ClanTable()
    table = Annotations.read(annotations, fastas, clans) if annotations else None
    inputs = BuildInputs(
        fastas, model_to_build_with(db, Model.load(model or DEFAULT_MODEL)), table, pfam, clans, shards
    )
    with _workers(inputs, gateway, device, threads) as workers:
        database = build(db, inputs, workers) if shard is None else build_shard(db, inputs, workers, shard)
    if database:
        _announce(database)
    else:
        log.info("%s: shard %s is built; the database opens when the last one is", db, shard)


@click.group()
def db() -> None:
    """Look at a database, check it, or add to it."""


@db.command()
@click.argument("db", type=Path)
def info(db: Path) -> None:
    """Show what the database folder DB holds."""
    from plmsearch.database.database import Database
    from plmsearch.database.manifest import FORMAT

    database = Database(db)
    model = database.model
    manifest = database.manifest
    facts = {
        "name": database.name,
        "proteins": len(database),
        "residues": database.residue_count,
        "annotated proteins": int((database.families.lengths > 0).sum()),
        "clans": len(database.clan_members),
        "model": f"{model.name} ({model.fingerprint})",
        "backbone": model.backbone.source,
        "shards": database.shards,
        "segments": len(manifest.segments),
        "graphs": sum(map(len, manifest.graphs)),
        "bytes": sum(file["bytes"] for file in manifest.files.values()),
        "format": FORMAT,
        "revision": database.revision,
    }
    for name, value in facts.items():
        click.echo(f"{name + ':':<20}{value}")


@db.command()
@click.argument("db", type=Path)
@options.quiet
def verify(db: Path) -> None:
    """Read every file of DB, and name those that are missing or damaged."""
    from plmsearch_gateway.build import repair

    revision, file_count = repair.verify(db)
    click.echo(f"{db}: all {file_count:,} files of revision {revision} are whole")


@db.command()
@click.argument("db", type=Path)
@click.argument("fasta", nargs=-1, required=True)
@options.families
@click.option(
    "--clan-table", type=options.FILE, metavar="TSV", help="Pfam-A.clans.tsv, if --annotations has families by name."
)
@options.skip_invalid
@options.gateway
@options.hardware
@options.quiet
def add(
    db: Path,
    fasta: tuple[str, ...],
    pfam: Path | None,
    annotations: Path | None,
    clan_table: Path | None,
    skip_invalid: bool,
    gateway: options.Gateway | None,
    device: str | None,
    threads: int | None,
) -> None:
    """Add the proteins of FASTA files to DB, which can be searched meanwhile.

    A protein that DB has with the same id and sequence is skipped. The same command carries on after an
    interruption, and repairs what it added if that is damaged.
    """
    from plmsearch.database.database import read_clan_table, read_model
    from plmsearch.database.manifest import Manifest
    from plmsearch.proteins.annotations import Annotations
    from plmsearch.proteins.clans import ClanTable
    from plmsearch.proteins.fasta import Fasta
    from plmsearch_gateway.build import build
    from plmsearch_gateway.build.parts import BuildInputs

    manifest = Manifest.read(db)  # the database itself may not open, if this addition is to be repaired
    model = read_model(db, manifest)
    clans = read_clan_table(db, manifest)
    names = ClanTable.read(clan_table) if clan_table else None  # a database keeps families' clans, but not their names
    if names and names != clans:
        log.warning("%s: gives only families' names here, as %s keeps the clans that it was made with", clan_table, db)
    fastas = [Fasta(path, skip_invalid=skip_invalid) for path in fasta]
    table = Annotations.read(annotations, fastas, names) if annotations else None
    inputs = BuildInputs(fastas, model, table, pfam, clans)
    with _workers(inputs, gateway, device, threads) as workers:
        _announce(build.add(db, inputs, workers))


@db.command()
@click.argument("db", type=Path)
def seal(db: Path) -> None:
    """Finish DB from shards that were built elsewhere and copied into it."""
    from plmsearch_gateway.build import build

    _announce(build.seal(db))


@contextmanager
def _workers(
    inputs: "BuildInputs", gateway: options.Gateway | None, device: str | None, threads: int | None
) -> "Iterator[BuildWorkers]":
    """Yield the workers for a build. Graphs are always built here, and a gateway only embeds."""
    from plmsearch_gateway.embedding import GatewayEmbedder
    from plmsearch_gateway.wiring import Services

    with Services([inputs.model], device=device, threads=threads, pfam=inputs.pfam) as services:
        if gateway:
            options.refuse("with --server; it is set where the embedder is served", device=device, pfam=inputs.pfam)
            with gateway.connect() as client:
                yield services.workers_with(GatewayEmbedder(client))
        else:
            # The embedder starts now, so that a wrong device or profile shows before anything is written.
            yield services.workers_with(services.embedder)


def _announce(database: "Database") -> None:
    sizes = f"{len(database):,} proteins, {database.residue_count:,} residues"
    log.info("%s: %s, revision %s", database.folder, sizes, database.revision)
