"""Search in this process, from Python."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Self

from plmsearch.contracts import Embedding
from plmsearch.database.database import Database
from plmsearch.hits import AlignOptions, Result, SearchOptions
from plmsearch.model.model import Model
from plmsearch.model.shipped import DEFAULT_MODEL
from plmsearch.options import options_as_keywords
from plmsearch.proteins.records import Record
from plmsearch.v1.gateway_pb2 import GatewayServiceInfoResponse
from plmsearch_gateway.server import describe
from plmsearch_gateway.wiring import Services


class LocalClient:
    """Has the methods of `plmsearch.Client`, and needs no server. A database goes by its folder's name."""

    def __init__(
        self,
        *databases: str | Path,
        model: str | None = None,
        device: str | None = None,
        threads: int | None = None,
        pfam: Path | None = None,
    ) -> None:
        models = [Model.load(model or DEFAULT_MODEL)] if model or not databases else []
        self._local = Services(models, map(Database, databases), device=device, threads=threads, pfam=pfam)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._local.close()

    def info(self) -> GatewayServiceInfoResponse:
        return describe(self._local.pipeline)

    @options_as_keywords(SearchOptions)
    def search(self, queries: Iterable[Record], database: str, options: SearchOptions) -> Iterator[Result]:
        return self._local.pipeline.search(queries, database, **vars(options))

    @options_as_keywords(AlignOptions)
    def align(self, queries: Iterable[Record], targets: Iterable[Record], options: AlignOptions) -> Iterator[Result]:
        return self._local.pipeline.align(queries, targets, **vars(options))

    def embed(
        self, proteins: Iterable[Record], *, model: str = "", scan: bool = False
    ) -> Iterator[tuple[Record, Embedding]]:
        return self._local.pipeline.embed(proteins, model=model, scan=scan)
