"""Search, align and embed, over services that may be objects in this process or stubs."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import chain

from plmsearch.contracts import Aligner, Embedder, Embedding, Index
from plmsearch.database.catalogue import Catalogue
from plmsearch.errors import NotFoundError
from plmsearch.hits import AlignOptions, Result, SearchOptions
from plmsearch.model.model import Model
from plmsearch.options import options_as_keywords
from plmsearch.proteins.records import Record
from plmsearch.runtime.calls import ordered_map
from plmsearch_gateway.embedding import embed_records
from plmsearch_gateway.search.pairs import PairAligner
from plmsearch_gateway.search.search import Search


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

    @options_as_keywords(SearchOptions)
    def search(self, queries: Iterable[Record], database: str, options: SearchOptions) -> Iterator[Result]:
        model = self.databases.named(database, options.revision).model
        embedded = embed_records(self.embedder, model, queries, scan=options.clans != "off")
        return self.search_embedded(embedded, database, options)

    def search_embedded(
        self, queries: Iterable[tuple[Record, Embedding]], database: str, options: SearchOptions
    ) -> Iterator[Result]:
        def search(query: tuple[Record, Embedding]) -> Result:
            return Search(self.index, self.aligner, self.databases.named(database, options.revision), options)(*query)

        return ordered_map(self.pool, self.ahead, search, queries)

    @options_as_keywords(AlignOptions)
    def align(self, queries: Iterable[Record], targets: Iterable[Record], options: AlignOptions) -> Iterator[Result]:
        chosen, queries, targets = self._model(options.model), list(queries), list(targets)
        options.check(queries, targets)

        def embed(records: Iterable[Record]) -> Iterator[tuple[Record, Embedding]]:
            return embed_records(self.embedder, chosen, records, states=options.scoring == "paper")

        if options.paired:
            both = embed(chain.from_iterable(zip(queries, targets, strict=True)))
            work = ((query, [next(both)]) for query in both)
        else:
            embedded = list(embed(targets))
            work = ((query, embedded) for query in (embedded if queries == targets else embed(queries)))
        pairs = PairAligner(self.aligner, chosen, options)
        return ordered_map(self.pool, self.ahead, lambda each: pairs(*each), work)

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
