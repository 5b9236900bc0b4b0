"""From the heads' outputs to a protein's codes and vectors.

Residues that have little weight, such as disorder and signal peptides, resemble all others of their
kind. So their codes are short, and they count for little in a vector. A span that has no others gets
half its vector from its letters, which only a true relative shares.
"""

import hashlib
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from plmsearch.codes import VECTOR_WIDTH, quantise_codes, windows
from plmsearch.contracts import Embedding
from plmsearch.tags import tagged
from plmsearch_embedder.heads import Heads

Array = TypeVar("Array", Tensor, NDArray[np.float32])
Floats = NDArray[np.float32]

LEAST_LENGTH = 0.45  # of a code with no weight: too short to make a chance hit, but it still aligns with itself
LEAST_SHARE = 0.02  # of a residue in a mean
FOLDED_RESIDUES, FOLDED_SHARE = 30, 0.125  # a span with fewer than these, or than this share, has little fold
MOST_FROM_LETTERS = 0.5

# A fixed random direction for each run of three letters. Databases depend on these very bits.
_TRIPLETS = np.unpackbits(np.frombuffer(hashlib.shake_128(b"triplets").digest(32**3 * VECTOR_WIDTH // 8), np.uint8))


def shortened(directions: Array, weights: Array) -> Array:
    return directions * (LEAST_LENGTH + (1 - LEAST_LENGTH) * weights[:, None])


def summarise(sequence: str, directions: Floats, weights: Floats, points: Floats, window: tuple[int, int]) -> Embedding:
    weights = weights * ~tagged(sequence)
    vectors = [_vector(sequence[span], weights[span], points[span]) for span in windows(len(sequence), *window)]
    return Embedding(quantise_codes(shortened(directions, weights)), np.array(vectors, np.float32))


@torch.inference_mode()
def embed_states(heads: Heads, sequence: str, states: Tensor, window: tuple[int, int]) -> Embedding:
    """From states that are already at hand, on the CPU."""
    directions, weights, points = (output.numpy() for output in heads(heads.standardise(states)))
    return summarise(sequence, directions, weights, points, window)


def _vector(sequence: str, weights: Floats, points: Floats) -> Floats:
    learned = _unit((weights + LEAST_SHARE) @ points)
    enough = max(min(len(sequence) / 2, FOLDED_RESIDUES), FOLDED_SHARE * len(sequence))
    share = MOST_FROM_LETTERS * (1 - float(np.sum(weights**4)) / enough)  # the power leaves only sure residues
    return learned if share <= 0 else _unit((1 - share) ** 0.5 * learned + share**0.5 * _sketch(sequence))


def _sketch(sequence: str) -> Floats:
    """Each triplet counts once, so that two repeats of one letter are not alike for it."""
    letters = np.frombuffer(f"@{sequence}@".encode(), np.uint8).astype(np.intp) % 32
    triplets = np.unique(letters[:-2] * 32**2 + letters[1:-1] * 32 + letters[2:])
    return _unit((_TRIPLETS.reshape(-1, VECTOR_WIDTH)[triplets] - np.float32(0.5)).sum(axis=0))


def _unit(vector: Floats) -> Floats:
    unit: Floats = vector / np.linalg.norm(vector)
    return unit
