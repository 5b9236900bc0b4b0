"""This module embeds records, which is the first stage of every pipeline, and has the embedders that wrap another."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from threading import Lock
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from plmsearch.contracts import Embedder, Embedding
from plmsearch.model.model import Model
from plmsearch.proteins.records import Record, batched

if TYPE_CHECKING:
    from plmsearch.client import Client

EmbeddedRecord = tuple[Record, Embedding]
StatesOf = Callable[[Iterable[str]], Iterator[NDArray[np.float16]]]  # gives `[residues, width]` for each sequence

MAX_CACHED_RESIDUES = 2**23  # their embeddings take 600 MB; beyond this, a repeat is embedded again
CALL_RESIDUES = 2**16  # two batches on a GPU, and a bound on what a slow reader leaves in memory
MIN_BATCHED_LENGTH = 32  # a shorter peptide counts as this long in a batch, since its objects outweigh its residues


def batched_length(record: Record) -> int:
    """Return the number of residues that a protein counts for in a batch."""
    return max(len(record.sequence), MIN_BATCHED_LENGTH)


def embedder_batches(records: Iterable[Record]) -> Iterator[list[Record]]:
    """Yield the records in the batches that go to the embedder, one in each call."""
    return batched(records, CALL_RESIDUES, batched_length)


def embed_records(
    embedder: Embedder, model: Model, records: Iterable[Record], *, states: bool = False, scan: bool = False
) -> Iterator[EmbeddedRecord]:
    """Yield each record with its embedding. With `scan`, a record also gains the Pfam families that are found."""
    for batch in embedder_batches(records):
        sequences = [record.sequence for record in batch]
        with closing(embedder.embed(model.fingerprint, sequences, states=states, scan=scan)) as embeddings:
            for record, embedding in zip(batch, embeddings, strict=True):
                if embedding.families:
                    record = replace(record, families=record.families + embedding.families)
                yield record, embedding


class LazyEmbedder:
    """An embedder that `start` creates on first use, so that a search with stored queries never imports torch."""

    def __init__(self, start: Callable[[], Embedder]) -> None:
        self._start = start
        self._embedder: Embedder | None = None
        self._starting = Lock()

    def embed(
        self, fingerprint: str, sequences: Sequence[str], *, states: bool = False, scan: bool = False
    ) -> Generator[Embedding, None, None]:
        """Yield the sequences' embeddings in order."""
        with self._starting:
            if self._embedder is None:
                self._embedder = self._start()
        return self._embedder.embed(fingerprint, sequences, states=states, scan=scan)


class CachingEmbedder:
    """An embedder that is told all its `sequences` beforehand, and keeps the embeddings that will be needed again."""

    def __init__(self, embedder: Embedder, sequences: Iterable[str]) -> None:
        hashes, counts = np.unique(np.fromiter(map(hash, sequences), np.int64), return_counts=True)
        is_repeated = counts > 1
        self._embedder = embedder
        self._uses_left = dict(zip(hashes[is_repeated].tolist(), counts[is_repeated].tolist(), strict=True))
        self._cache: dict[str, Embedding] = {}
        self._cached_residues = 0

    def embed(
        self, fingerprint: str, sequences: Sequence[str], *, states: bool = False, scan: bool = False
    ) -> Generator[Embedding, None, None]:
        """Yield the sequences' embeddings in order, computing only those that are not in the cache."""
        cached = [self._cache.get(sequence) for sequence in sequences]
        missing = [sequence for sequence, embedding in zip(sequences, cached, strict=True) if embedding is None]
        with closing(self._embedder.embed(fingerprint, missing, states=states, scan=scan)) as computed:
            for sequence, embedding in zip(sequences, cached, strict=True):
                if embedding is None:
                    embedding = next(computed)
                self._count_use(sequence, embedding)
                yield embedding

    def _count_use(self, sequence: str, embedding: Embedding) -> None:
        """Cache the embedding if its sequence will come again and there is room, and drop it after its last use."""
        uses_left = self._uses_left.pop(hash(sequence), 1) - 1
        if uses_left:
            self._uses_left[hash(sequence)] = uses_left
            if sequence not in self._cache and self._cached_residues + len(sequence) <= MAX_CACHED_RESIDUES:
                self._cache[sequence] = embedding
                self._cached_residues += len(sequence)
        elif sequence in self._cache:
            del self._cache[sequence]
            self._cached_residues -= len(sequence)


class GatewayEmbedder:
    """An embedder that sends its sequences to a gateway."""

    def __init__(self, client: "Client") -> None:
        self._client = client

    def embed(
        self, fingerprint: str, sequences: Sequence[str], *, states: bool = False, scan: bool = False
    ) -> Generator[Embedding, None, None]:
        """Yield the sequences' embeddings in order. A gateway sends no states."""
        records = (Record(str(number), sequence) for number, sequence in enumerate(sequences))
        return (embedding for _, embedding in self._client.embed(records, model=fingerprint, scan=scan))


class RawStatesEmbedder:
    """An embedder that takes codes and vectors from `embedder`, and states from another backbone."""

    def __init__(self, embedder: Embedder, states_of: StatesOf) -> None:
        self._embedder = embedder
        self._states_of = states_of

    def embed(
        self, fingerprint: str, sequences: Sequence[str], *, states: bool = False, scan: bool = False
    ) -> Generator[Embedding, None, None]:
        """Yield the sequences' embeddings in order, always with states."""
        embeddings = list(self._embedder.embed(fingerprint, sequences, scan=scan))  # one model runs at a time
        for embedding, raw_states in zip(embeddings, self._states_of(sequences), strict=True):
            yield replace(embedding, states=raw_states)
