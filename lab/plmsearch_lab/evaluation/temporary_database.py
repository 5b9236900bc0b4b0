"""This module builds the database in which an evaluation searches a set of proteins against itself."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from plmsearch.contracts import Embedder
from plmsearch.database.database import Database
from plmsearch_gateway.build.build import build
from plmsearch_gateway.build.parts import BuildInputs
from plmsearch_gateway.wiring import Services


@contextmanager
def temporary_database(services: Services, inputs: BuildInputs, embedder: Embedder) -> Iterator[Database]:
    """Yield a new database that `services` can search. Its files are deleted when the block ends."""
    with tempfile.TemporaryDirectory() as folder:
        database = build(Path(folder), inputs, services.workers_with(embedder))
        services.databases.add(database)
        yield database
