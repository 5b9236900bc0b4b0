"""Matrices over all pairs of proteins. The slow ones are made in blocks of rows, which are kept on disk."""

import hashlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from plmsearch import __version__
from plmsearch.contracts import EmbeddedProtein
from plmsearch.kernels.spans import Spans
from plmsearch.model.model import Model
from plmsearch.runtime.files import atomic_write
from plmsearch.runtime.progress import progress
from plmsearch_aligner import blosum
from plmsearch_aligner.query import Costs
from plmsearch_lab.evaluation.all_pairs import AllPairs, mirror
from plmsearch_lab.twilight.metrics import Scores

Identity = Literal["blosum62", "biopython"]

BLOCK_ROWS = 256  # the work that an interruption can lose


@dataclass(frozen=True)
class Matrices:
    sequences: Sequence[str]
    cache: Path
    threads: int

    def identity(self, kind: Identity) -> NDArray[np.uint8]:
        """Percent, rounded up."""
        targets = Spans.of_letters(self.sequences)

        def half_row(i: int) -> NDArray[Any]:
            shares: NDArray[Any]
            sequence, earlier = self.sequences[i], targets[: i + 1]
            if kind == "blosum62":
                shares = blosum.query(sequence, "global", masked=False).identities(earlier, sequence, earlier)
            else:
                shares = blosum.plain_query(sequence).scores(earlier) / np.maximum(earlier.lengths, len(sequence))
            return np.pad(np.ceil(100 * shares - 1e-4), (0, len(targets) - len(shares)))

        matrix = np.empty((len(targets), len(targets)), np.uint8)
        self._fill(matrix, "identity", kind, half_row)
        mirror(matrix)
        return matrix

    def search(self, model: Model, proteins: Sequence[EmbeddedProtein], precision: str) -> Scores:
        """The bits of an exhaustive search with no Pfam."""
        pairs, key = (
            AllPairs(proteins, model.predictor, Costs.of(model.scoring["local"])),
            (model.fingerprint, precision),
        )
        matrix = np.empty((len(pairs), len(pairs)), np.float32)
        self._fill(matrix, "aligning codes", key, pairs.half_row)
        mirror(matrix)
        # A row's bits need only that row's scores, so they take its place.
        self._fill(
            matrix, "aligning letters", key, lambda i: model.aligned_ranker.bits(pairs.with_alignment(i, matrix[i]))
        )
        return matrix

    def _fill(self, matrix: NDArray[Any], doing: str, key: object, row: Callable[[int], NDArray[Any]]) -> None:
        name = hashlib.sha256(repr((__version__, doing, key, self.sequences)).encode()).hexdigest()[:20]
        blocks = np.split(np.arange(len(matrix)), range(BLOCK_ROWS, len(matrix), BLOCK_ROWS))
        with ThreadPoolExecutor(self.threads) as pool:
            for block in progress(blocks, doing, len(matrix), len, unit="proteins"):
                if not (path := self.cache / f"pairs-{name}-{block[0]}.npy").exists():
                    with atomic_write(path) as partial, partial.open("wb") as file:
                        np.save(file, np.array(list(pool.map(row, block.tolist())), matrix.dtype))
                matrix[block] = np.load(path)
