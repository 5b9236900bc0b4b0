"""This module runs `plmsearch search` in its own process, with no server.

A FASTA file of targets is first built into a temporary database, and is then searched like any other.
"""

import logging
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from plmsearch.database.database import Database
from plmsearch.errors import InputError
from plmsearch.hits import Result, SearchOptions
from plmsearch.model.model import Model
from plmsearch.model.shipped import DEFAULT_MODEL
from plmsearch.proteins.annotations import Annotations
from plmsearch.proteins.fasta import Fasta
from plmsearch.proteins.records import batched, record_length
from plmsearch_gateway.build.build import build
from plmsearch_gateway.build.parts import BuildInputs
from plmsearch_gateway.cli.engine import EngineOptions
from plmsearch_gateway.cli.search_inputs import FamilyOptions
from plmsearch_gateway.wiring import Services

log = logging.getLogger(__name__)

LARGE_FASTA_RESIDUES = 100_000  # embedding this many takes half a minute on two cores
CPU_SAMPLE_RESIDUES = 4_000  # enough to time the embedder by, and soon done
GPU_SAMPLE_RESIDUES = 64_000  # a GPU shows its speed only on full batches
DATABASE_BYTES_PER_RESIDUE = 73  # most of it is the residue's 64-byte code
CREATEDB_ADVICE = "`plmsearch createdb` does it once, in a folder that you choose"

Proteins = Fasta | Database


@contextmanager
def search_here(
    queries: Proteins, targets: Proteins, settings: SearchOptions, families: FamilyOptions, engine: EngineOptions
) -> Iterator[Iterator[Result]]:
    """Yield the results of a search in this process, which can be read until the block ends."""
    model = _choose_model(queries, targets, engine.model)
    with Services([model], device=engine.device, threads=engine.threads, pfam=families.pfam) as services:
        if isinstance(targets, Database):
            yield _search_database(services, queries, targets, settings, families)
        else:
            with tempfile.TemporaryDirectory() as folder:
                yield _search_fasta(services, queries, targets, settings, families, Path(folder))


def _choose_model(queries: Proteins, targets: Proteins, name: str | None) -> Model:
    """Return the model that `--model` names. Without it, a database's own is used, the targets' first."""
    databases = [proteins for proteins in (targets, queries) if isinstance(proteins, Database)]
    if databases and name in (None, databases[0].model.name):
        return databases[0].model
    model = Model.load(name or DEFAULT_MODEL)
    if isinstance(targets, Database) and model.fingerprint != targets.model.fingerprint:
        raise InputError(f"{targets.folder}: was made with {targets.model.name}, not {name}; leave out --model")
    return model


def _search_database(
    services: Services, queries: Proteins, targets: Database, settings: SearchOptions, families: FamilyOptions
) -> Iterator[Result]:
    annotations = families.read_query_annotations(queries)
    return _search(services, queries, targets, settings, annotations, needs_scan=bool(families.pfam))


def _search_fasta(
    services: Services,
    queries: Proteins,
    targets: Fasta,
    settings: SearchOptions,
    families: FamilyOptions,
    folder: Path,
) -> Iterator[Result]:
    """Build a database of the targets in `folder`, and search it."""
    clan_table = families.read_clan_table()
    annotations = families.read_annotations([queries, targets], clan_table)
    if targets.residue_count >= LARGE_FASTA_RESIDUES:
        _announce_cost(services, targets, folder)
    inputs = BuildInputs([targets], services.models[0], annotations, families.pfam, clan_table)
    database = build(folder, inputs, services.workers_with(services.embedder))
    if queries is targets:  # they are now embedded, and scanned if that was wanted
        results = _search(services, database, database, settings, annotations, needs_scan=False)
    else:
        results = _search(services, queries, database, settings, annotations, needs_scan=bool(families.pfam))
    return (result._replace(revision="") for result in results)  # nobody can search this database again


def _search(
    services: Services,
    queries: Proteins,
    database: Database,
    settings: SearchOptions,
    annotations: Annotations | None,
    *,
    needs_scan: bool,
) -> Iterator[Result]:
    """Search a database. Queries that are already embedded are used as they are, unless Pfam must scan them."""
    services.databases.add(database)
    # One command searches one revision, whatever is added meanwhile.
    settings = replace(settings, revision=settings.revision or database.revision)
    annotate = annotations.apply if annotations else lambda query: query
    if isinstance(queries, Database) and queries.model.fingerprint == database.model.fingerprint and not needs_scan:
        embedded = ((annotate(query), embedding) for query, embedding in queries.embedded())
        return services.pipeline.search_embedded(embedded, database.name, settings)
    return services.pipeline.search(map(annotate, queries), database.name, **vars(settings))


def _announce_cost(services: Services, targets: Fasta, folder: Path) -> None:
    """Warn of the time and disk that embedding the targets takes, or raise InputError if `folder` has no room."""
    size = targets.residue_count * DATABASE_BYTES_PER_RESIDUE
    megabytes = f"{size / 1e6:,.0f} MB"
    if size > shutil.disk_usage(folder).free:
        problem = f"embedding it takes {megabytes}, more than {folder.parent} has free"
        raise InputError(f"{targets.name}: {problem}; {CREATEDB_ADVICE}")
    minutes = _estimate_seconds(services, targets) / 60
    duration = f"{minutes / 60:,.0f} hours" if minutes > 120 else f"{max(minutes, 1):.0f} min"
    cost = f"embedding its {len(targets):,} proteins will take about {duration} and {megabytes} of disk"
    log.warning("%s: %s, on every search; %s", targets.name, cost, CREATEDB_ADVICE)


def _estimate_seconds(services: Services, targets: Fasta) -> float:
    """Return how long it will take to embed all targets, judged by the first few."""
    services.embedder.warm()
    sample_residues = GPU_SAMPLE_RESIDUES if services.embedder.hardware.is_gpu else CPU_SAMPLE_RESIDUES
    sample = next(batched(targets, sample_residues, record_length))
    start = time.monotonic()
    list(services.pipeline.embed(sample))
    seconds = time.monotonic() - start
    return seconds * targets.residue_count / sum(map(record_length, sample))
