"""This module searches, aligns and embeds, over services that may be objects in this process or stubs."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import chain

from plmsearch.contracts import Aligner, Embedder, Index
from plmsearch.database.catalogue import Catalogue
from plmsearch.errors import NotFoundError
from plmsearch.hits import AlignOptions, Result, SearchOptions
from plmsearch.model.model import Model
from plmsearch.options import options_as_keywords
from plmsearch.proteins.records import Record
from plmsearch.runtime.calls import ordered_map
from plmsearch_gateway.embedding import EmbeddedRecord, embed_records
from plmsearch_gateway.search.pairs import PairAligner
from plmsearch_gateway.search.search import Search

QueryWithTargets = tuple[EmbeddedRecord, Sequence[EmbeddedRecord]]


@dataclass(frozen=True)
class Pipeline:
    """The work behind the methods of `plmsearch.Client`. Results stream, in the order of the input.

    Attributes
    ----------
    embedder, index, aligner
        The three services.
    databases
        The databases that `search` can be asked for.
    models
        The models that `align` and `embed` can be asked for. The first is the default.
    pool
        The threads that run the queries of all calls.
    ahead
        The number of one call's queries that may be in the pool at once.
    """

    embedder: Embedder
    index: Index
    aligner: Aligner
    databases: Catalogue
    models: Sequence[Model]
    pool: Executor
    ahead: int

    @options_as_keywords(SearchOptions)
    def search(self, queries: Iterable[Record], database: str, options: SearchOptions) -> Iterator[Result]:
        """Yield each query's hits in the database of this name."""
        model = self.databases.named(database, options.revision).model
        embedded = embed_records(self.embedder, model, queries, scan=options.clans != "off")
        return self.search_embedded(embedded, database, options)

    def search_embedded(
        self, queries: Iterable[EmbeddedRecord], database: str, options: SearchOptions
    ) -> Iterator[Result]:
        """Yield the hits of queries that are already embedded with the database's model."""

        def search_one(query: EmbeddedRecord) -> Result:
            current = self.databases.named(database, options.revision)
            search = Search(self.index, self.aligner, current, options)
            return search(*query)

        return ordered_map(self.pool, self.ahead, search_one, queries)

    @options_as_keywords(AlignOptions)
    def align(self, queries: Iterable[Record], targets: Iterable[Record], options: AlignOptions) -> Iterator[Result]:
        """Yield each query's alignments with the targets, in the order of the targets."""
        model = self.model_named(options.model)
        queries = list(queries)
        targets = list(targets)
        options.check(queries, targets)
        embed = self._embed_paired if options.paired else self._embed_all_against_all
        jobs = embed(model, queries, targets, states=options.scoring == "paper")
        pair_aligner = PairAligner(self.aligner, model, options)
        return ordered_map(self.pool, self.ahead, lambda job: pair_aligner(*job), jobs)

    def embed(self, proteins: Iterable[Record], *, model: str = "", scan: bool = False) -> Iterator[EmbeddedRecord]:
        """Yield each protein with its embedding, and with `scan` any Pfam families that are found."""
        return embed_records(self.embedder, self.model_named(model), proteins, scan=scan)

    def model_named(self, name: str) -> Model:
        """Return the model with this name or fingerprint, or the default if `name` is empty."""
        for model in self.models:
            if name in ("", model.name, model.fingerprint):
                return model
        served = ", ".join(f"{model.name} ({model.fingerprint})" for model in self.models)
        raise NotFoundError(f"no model is named {name[:200]!r}; served: {served}. Serve it with --model or --db")

    def _embed_paired(
        self, model: Model, queries: list[Record], targets: list[Record], *, states: bool
    ) -> Iterator[QueryWithTargets]:
        """Yield the n-th query with the n-th target. The two sides share the embedder's batches."""
        alternating = chain.from_iterable(zip(queries, targets, strict=True))
        embedded = embed_records(self.embedder, model, alternating, states=states)
        for query in embedded:
            yield query, [next(embedded)]

    def _embed_all_against_all(
        self, model: Model, queries: list[Record], targets: list[Record], *, states: bool
    ) -> Iterator[QueryWithTargets]:
        """Yield each query with all the targets, whose embeddings stay in memory meanwhile."""
        embedded_targets = list(embed_records(self.embedder, model, targets, states=states))
        embedded_queries: Iterable[EmbeddedRecord] = embedded_targets
        if queries != targets:
            embedded_queries = embed_records(self.embedder, model, queries, states=states)
        return ((query, embedded_targets) for query in embedded_queries)
