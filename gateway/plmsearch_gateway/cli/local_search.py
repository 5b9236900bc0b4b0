"""`plmsearch search` with no server."""

import logging
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from plmsearch.database.database import Database
from plmsearch.errors import InputError
from plmsearch.hits import Result, SearchOptions
from plmsearch.model.model import Model
from plmsearch.model.shipped import DEFAULT_MODEL
from plmsearch.proteins.annotations import Annotations
from plmsearch.proteins.clans import ClanTable
from plmsearch.proteins.fasta import Fasta
from plmsearch.proteins.records import batched, record_length
from plmsearch_gateway.build.build import build
from plmsearch_gateway.build.parts import BuildInputs
from plmsearch_gateway.cli.options import refuse
from plmsearch_gateway.wiring import Services

log = logging.getLogger(__name__)

LARGE_RESIDUES = 100_000  # half a minute on two cores
SAMPLE_RESIDUES = 4_000
BYTES_PER_RESIDUE = 73


def search_here(
    stack: ExitStack,
    queries: Fasta | Database,
    targets: Fasta | Database,
    table: Annotations | None,
    settings: SearchOptions,
    *,
    model: str | None,
    pfam: Path | None,
    clan_table: Path | None,
    **hardware: Any,
) -> Iterator[Result]:
    stored = [side.model for side in (targets, queries) if isinstance(side, Database)]
    chosen = stored[0] if stored and model in (None, stored[0].name) else Model.load(model or DEFAULT_MODEL)
    local = stack.enter_context(Services([chosen], pfam=pfam, **hardware))
    if isinstance(targets, Database):
        refuse("to a database, which has the clans that it was made with", clan_table=clan_table)
        if chosen.fingerprint != targets.model.fingerprint:
            raise InputError(f"{targets.folder}: was made with {targets.model.name}, not {model}; leave out --model")
        database = targets
    else:
        clans = ClanTable.read(clan_table) if clan_table else ClanTable()
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if targets.residue_count >= LARGE_RESIDUES:
            _say_the_cost(local, targets, folder)
        database = build(
            folder, BuildInputs([targets], chosen, table, pfam, clans), local.workers._replace(embedder=local.embedder)
        )
        if queries is targets:  # they are now embedded, and scanned if that was wanted
            queries, pfam = database, None
    local.databases.add(database)

    # One command searches one revision, whatever is added meanwhile.
    pinned = replace(settings, revision=settings.revision or database.revision)
    if isinstance(queries, Database) and queries.model.fingerprint == chosen.fingerprint and not pfam:
        embedded = ((table.apply(record) if table else record, embedding) for record, embedding in queries.embedded())
        results = local.pipeline.search_embedded(embedded, database.name, pinned)
    else:
        results = local.pipeline.search(map(table.apply, queries) if table else queries, database.name, **vars(pinned))
    return results if database is targets else (result._replace(revision="") for result in results)


def _say_the_cost(local: Services, targets: Fasta, folder: Path) -> None:
    """The time is measured on a sample."""
    size, advice = (
        targets.residue_count * BYTES_PER_RESIDUE,
        "`plmsearch createdb` does it once, in a folder that you choose",
    )
    if size > shutil.disk_usage(folder).free:
        raise InputError(
            f"{targets.name}: embedding it takes {size / 1e6:,.0f} MB, more than {folder.parent} has free; {advice}"
        )
    local.embedder.warm()
    sample, start = (
        next(batched(targets, SAMPLE_RESIDUES * (16 if local.embedder.hardware.is_gpu else 1), record_length)),
        time.monotonic(),
    )
    list(local.pipeline.embed(sample))
    minutes = (time.monotonic() - start) / 60 * targets.residue_count / sum(map(record_length, sample))
    taken = f"{minutes / 60:,.0f} hours" if minutes > 120 else f"{max(minutes, 1):.0f} min"
    log.warning(
        "%s: embedding its %s proteins will take about %s and %s MB of disk, on every search; %s",
        targets.name,
        f"{len(targets):,}",
        taken,
        f"{size / 1e6:,.0f}",
        advice,
    )
