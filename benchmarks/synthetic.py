"""This module makes a database of any size from real proteins' letters, codes and vectors, recombined with noise."""

import json
from collections.abc import Generator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from benchmarks.timing import seconds_and_peak_bytes
from benchmarks.work import THREADS, Work
from plmsearch.contracts import EmbeddedProtein, Embedding
from plmsearch.database.database import Database
from plmsearch.kernels.spans import letters
from plmsearch.model.codes import CODE_WIDTH, Codes, Vectors, windows
from plmsearch.proteins.fasta import Fasta
from plmsearch.proteins.records import Record
from plmsearch_gateway.build.build import build
from plmsearch_gateway.build.parts import BuildInputs, BuildWorkers
from plmsearch_index.cells import build_graphs

SWISS_PROT_SIZE = 570_000
SEED_COUNT_CHANCES = 0.45, 0.4, 0.15  # of one, two and three seeds in a protein, which gives Swiss-Prot's mean length
DIVERGENCE_RANGE = 0.1, 0.7  # the share of letters that are replaced, and the weight of a vector's noise
MAX_CODE_NOISE = 6
NOISE_ROWS = 2**16  # more than any protein has residues
HELD_OUT_STRIDE = 10
TYPICAL_LENGTH = 350
TYPICAL_QUERY_COUNT = 100


class BuildCost(NamedTuple):
    """The time and the working memory that a build took."""

    seconds: float
    bytes: int


def held_out_proteins(work: Work) -> list[tuple[Record, Embedding]]:
    """Return every tenth protein of E. coli. They seed nothing, so they can be queries."""
    return list(work.ecoli().embedded())[::HELD_OUT_STRIDE]


def typical_queries(work: Work) -> list[Record]:
    """Return the proteins of E. coli that are nearest to TYPICAL_LENGTH. They too seed nothing."""
    records = sorted(work.ecoli(), key=lambda record: abs(len(record.sequence) - TYPICAL_LENGTH))
    return records[:TYPICAL_QUERY_COUNT]


def synthetic_database(work: Work, size: int) -> tuple[Database, BuildCost]:
    """Return a database that has a graph whatever its size, and what it cost when it was built."""
    folder = work.folder / f"synthetic-{size}"
    cost_path = folder.with_suffix(".json")
    if not cost_path.exists():
        synthesiser = _Synthesiser(_seeds(work))
        fasta = Fasta(work.fasta(folder.name, map(synthesiser.record, range(size))))
        inputs = BuildInputs([fasta], work.model)
        workers = BuildWorkers(synthesiser, partial(build_graphs, threads=THREADS, min_vectors=1))
        cost = BuildCost(*seconds_and_peak_bytes(partial(build, folder, inputs, workers)))
        cost_path.write_text(json.dumps(cost._asdict()))
    return Database(folder), BuildCost(**json.loads(cost_path.read_text()))


def _seeds(work: Work) -> list[EmbeddedProtein]:
    """Return the proteins of E. coli and SCOPe40, less those that are kept as queries."""
    queries = {record.sequence for record in typical_queries(work)}
    queries.update(record.sequence for record, _ in held_out_proteins(work))
    proteins = chain(work.ecoli().embedded(), work.scope_all().embedded())
    return [
        EmbeddedProtein(record.sequence, embedding) for record, embedding in proteins if record.sequence not in queries
    ]


class _Recipe(NamedTuple):
    seeds: list[EmbeddedProtein]
    divergence: float


class _Synthesiser:
    """A maker of synthetic proteins, which is also the embedder of those that it has made."""

    def __init__(self, seeds: list[EmbeddedProtein]) -> None:
        self._seeds = seeds
        self._all_letters = letters("".join(seed.sequence for seed in seeds))
        self._all_vectors = np.concatenate([seed.embedding.vectors for seed in seeds])
        self._rng = np.random.default_rng(0)
        self._code_noise = self._rng.integers(-MAX_CODE_NOISE, MAX_CODE_NOISE + 1, (NOISE_ROWS, CODE_WIDTH), np.int8)
        self._recipes: dict[int, _Recipe] = {}  # by the hash of the sequence, which is too large to keep

    def record(self, number: int) -> Record:
        """Return a new protein: a few seeds end to end, with some of their letters replaced."""
        rng = self._rng
        seed_count = 1 + int(np.searchsorted(np.cumsum(SEED_COUNT_CHANCES), rng.random()))
        seeds = [self._seeds[index] for index in rng.integers(len(self._seeds), size=seed_count)]
        divergence = rng.uniform(*DIVERGENCE_RANGE)

        original = letters("".join(seed.sequence for seed in seeds))
        replacements = self._all_letters[rng.integers(len(self._all_letters), size=len(original))]
        is_replaced = rng.random(len(original)) < divergence
        record = Record(f"synthetic{number}", np.where(is_replaced, replacements, original).tobytes().decode())
        self._recipes[hash(record.sequence)] = _Recipe(seeds, divergence)
        return record

    def embed(
        self, fingerprint: str, sequences: Sequence[str], *, states: bool = False, scan: bool = False
    ) -> Generator[Embedding, None, None]:
        """Yield the embeddings of proteins that `record` has made."""
        for sequence in sequences:
            recipe = self._recipes[hash(sequence)]
            yield Embedding(self._codes(recipe, len(sequence)), self._vectors(recipe, len(sequence)))

    def _codes(self, recipe: _Recipe, length: int) -> Codes:
        """Return the seeds' codes, shrunk by a quarter to leave room for the noise."""
        codes = np.concatenate([seed.embedding.codes for seed in recipe.seeds])[:length]
        noisy_codes: Codes = codes - (codes >> 2) + self._code_noise[:length]
        return noisy_codes

    def _vectors(self, recipe: _Recipe, length: int) -> Vectors:
        """Return the seeds' mean vector, and for each window the seeds' vector that was nearest its place.

        The noise on each is the difference of two real vectors.
        """
        seed_vectors = [seed.embedding.vectors for seed in recipe.seeds]
        whole_vector = np.mean([vectors[0] for vectors in seed_vectors], axis=0)
        window_vectors = np.concatenate([vectors[1:] if len(vectors) > 1 else vectors for vectors in seed_vectors])
        count = len(windows(length))
        nearest = np.linspace(0, len(window_vectors) - 1, count - 1).round().astype(int)
        vectors = _unit_rows(np.vstack([whole_vector, window_vectors[nearest]]))

        added, subtracted = self._all_vectors[self._rng.integers(len(self._all_vectors), size=(2, count))]
        return _unit_rows(vectors + np.float32(recipe.divergence) * (added - subtracted))


def _unit_rows(vectors: Vectors) -> Vectors:
    directions: Vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return directions
