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

from plmsearch.contracts import Embedding
from plmsearch.model.codes import VECTOR_WIDTH, quantise_codes, windows
from plmsearch.model.format import (
    MAX_TRIPLET_SHARE,
    MIN_CODE_LENGTH,
    MIN_FOLDED_FRACTION,
    MIN_FOLDED_RESIDUES,
    MIN_POOLING_WEIGHT,
)
from plmsearch.model.tags import tag_mask
from plmsearch_embedder.heads import Heads

Array = TypeVar("Array", Tensor, NDArray[np.float32])
Floats = NDArray[np.float32]

# A fixed random direction for each run of three letters. Databases depend on these very bits.
_TRIPLETS = np.unpackbits(np.frombuffer(hashlib.shake_128(b"triplets").digest(32**3 * VECTOR_WIDTH // 8), np.uint8))


def scale_by_weight(directions: Array, weights: Array) -> Array:
    return directions * (MIN_CODE_LENGTH + (1 - MIN_CODE_LENGTH) * weights[:, None])


def summarise(sequence: str, directions: Floats, weights: Floats, points: Floats, window: tuple[int, int]) -> Embedding:
    weights = weights * ~tag_mask(sequence)
    vectors = [_vector(sequence[span], weights[span], points[span]) for span in windows(len(sequence), *window)]
    return Embedding(quantise_codes(scale_by_weight(directions, weights)), np.array(vectors, np.float32))


@torch.inference_mode()
def embed_states(heads: Heads, sequence: str, states: Tensor, window: tuple[int, int]) -> Embedding:
    """From states that are already at hand, on the CPU."""
    directions, weights, points = (output.numpy() for output in heads(heads.standardise(states)))
    return summarise(sequence, directions, weights, points, window)


def _vector(sequence: str, weights: Floats, points: Floats) -> Floats:
    learned = _unit((weights + MIN_POOLING_WEIGHT) @ points)
    enough = max(min(len(sequence) / 2, MIN_FOLDED_RESIDUES), MIN_FOLDED_FRACTION * len(sequence))
    share = MAX_TRIPLET_SHARE * (1 - float(np.sum(weights**4)) / enough)  # the power leaves only sure residues
    return learned if share <= 0 else _unit((1 - share) ** 0.5 * learned + share**0.5 * _sketch(sequence))


def _sketch(sequence: str) -> Floats:
    """Each triplet counts once, so that two repeats of one letter are not alike for it."""
    letters = np.frombuffer(f"@{sequence}@".encode(), np.uint8).astype(np.intp) % 32
    triplets = np.unique(letters[:-2] * 32**2 + letters[1:-1] * 32 + letters[2:])
    return _unit((_TRIPLETS.reshape(-1, VECTOR_WIDTH)[triplets] - np.float32(0.5)).sum(axis=0))


def _unit(vector: Floats) -> Floats:
    unit: Floats = vector / np.linalg.norm(vector)
    return unit
