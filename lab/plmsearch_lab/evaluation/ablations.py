"""This module ranks a set of proteins against itself with this product's parts added one by one."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from plmsearch.contracts import Embedder, Embedding
from plmsearch.hits import SearchOptions
from plmsearch.proteins.annotations import Annotations
from plmsearch.proteins.clans import ClanTable
from plmsearch.proteins.fasta import Fasta
from plmsearch.proteins.records import Record
from plmsearch.runtime.progress import progress
from plmsearch_gateway.build.parts import BuildInputs
from plmsearch_gateway.wiring import Services
from plmsearch_lab.evaluation.rankings import Ranking, from_results, from_scores, predicted_tm_scores
from plmsearch_lab.evaluation.temporary_database import temporary_database

DEPTH = 2_000  # hits for a query, as in the paper
DEEP_SEARCH = SearchOptions(evalue=np.inf, max_seqs=DEPTH, alignments=False)


def ablations(
    services: Services,
    fasta: Fasta,
    index_by_id: Mapping[str, int],
    annotations: Annotations | None,
    clan_table: ClanTable,
) -> Iterator[tuple[str, Ranking]]:
    """Yield each way of ranking with its name. The proteins are embedded once, into a temporary database."""
    model = services.models[0]
    embedder = _MeanKeepingEmbedder(services.embedder)
    inputs = BuildInputs([fasta], model, annotations, None, clan_table)
    with temporary_database(services, inputs, embedder) as database:
        proteins = list(database.embedded())

        def search(name: str, queries: list[tuple[Record, Embedding]], options: SearchOptions) -> tuple[str, Ranking]:
            results = services.pipeline.search_embedded(queries, database.name, options)
            return name, from_results(progress(results, name, len(queries), unit="queries"), index_by_id)

        yield from _rankings_by_means(np.stack([embedder.means[record.sequence] for record in fasta]))
        vectors = np.stack([embedding.vectors[0] for _, embedding in proteins])
        tm_scores = predicted_tm_scores(model.predictor, vectors, database.sequences.lengths)
        yield "SS-predictor", from_scores(tm_scores, DEPTH)
        yield search("vectors", proteins, replace(DEEP_SEARCH, align=False, clans="off"))
        yield search("aligned", proteins, replace(DEEP_SEARCH, clans="off"))
        if annotations:
            unannotated = [(replace(record, families=()), embedding) for record, embedding in proteins]
            yield search("vectors, clans", proteins, replace(DEEP_SEARCH, align=False))
            yield search("aligned, clan filter", proteins, replace(DEEP_SEARCH, clans="filter"))
            yield search("aligned, borrowed clans", unannotated, DEEP_SEARCH)
            yield search("aligned, clans", proteins, DEEP_SEARCH)


def _rankings_by_means(means: NDArray[np.float32]) -> Iterator[tuple[str, Ranking]]:
    """Yield the two baselines that need no training, from the mean of each protein's states."""
    squared_norms = np.square(means).sum(axis=1)
    negative_squared_distances = (2 * means @ mean - squared_norms - mean @ mean for mean in means)
    yield "Euclidean", from_scores(negative_squared_distances, DEPTH)

    directions = means / np.sqrt(squared_norms)[:, None]
    yield "cosine", from_scores((directions @ direction for direction in directions), DEPTH)


class _MeanKeepingEmbedder:
    """An embedder that also keeps the mean of each protein's states."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self.means: dict[str, NDArray[np.float32]] = {}

    def embed(
        self, fingerprint: str, sequences: Sequence[str], *, states: bool = False, scan: bool = False
    ) -> Generator[Embedding, None, None]:
        embeddings = self._embedder.embed(fingerprint, sequences, states=True, scan=scan)
        for sequence, embedding in zip(sequences, embeddings, strict=True):
            assert embedding.states is not None
            self.means[sequence] = embedding.states.mean(axis=0, dtype=np.float32)
            yield embedding if states else replace(embedding, states=None)
