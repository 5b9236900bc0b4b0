"""This product's rankings of a set against itself, with its parts added one by one."""

import tempfile
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plmsearch.contracts import Embedder, Embedding
from plmsearch.hits import SearchOptions
from plmsearch.proteins.annotations import Annotations
from plmsearch.proteins.clans import ClanTable
from plmsearch.proteins.fasta import Fasta
from plmsearch.runtime.progress import progress
from plmsearch_gateway.build.build import build
from plmsearch_gateway.build.parts import BuildInputs
from plmsearch_gateway.wiring import Services
from plmsearch_lab.evaluation.rankings import Ranking, from_results, from_scores

DEPTH = 2_000  # hits for a query, as in the paper


def ablations(
    local: Services, fasta: Fasta, number: Mapping[str, int], annotations: Annotations | None, clan_table: ClanTable
) -> Iterator[tuple[str, Ranking]]:
    """Each way of ranking by name. The proteins are embedded once."""
    model, embedder = local.models[0], _Averaging(local.embedder)
    with tempfile.TemporaryDirectory() as folder:
        database = build(
            Path(folder),
            BuildInputs([fasta], model, annotations, None, clan_table),
            local.workers._replace(embedder=embedder),
        )
        local.databases.add(database)
        proteins, means = list(database.embedded()), np.stack([embedder.means[record.sequence] for record in fasta])
        squares = np.square(means).sum(axis=1)
        yield "Euclidean", from_scores((2 * means @ mean - squares - mean @ mean for mean in means), DEPTH)
        units = means / np.sqrt(squares)[:, None]
        yield "cosine", from_scores((units @ unit for unit in units), DEPTH)
        wholes, lengths = np.stack([embedding.vectors[0] for _, embedding in proteins]), database.sequences.lengths
        predicted = (
            model.predictor(whole, own, wholes, lengths)[0] for whole, own in zip(wholes, lengths, strict=True)
        )
        yield "SS-predictor", from_scores(predicted, DEPTH)

        def search(name: str, annotated: bool = True, **options: Any) -> tuple[str, Ranking]:
            queries = proteins if annotated else [(replace(record, families=()), each) for record, each in proteins]
            settings = SearchOptions(evalue=np.inf, max_seqs=DEPTH, alignments=False, **options)
            results = local.pipeline.search_embedded(queries, database.name, settings)
            return name, from_results(progress(results, name, len(queries), unit="queries"), number)

        yield search("vectors", align=False, clans="off")
        yield search("aligned", clans="off")
        if annotations:
            yield search("vectors, clans", align=False)
            yield search("aligned, clan filter", clans="filter")
            yield search("aligned, borrowed clans", annotated=False)
            yield search("aligned, clans")


class _Averaging:
    """An embedder that also keeps the mean of each protein's states."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self.means: dict[str, NDArray[np.float32]] = {}

    def embed(self, fingerprint: str, sequences: Sequence[str], **_: bool) -> Generator[Embedding, None, None]:
        for sequence, embedding in zip(
            sequences, self._embedder.embed(fingerprint, sequences, states=True), strict=True
        ):
            assert embedding.states is not None
            self.means[sequence] = embedding.states.mean(axis=0, dtype=np.float32)
            yield replace(embedding, states=None)
