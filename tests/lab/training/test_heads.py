"""The heads must learn to find a signal that relatives share, under noise that is larger than it.

The states are made up and the letters are random, so neither a backbone nor BLOSUM62 can help.
"""

import numpy as np
import pytest
import torch

from plmsearch.contracts import EmbeddedProtein
from plmsearch_aligner.code_query import CodeQuery
from plmsearch_aligner.targets import TargetSpans
from plmsearch_embedder.summary import embed_states
from plmsearch_lab.cache import Cache
from plmsearch_lab.data.dataset import AlignedPair, Dataset
from plmsearch_lab.data.scored_pairs import ScoredPairs
from plmsearch_lab.data.states import States
from plmsearch_lab.training import batches, code_head, heads, optimise, vector_head
from support import random_protein

LENGTH = 16
TRAINING_FOLDS = 100
VALIDATION_FOLDS = 40
UNFOLDED_COUNT = 10
SIGNAL_WIDTH = 16
NOISE_WIDTH = 16
NOISE_SCALE = 6
STEPS = 60


class MadeUpEncoder:
    """Sequences 2n and 2n + 1 have the same signal and their own noise. A rotation mixes the two in every column."""

    fingerprint = "made up"
    layers = (1,)

    def __init__(self, sequences, rng):
        def random_states(count, width):
            return rng.normal(size=(count, LENGTH, width)) + rng.normal(size=(count, 1, width)) / 2

        signal = random_states(len(sequences) // 2, SIGNAL_WIDTH).repeat(2, axis=0)
        noise = NOISE_SCALE * random_states(len(sequences), NOISE_WIDTH)
        rotation, _ = np.linalg.qr(rng.normal(size=(SIGNAL_WIDTH + NOISE_WIDTH,) * 2))
        states = torch.from_numpy(np.concatenate([signal, noise], axis=2) @ rotation)
        self._states = dict(zip(sequences, states[:, :, None], strict=True))

    def states(self, sequences):
        return map(self._states.get, sequences)


@pytest.fixture
def dataset(rng):
    """Each fold has two domains, which are aligned from end to end."""
    domains = np.arange(2 * (TRAINING_FOLDS + VALIDATION_FOLDS))
    folds = domains // 2
    classified = Dataset(
        [random_protein(rng, LENGTH) for _ in domains],
        lineages=np.stack([0 * folds, folds, folds, domains], axis=1),
        sources=0 * domains,
        training=domains[folds < TRAINING_FOLDS],
        validation=domains[folds >= TRAINING_FOLDS],
        alignments=[AlignedPair(query, query + 1, f"{LENGTH}P") for query in domains[::2].tolist()],
    )
    return classified.with_new_source(Dataset.of_unfolded([random_protein(rng, LENGTH) for _ in range(UNFOLDED_COUNT)]))


@pytest.fixture(autouse=True)
def quick_training(monkeypatch):
    """Small batches and large steps are enough for so easy a task."""
    monkeypatch.setattr(batches, "BATCH_ANCHORS", 2)
    monkeypatch.setattr(code_head, "HIDDEN_WIDTH", 16)
    monkeypatch.setattr(vector_head, "BATCH_ANCHORS", 32)
    monkeypatch.setattr(heads, "VECTOR_STEP_RATE", 1)
    monkeypatch.setattr(optimise, "NETWORK_LEARNING_RATE", 0.03)


def train_and_measure(dataset, folder):
    """Return how often a validation domain's best hit is its relative, by the codes and by the vectors."""
    cache = Cache(folder)
    states = States(MadeUpEncoder(dataset.sequences, np.random.default_rng(1)), cache)
    states.add(dataset.sequences)
    neighbours = np.stack([dataset.training[:-1], dataset.training[1:]], axis=1)
    scored_pairs = ScoredPairs(neighbours, np.where(neighbours[:, 0] % 2, 0.2, 0.9))
    trained = heads.train_heads(dataset, scored_pairs, states, STEPS, 0, cache)

    sequences = [dataset.sequences[domain] for domain in dataset.validation]
    embeddings = [embed_states(trained.heads, sequence, states[sequence]) for sequence in sequences]
    proteins = list(map(EmbeddedProtein, sequences, embeddings))
    targets = TargetSpans.of_embedded(proteins)
    code_scores = np.stack([CodeQuery(query, trained.scoring).scores(targets) for query in proteins])
    vectors = np.stack([embedding.vectors[0] for embedding in embeddings])
    return relatives_found(code_scores), relatives_found(vectors @ vectors.T)


def relatives_found(scores):
    np.fill_diagonal(scores, -np.inf)
    return np.mean(scores.argmax(axis=1) // 2 == np.arange(len(scores)) // 2)


def test_trained_heads_beat_untrained_ones(dataset, tmp_path, monkeypatch):
    trained = train_and_measure(dataset, tmp_path / "trained")
    monkeypatch.setattr(code_head, "descend", lambda *_: None)
    monkeypatch.setattr(vector_head, "descend", lambda *_: None)
    untrained = train_and_measure(dataset, tmp_path / "untrained")
    assert min(trained) > 0.6  # about 1.0 by the codes and 0.8 by the vectors
    assert max(untrained) < 0.3  # about 0.1
