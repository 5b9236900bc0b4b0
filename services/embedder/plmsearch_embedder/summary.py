"""This module turns the heads' outputs into a protein's codes and vectors.

Residues that have little weight, such as disorder and signal peptides, resemble all others of their
kind. So their codes are short, and they count for little in a vector. A span that has no others gets
half its vector from its letters, which only a true relative shares.
"""

import hashlib
from functools import cache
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

LETTER_COUNT = 32  # a letter is numbered by its low five bits, and `@`, which marks a span's ends, is 0


def scale_by_weight(directions: Array, weights: Array) -> Array:
    """Return unit `directions` shortened by their weights: to MIN_CODE_LENGTH at a weight of 0, and not at all at 1."""
    return directions * (MIN_CODE_LENGTH + (1 - MIN_CODE_LENGTH) * weights[:, None])


def summarise(sequence: str, directions: Floats, weights: Floats, points: Floats) -> Embedding:
    """Return a protein's codes and vectors, given the heads' outputs for each of its residues.

    `window` is the size and the greatest stride of the spans that get a vector of their own.
    """
    weights = np.where(tag_mask(sequence), np.float32(0), weights)
    codes = quantise_codes(scale_by_weight(directions, weights))
    vectors = [_span_vector(sequence[span], weights[span], points[span]) for span in windows(len(sequence))]
    return Embedding(codes, np.array(vectors, np.float32))


@torch.inference_mode()
def embed_states(heads: Heads, sequence: str, states: Tensor) -> Embedding:
    """Return a protein's embedding from backbone states that are already at hand, on the CPU."""
    directions, weights, points = heads(heads.standardise(states))
    return summarise(sequence, directions.numpy(), weights.numpy(), points.numpy())


def _span_vector(sequence: str, weights: Floats, points: Floats) -> Floats:
    """Return the weighted mean of a span's points, mixed with its triplets if too few of its residues are folded."""
    learned = _normalise((weights + MIN_POOLING_WEIGHT) @ points)
    folded_count = float(np.sum(weights**4))  # the power leaves only the residues that are surely folded
    enough_folded = max(min(len(sequence) / 2, MIN_FOLDED_RESIDUES), MIN_FOLDED_FRACTION * len(sequence))
    triplet_share = MAX_TRIPLET_SHARE * (1 - folded_count / enough_folded)
    if triplet_share <= 0:
        return learned
    return _normalise((1 - triplet_share) ** 0.5 * learned + triplet_share**0.5 * _triplet_vector(sequence))


def _triplet_vector(sequence: str) -> Floats:
    """Return the direction of a span's three-letter words.

    Each distinct word counts once, so that two spans are not alike just for long runs of one letter.
    """
    letters = np.frombuffer(f"@{sequence}@".encode(), np.uint8).astype(np.intp) % LETTER_COUNT
    triplets = np.unique(letters[:-2] * LETTER_COUNT**2 + letters[1:-1] * LETTER_COUNT + letters[2:])
    directions = _triplet_bits()[triplets] - np.float32(0.5)
    return _normalise(directions.sum(axis=0))


@cache
def _triplet_bits() -> NDArray[np.uint8]:
    """Return a fixed random row of bits for each three-letter word. Databases depend on these very bits."""
    random_bytes = hashlib.shake_128(b"triplets").digest(LETTER_COUNT**3 * VECTOR_WIDTH // 8)
    return np.unpackbits(np.frombuffer(random_bytes, np.uint8)).reshape(-1, VECTOR_WIDTH)


def _normalise(vector: Floats) -> Floats:
    unit: Floats = vector / np.linalg.norm(vector)
    return unit
