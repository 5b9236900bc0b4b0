"""Search, align and embed, over services that may be objects in this process or stubs."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import chain
from typing import Unpack

from plmsearch.calls import in_order
from plmsearch.catalogue import Catalogue
from plmsearch.contracts import Aligner, Embedder, Embedding, Index
from plmsearch.errors import NotFoundError
from plmsearch.hits import AlignKeywords, AlignOptions, Result, SearchKeywords, SearchOptions
from plmsearch.model import Model
from plmsearch.records import Record
from plmsearch_gateway.embedding import embed_records
from plmsearch_gateway.pairs import Pairs
from plmsearch_gateway.search import Search


@dataclass(frozen=True)
class Pipeline:
    """Has the methods of `plmsearch.Client`. Results stream, in the order of the input."""

    embedder: Embedder
    index: Index
    aligner: Aligner
    databases: Catalogue
    models: Sequence[Model]  # for `align` and `embed`; the first is the default
    pool: Executor  # runs the queries of all calls
    ahead: int  # the queries of one call that may be in the pool

    def search(self, queries: Iterable[Record], database: str, **options: Unpack[SearchKeywords]) -> Iterator[Result]:
        settings = SearchOptions(**options)
        model = self.databases.named(database, settings.revision).model
        embedded = embed_records(self.embedder, model, queries, scan=settings.clans != "off")
        return self.search_embedded(embedded, database, settings)

    def search_embedded(
        self, queries: Iterable[tuple[Record, Embedding]], database: str, options: SearchOptions
    ) -> Iterator[Result]:
        def search(query: tuple[Record, Embedding]) -> Result:
            return Search(self.index, self.aligner, self.databases.named(database, options.revision), options)(*query)

        return in_order(self.pool, self.ahead, search, queries)

    def align(
        self, queries: Iterable[Record], targets: Iterable[Record], *, model: str = "", **options: Unpack[AlignKeywords]
    ) -> Iterator[Result]:
        settings, chosen, queries, targets = AlignOptions(**options), self._model(model), list(queries), list(targets)
        settings.check(queries, targets)

        def embed(records: Iterable[Record]) -> Iterator[tuple[Record, Embedding]]:
            return embed_records(self.embedder, chosen, records, states=settings.scoring == "paper")

        if settings.paired:
            both = embed(chain.from_iterable(zip(queries, targets, strict=True)))
            work = ((query, [next(both)]) for query in both)
        else:
            embedded = list(embed(targets))
            work = ((query, embedded) for query in (embedded if queries == targets else embed(queries)))
        pairs = Pairs(self.aligner, chosen, settings)
        return in_order(self.pool, self.ahead, lambda each: pairs(*each), work)

    def embed(
        self, proteins: Iterable[Record], *, model: str = "", scan: bool = False
    ) -> Iterator[tuple[Record, Embedding]]:
        return embed_records(self.embedder, self._model(model), proteins, scan=scan)

    def _model(self, name: str) -> Model:
        for model in self.models:
            if name in ("", model.name, model.fingerprint):
                return model
        served = ", ".join(f"{model.name} ({model.fingerprint})" for model in self.models)
        raise NotFoundError(f"no model is named {name[:200]!r}; served: {served}. Serve it with --model or --db")
