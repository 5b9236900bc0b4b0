"""From the backbone's states to finished heads."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from plmsearch.model.codes import VECTOR_WIDTH, Scoring
from plmsearch_embedder.heads import Heads
from plmsearch_lab.data.dataset import Dataset
from plmsearch_lab.data.states import States
from plmsearch_lab.data.structures import ScoredPairs
from plmsearch_lab.training.code_head import train_codes
from plmsearch_lab.training.vector_head import train_vectors, views

COMPONENTS = 768  # principal components that training sees: nine tenths of the variance, at a third of the cost
SAMPLE_DOMAINS = 1_500
VECTOR_STEPS = 1 / 4  # for each step of the codes


class Trained(NamedTuple):
    heads: Heads
    scoring: Scoring
    vectors: NDArray[np.float32]  # [domains, VECTOR_WIDTH]: the whole-protein vector of each training domain


def train_heads(
    dataset: Dataset, scored: ScoredPairs, states: States, steps: int, seed: int, dtype: torch.dtype
) -> Trained:
    """Train on principal components, in `dtype`, then fold that projection into the first layers."""
    rng = np.random.default_rng(seed)
    sample = torch.cat([states[dataset.sequences[d]][::4] for d in rng.permutation(dataset.training)[:SAMPLE_DOMAINS]])
    mean, spread = sample.mean(dim=0), sample.std(dim=0)
    variances, axes = (x.flip(-1)[..., :COMPONENTS] for x in torch.linalg.eigh(torch.cov(((sample - mean) / spread).T)))
    projection = axes * variances.clamp(min=1e-3) ** -0.25 / variances.clamp(min=0).sqrt().mean().sqrt()  # half white
    fast = projection.to(dtype)
    inputs = {
        domain: (states[dataset.sequences[domain]].sub_(mean).div_(spread).to(dtype) @ fast).bfloat16()
        for domain in dataset.training.tolist()
    }

    code, scoring = train_codes(dataset, inputs, steps, seed, dtype)
    with torch.autocast("cpu", torch.bfloat16, enabled=dtype == torch.bfloat16):
        seen = {domain: views(code, own.to(dtype), rng) for domain, own in inputs.items()}
    point = train_vectors(dataset, seen, scored, round(VECTOR_STEPS * steps), seed)

    with torch.no_grad():
        vectors = torch.zeros(len(dataset), VECTOR_WIDTH)
        vectors[list(seen)] = torch.nn.functional.normalize(point(torch.stack([own[0] for own in seen.values()])))
        of_inputs, of_features = point.weight.tensor_split([len(variances)], dim=1)
        weights = {f"code.{name}": tensor for name, tensor in code.state_dict().items()} | {
            "mean": mean,
            "spread": spread,
            "code.hidden.weight": code.hidden.weight @ projection.T,
            "code.shortcut.weight": code.shortcut.weight @ projection.T,
            "point.weight": torch.cat([of_inputs @ projection.T, of_features], dim=1),
            "point.bias": point.bias,
        }
        heads = Heads.from_weights({name: tensor.half().numpy() for name, tensor in weights.items()})
    return Trained(heads, scoring, vectors.numpy())
