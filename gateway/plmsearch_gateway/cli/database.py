"""`plmsearch createdb` and `plmsearch db`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from plmsearch.errors import InputError, StateError
from plmsearch.model.shipped import DEFAULT_MODEL
from plmsearch_gateway.cli import options
from plmsearch_gateway.cli.engine import connect

if TYPE_CHECKING:
    from plmsearch.database.database import Database
    from plmsearch.model.model import Model
    from plmsearch_gateway.build.parts import BuildWorkers

log = logging.getLogger(__name__)


@click.command()
@click.argument("fasta", nargs=-1, required=True)
@click.argument("db", type=Path)
@options.families
@options.clan_table
@click.option("--shards", type=click.IntRange(1, 999), default=1, metavar="N", help="Parts that can be served apart.")
@click.option("--shard", type=click.IntRange(0), metavar="I", help="Build only this one, counted from 0.")
@options.server
@options.model
@options.hardware
@options.quiet
def createdb(
    fasta: tuple[str, ...],
    db: Path,
    annotations: Path | None,
    clan_table: Path | None,
    shards: int,
    shard: int | None,
    model: str | None,
    **where: Any,
) -> None:
    """Embed the proteins of FASTA files into the database folder DB.

    If it is interrupted, the same command carries on from where it stopped.
    """
    from plmsearch.model.model import Model
    from plmsearch.proteins.annotations import Annotations
    from plmsearch.proteins.clans import ClanTable
    from plmsearch.proteins.fasta import Fasta
    from plmsearch_gateway.build.build import build, build_shard
    from plmsearch_gateway.build.parts import BuildInputs

    if shard is not None and shard >= shards:
        raise InputError(f"--shard must be from 0 to {shards - 1}, one less than --shards")
    fastas, clans = [Fasta(path) for path in fasta], ClanTable.read(clan_table) if clan_table else ClanTable()
    table = Annotations.read(annotations, fastas) if annotations else None
    inputs = BuildInputs(fastas, Model.load(model or DEFAULT_MODEL), table, where["pfam"], clans, shards)
    with _workers(inputs.model, **where) as workers:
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
    model, manifest = database.model, database.manifest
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
    from plmsearch.database.manifest import Manifest
    from plmsearch.runtime.progress import progress

    manifest, faults = Manifest.read(db), []
    files = dict(manifest.files)
    for revision in (manifest.revision, *manifest.earlier):
        try:
            files |= Manifest.read(db, revision).files
        except StateError:
            faults.append(f"revisions/{revision}.json is missing or damaged")
    total = sum(file["bytes"] for file in files.values())
    names = progress(files, "verifying", total, lambda name: files[name]["bytes"], unit="B")
    if faults := faults + list(Manifest(files=files).faults(db, names, thorough=True)):
        raise StateError(f"{db}: {'; '.join(faults)}. Copy them again, or build it again")
    click.echo(f"{db}: all {len(files):,} files of revision {manifest.revision} are whole")


@db.command()
@click.argument("db", type=Path)
@click.argument("fasta", nargs=-1, required=True)
@options.families
@options.server
@options.hardware
@options.quiet
def add(db: Path, fasta: tuple[str, ...], annotations: Path | None, **where: Any) -> None:
    """Add the proteins of FASTA files to DB, which can be searched meanwhile.

    If it is interrupted, the same command carries on. The same inputs are never added twice.
    """
    from plmsearch.database.database import Database
    from plmsearch.proteins.annotations import Annotations
    from plmsearch.proteins.fasta import Fasta
    from plmsearch_gateway.build import build
    from plmsearch_gateway.build.parts import BuildInputs

    database, fastas = Database(db), [Fasta(path) for path in fasta]
    table = Annotations.read(annotations, fastas) if annotations else None
    with _workers(database.model, **where) as workers:
        _announce(
            build.add(db, BuildInputs(fastas, database.model, table, where["pfam"], database.clan_table), workers)
        )


@db.command()
@click.argument("db", type=Path)
def seal(db: Path) -> None:
    """Finish DB from shards that were built elsewhere and copied into it."""
    from plmsearch_gateway.build import build

    _announce(build.seal(db))


@contextmanager
def _workers(model: "Model", server: str | None, threads: int | None, **embedder: Any) -> "Iterator[BuildWorkers]":
    from plmsearch_gateway.embedding import GatewayEmbedder
    from plmsearch_gateway.wiring import Services

    with Services([model], threads=threads, **embedder) as local:
        if server:
            options.refuse("with --server; it is set where the embedder is served", **embedder)
            yield local.workers._replace(embedder=GatewayEmbedder(local.enter_context(connect(server))))
        else:
            local.embedder  # noqa: B018  # a wrong device or profile shows before anything is written
            yield local.workers


def _announce(database: "Database") -> None:
    sizes = f"{len(database):,} proteins, {database.residue_count:,} residues"
    log.info("%s: %s, revision %s", database.folder, sizes, database.revision)
