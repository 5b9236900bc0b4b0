"""Search in this process, from Python."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Self, Unpack

from plmsearch.contracts import Embedding
from plmsearch.database import Database
from plmsearch.hits import AlignKeywords, Result, SearchKeywords
from plmsearch.model import Model
from plmsearch.records import Record
from plmsearch.shipped import DEFAULT_MODEL
from plmsearch.v1.gateway_pb2 import GatewayServiceInfoResponse
from plmsearch_gateway.server import describe
from plmsearch_gateway.wiring import Local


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
        self._local = Local(models, map(Database, databases), device=device, threads=threads, pfam=pfam)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._local.close()

    def info(self) -> GatewayServiceInfoResponse:
        return describe(self._local.pipeline)

    def search(self, queries: Iterable[Record], database: str, **options: Unpack[SearchKeywords]) -> Iterator[Result]:
        return self._local.pipeline.search(queries, database, **options)

    def align(
        self, queries: Iterable[Record], targets: Iterable[Record], *, model: str = "", **options: Unpack[AlignKeywords]
    ) -> Iterator[Result]:
        return self._local.pipeline.align(queries, targets, model=model, **options)

    def embed(
        self, proteins: Iterable[Record], *, model: str = "", scan: bool = False
    ) -> Iterator[tuple[Record, Embedding]]:
        return self._local.pipeline.embed(proteins, model=model, scan=scan)
