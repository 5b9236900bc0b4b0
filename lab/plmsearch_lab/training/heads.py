"""This module leads from the backbone's states to finished heads."""

from dataclasses import astuple
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from plmsearch.kernels.simd import FEATURES
from plmsearch.model.codes import VECTOR_WIDTH, Scoring
from plmsearch_embedder.heads import CodeHead, Heads
from plmsearch_lab.cache import Arrays, Cache
from plmsearch_lab.data.dataset import Dataset
from plmsearch_lab.data.scored_pairs import ScoredPairs
from plmsearch_lab.data.states import States
from plmsearch_lab.training.code_head import train_codes
from plmsearch_lab.training.optimise import autocast
from plmsearch_lab.training.vector_head import WHOLE_VIEW, pooled_views, train_vectors

COMPONENT_COUNT = 768  # the principal components that training sees: nine tenths of the variance, a third of the cost
SAMPLE_DOMAINS = 1_500  # from which the components are found
SAMPLE_STRIDE = 4  # one residue in this many is sampled from each
VECTOR_STEP_RATE = 1 / 4  # steps of the vector head for each step of the code head


class TrainedHeads(NamedTuple):
    """What training the heads gives.

    Attributes
    ----------
    heads
        The networks that make codes and vectors.
    scoring
        The costs of a local alignment of those codes.
    vectors
        The whole-protein vectors, as `[domains, VECTOR_WIDTH]`. Only the training domains' rows are filled.
    """

    heads: Heads
    scoring: Scoring
    vectors: NDArray[np.float32]


def train_heads(
    dataset: Dataset, scored_pairs: ScoredPairs, states: States, steps: int, seed: int, cache: Cache
) -> TrainedHeads:
    """Train the code head and then the vector head, or take both from the cache."""
    in_bfloat16 = "+avx512bf16" in FEATURES
    arrays = cache.entry(_heads, dataset, scored_pairs, states, steps, seed, in_bfloat16).read_all()
    scoring = Scoring(*arrays.pop("scoring").tolist())
    vectors = arrays.pop("vectors")
    return TrainedHeads(Heads.from_weights(arrays), scoring, vectors)


def _heads(
    dataset: Dataset, scored_pairs: ScoredPairs, states: States, steps: int, seed: int, in_bfloat16: bool
) -> Arrays:
    """Train on principal components of the states, and return the heads' weights, the scoring and the vectors."""
    dtype = torch.bfloat16 if in_bfloat16 else torch.float32
    rng = np.random.default_rng(seed)
    projection = _fit_projection(dataset, states, rng)
    inputs = _project(dataset, states, projection, dtype)

    code_head, scoring = train_codes(dataset, inputs, steps, seed, dtype)
    with autocast(dtype):
        views = {domain: pooled_views(code_head, residues.to(dtype), rng) for domain, residues in inputs.items()}
    vector_head = train_vectors(dataset, views, scored_pairs, round(VECTOR_STEP_RATE * steps), seed)

    with torch.no_grad():
        whole_views = torch.stack([domain_views[WHOLE_VIEW] for domain_views in views.values()])
        vectors = torch.zeros(len(dataset), VECTOR_WIDTH)
        vectors[list(views)] = functional.normalize(vector_head(whole_views))
        weights = _final_weights(code_head, vector_head, projection)
    return weights | {"scoring": np.array(astuple(scoring)), "vectors": vectors.numpy()}


class _Projection(NamedTuple):
    """The map `(states - mean) / spread @ matrix`, from states to their principal components."""

    mean: Tensor
    spread: Tensor
    matrix: Tensor


def _fit_projection(dataset: Dataset, states: States, rng: np.random.Generator) -> _Projection:
    domains = rng.permutation(dataset.training)[:SAMPLE_DOMAINS]
    sample = torch.cat([states[dataset.sequences[domain]][::SAMPLE_STRIDE] for domain in domains])
    mean = sample.mean(dim=0)
    spread = sample.std(dim=0)

    rising_variances, rising_axes = torch.linalg.eigh(torch.cov(((sample - mean) / spread).T))
    variances = rising_variances.flip(-1)[:COMPONENT_COUNT]
    axes = rising_axes.flip(-1)[:, :COMPONENT_COUNT]
    half_whitened = axes * variances.clamp(min=1e-3) ** -0.25
    overall_scale = variances.clamp(min=0).sqrt().mean().sqrt()
    return _Projection(mean, spread, half_whitened / overall_scale)


def _project(dataset: Dataset, states: States, projection: _Projection, dtype: torch.dtype) -> dict[int, Tensor]:
    """Return the components of each training domain. They are all held in memory, so they are in bfloat16."""
    matrix = projection.matrix.to(dtype)
    inputs = {}
    for domain in dataset.training.tolist():
        standardised = states[dataset.sequences[domain]].sub_(projection.mean).div_(projection.spread)
        inputs[domain] = (standardised.to(dtype) @ matrix).bfloat16()
    return inputs


def _final_weights(code_head: CodeHead, vector_head: nn.Linear, projection: _Projection) -> Arrays:
    """Return the weights of `Heads`, with the projection folded into each layer that read the components."""
    unproject = projection.matrix.T
    component_weights, feature_weights = vector_head.weight.tensor_split([len(unproject)], dim=1)
    weights = {f"code.{name}": tensor for name, tensor in code_head.state_dict().items()}
    weights |= {
        "mean": projection.mean,
        "spread": projection.spread,
        "code.hidden.weight": code_head.hidden.weight @ unproject,
        "code.shortcut.weight": code_head.shortcut.weight @ unproject,
        "point.weight": torch.cat([component_weights @ unproject, feature_weights], dim=1),
        "point.bias": vector_head.bias,
    }
    return {name: tensor.half().numpy() for name, tensor in weights.items()}
