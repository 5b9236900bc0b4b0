"""TM-align (Zhang and Skolnick, 2005) on many pairs, with its results kept on disk."""

import hashlib
import json
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import groupby
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tmtools import tm_align

from plmsearch.runtime.files import atomic_write
from plmsearch.runtime.progress import progress
from plmsearch_lab.data.traces import Trace

CHUNK_PAIRS = 2_000  # the work that an interruption can lose


class Superposition(NamedTuple):
    tm_score: float
    cigar: str  # as in AlignedPair


def superpose(pairs: Sequence[tuple[Trace, Trace]], cache: Path, threads: int) -> list[Superposition]:
    cache.mkdir(parents=True, exist_ok=True)
    found: list[Superposition] = []
    chunks = (pairs[start : start + CHUNK_PAIRS] for start in range(0, len(pairs), CHUNK_PAIRS))
    with ProcessPoolExecutor(threads, get_context("spawn")) as pool:
        for chunk in progress(chunks, "TM-align", len(pairs), len, unit="pairs"):
            key = hashlib.sha256(b"".join(trace.coordinates.tobytes() for pair in chunk for trace in pair))
            path = cache / f"tm-align-{key.hexdigest()[:20]}.json"
            if not path.exists():
                with atomic_write(path) as partial:
                    partial.write_text(json.dumps(list(pool.map(_superpose, chunk, chunksize=10))))
            found += map(Superposition._make, json.loads(path.read_bytes()))
    return found


def _superpose(pair: tuple[Trace, Trace]) -> Superposition:
    """The paper normalises by the mean length. This is the length-weighted mean of the two usual scores."""
    (first, a), (second, b) = pair
    result = tm_align(a, b, first.sequence, second.sequence)
    steps = (
        "D" if x == "-" else "I" if y == "-" else "P" if mark == ":" else "M"
        for x, mark, y in zip(result.seqxA, result.seqM, result.seqyA, strict=True)
    )
    return Superposition(
        round(float(np.average([result.tm_norm_chain1, result.tm_norm_chain2], weights=[len(a), len(b)])), 4),
        "".join(f"{len(list(run))}{step}" for step, run in groupby(steps)),
    )
