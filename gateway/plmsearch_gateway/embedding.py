"""The first stage of every pipeline, and the embedders that wrap another."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from plmsearch.contracts import Embedder, Embedding
from plmsearch.model.model import Model
from plmsearch.proteins.records import Record, batched, record_length

if TYPE_CHECKING:
    from plmsearch.client import Client

StatesOf = Callable[[Iterable[str]], Iterator[NDArray[np.float16]]]  # `[residues, width]` for each sequence

REMEMBERED_RESIDUES = 2**23  # 600 MB; beyond it, a repeat is embedded again
CALL_RESIDUES = 2**16  # two batches on a GPU, and a bound on what a slow reader leaves in memory


def embed_records(
    embedder: Embedder, model: Model, records: Iterable[Record], *, states: bool = False, scan: bool = False
) -> Iterator[tuple[Record, Embedding]]:
    """Each record with its embedding, and with any families that a scan adds to its own."""
    for batch in batched(records, CALL_RESIDUES, record_length):
        sequences = [record.sequence for record in batch]
        with closing(embedder.embed(model.fingerprint, sequences, states=states, scan=scan)) as embeddings:
            for record, embedding in zip(batch, embeddings, strict=True):
                found = embedding.families
                yield replace(record, families=record.families + found) if found else record, embedding


class CachingEmbedder:
    """An embedder that is told its sequences beforehand, and keeps the embeddings of those that will come again."""

    def __init__(self, embedder: Embedder, sequences: Iterable[str]) -> None:
        hashes, counts = np.unique(np.fromiter(map(hash, sequences), np.int64), return_counts=True)
        self._embedder, self._room = embedder, REMEMBERED_RESIDUES
        self._uses = dict(zip(hashes[counts > 1].tolist(), counts[counts > 1].tolist(), strict=True))
        self._kept: dict[str, Embedding] = {}

    def embed(
        self, fingerprint: str, sequences: Sequence[str], *, states: bool = False, scan: bool = False
    ) -> Generator[Embedding, None, None]:
        known = [self._kept.get(sequence) for sequence in sequences]
        new = [sequence for sequence, embedding in zip(sequences, known, strict=True) if not embedding]
        with closing(self._embedder.embed(fingerprint, new, states=states, scan=scan)) as fresh:
            for sequence, kept in zip(sequences, known, strict=True):
                yield self._noted(sequence, kept or next(fresh))

    def _noted(self, sequence: str, embedding: Embedding) -> Embedding:
        if left := self._uses.pop(hash(sequence), 1) - 1:
            self._uses[hash(sequence)] = left
            if sequence not in self._kept and self._room >= len(sequence):
                self._kept[sequence], self._room = embedding, self._room - len(sequence)
        elif self._kept.pop(sequence, None):
            self._room += len(sequence)
        return embedding


class GatewayEmbedder:
    """An embedder that is a gateway's."""

    def __init__(self, client: "Client") -> None:
        self._client = client

    def embed(
        self, fingerprint: str, sequences: Sequence[str], *, states: bool = False, scan: bool = False
    ) -> Generator[Embedding, None, None]:
        records = (Record(str(number), sequence) for number, sequence in enumerate(sequences))
        return (embedding for _, embedding in self._client.embed(records, model=fingerprint, scan=scan))


class RawStatesEmbedder:
    """An embedder whose states come from another backbone."""

    def __init__(self, embedder: Embedder, states_of: StatesOf) -> None:
        self._embedder, self._states_of = embedder, states_of

    def embed(
        self, fingerprint: str, sequences: Sequence[str], *, states: bool = False, scan: bool = False
    ) -> Generator[Embedding, None, None]:
        embeddings = list(self._embedder.embed(fingerprint, sequences, scan=scan))  # one model runs at a time
        for embedding, own in zip(embeddings, self._states_of(sequences), strict=True):
            yield replace(embedding, states=own)
