"""A synthetic database of any size: real proteins' letters, codes and vectors, recombined and with noise added."""

import json
import time
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from benchmarks.timing import peak_memory
from benchmarks.work import Work
from plmsearch.contracts import Embedding
from plmsearch.database.database import Database
from plmsearch.model.codes import CODE_WIDTH, windows
from plmsearch.proteins.fasta import Fasta
from plmsearch.proteins.records import Record
from plmsearch_gateway.build.build import build
from plmsearch_gateway.build.parts import BuildInputs, BuildWorkers
from plmsearch_index.cells import build_graphs

SWISS_PROT = 570_000
PIECES = 0.45, 0.4, 0.15  # the chance of one, two and three seeds, which gives Swiss-Prot's mean length
DIVERGENCE = 0.1, 0.7  # the share of letters that are replaced, and the weight of a vector's noise


def held_out(work: Work) -> tuple[list[tuple[Record, Embedding]], list[Record]]:
    """E. coli proteins that seed nothing: every tenth, and 100 of about 350 residues."""
    proteins = list(work.ecoli().embedded())
    return proteins[::10], sorted((record for record, _ in proteins), key=lambda each: abs(len(each.sequence) - 350))[
        :100
    ]


def synthetic(work: Work, count: int) -> tuple[Database, dict[str, float]]:
    """The database, with a graph whatever its size, and what its build took."""
    folder = work.folder / f"synthetic-{count}"
    if not (facts := folder.with_suffix(".json")).exists():
        maker = _Maker(work)
        inputs = BuildInputs([Fasta(work.fasta(folder.name, map(maker.record, range(count))))], work.local.models[0])
        with peak_memory() as peak:
            start = time.perf_counter()
            build(folder, inputs, BuildWorkers(maker, partial(build_graphs, threads=2, min_vectors=1)))
        facts.write_text(json.dumps({"seconds": time.perf_counter() - start, "bytes": peak[0]}))
    return Database(folder), json.loads(facts.read_text())


class _Maker:
    """Meets the Embedder protocol, for the records that it made."""

    def __init__(self, work: Work) -> None:
        tenths, middling = held_out(work)
        queries = {record.sequence for record in (*middling, *(record for record, _ in tenths))}
        proteins = (each for source in (work.ecoli(), work.scope_all()) for each in source.embedded())
        self._seeds = [(record.sequence, own) for record, own in proteins if record.sequence not in queries]
        self._letters = np.frombuffer("".join(sequence for sequence, _ in self._seeds).encode(), np.uint8)
        self._vectors = np.concatenate([own.vectors for _, own in self._seeds])
        self._rng, self._window = np.random.default_rng(0), work.local.models[0].window
        self._noise = self._rng.integers(-6, 7, (2**16, CODE_WIDTH), np.int8)
        self._recipes: dict[int, tuple[list[int], float]] = {}

    def record(self, number: int) -> Record:
        rng = self._rng
        seeds = rng.integers(len(self._seeds), size=1 + np.searchsorted(np.cumsum(PIECES), rng.random())).tolist()
        letters, divergence = (
            np.frombuffer("".join(self._seeds[s][0] for s in seeds).encode(), np.uint8),
            rng.uniform(*DIVERGENCE),
        )
        others = self._letters[rng.integers(len(self._letters), size=len(letters))]
        record = Record(
            f"synthetic{number}", np.where(rng.random(len(letters)) < divergence, others, letters).tobytes().decode()
        )
        self._recipes[hash(record.sequence)] = seeds, divergence
        return record

    def embed(self, fingerprint: str, sequences: Sequence[str], **_: bool) -> Iterator[Embedding]:
        for sequence in sequences:
            seeds, divergence = self._recipes[hash(sequence)]
            parts = [self._seeds[seed][1] for seed in seeds]
            codes = np.concatenate([part.codes for part in parts])[: len(sequence)]
            # A window takes the vector that was nearest its place, and the noise is the difference of two real vectors.
            pool = np.concatenate([part.vectors[1:] if len(part.vectors) > 1 else part.vectors for part in parts])
            count = len(windows(len(sequence), *self._window))
            vectors = np.concatenate(
                [
                    [sum(part.vectors[0] for part in parts) / len(parts)],
                    pool[np.linspace(0, len(pool) - 1, count - 1).round().astype(int)],
                ]
            )
            noise = self._vectors[self._rng.integers(len(self._vectors), size=(2, count))]
            vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True) + np.float32(divergence) * (
                noise[0] - noise[1]
            )
            yield Embedding(
                codes - (codes >> 2) + self._noise[: len(codes)],
                vectors / np.linalg.norm(vectors, axis=1, keepdims=True),
            )
