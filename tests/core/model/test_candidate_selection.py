"""How the places for candidates are shared between vectors and seeds."""

import numpy as np

from plmsearch.contracts import Candidates, IndexQuery
from plmsearch.model.candidate_selection import select_candidates

COUNT = 1_000


def falling_candidates(seed_score, window=None):
    """Return candidates whose vectors are ever further from the query's. A target's row is its number."""
    cosine = np.linspace(0.9, 0.1, COUNT, dtype=np.float32)
    targets = np.stack([np.zeros(COUNT, np.int32), np.arange(COUNT, dtype=np.int32)], axis=1)
    window = np.zeros(COUNT, np.int32) if window is None else window
    return Candidates(targets, cosine, cosine, cosine, np.zeros(COUNT, np.bool_), window, seed_score)


def chosen(model, candidates, limit, vector_count=1):
    query = IndexQuery(np.zeros((vector_count, 128), np.float32), 100, limit)
    selected = select_candidates(candidates, np.full(COUNT, 100), query, model.vector_ranker)
    return selected.targets[:, 1].tolist()


def test_seeds_fill_up_to_half_of_the_places(model):
    seed_score = np.zeros(COUNT, np.int32)
    seed_score[-3:] = 60
    assert chosen(model, falling_candidates(seed_score), 20) == [*range(17), 997, 998, 999]
    seed_score[500:] = range(100, 600)
    assert chosen(model, falling_candidates(seed_score), 20) == [*range(10), *range(990, 1_000)]


def test_a_large_family_on_one_domain_leaves_a_place_for_a_weak_seed_on_another(model):
    seed_score = np.zeros(COUNT, np.int32)
    window = np.ones(COUNT, np.int32)
    seed_score[200:800] = 500
    seed_score[-1] = 60
    window[-100:] = 2
    assert 999 in chosen(model, falling_candidates(seed_score, window), 30, vector_count=3)


def test_a_higher_limit_only_adds_candidates(model, rng):
    seed_score = np.maximum(rng.integers(-100, 10, COUNT, np.int32), 0)
    candidates = falling_candidates(seed_score, rng.integers(5, size=COUNT, dtype=np.int32))
    for limit in range(1, 200, 7):
        assert set(chosen(model, candidates, limit, 5)) < set(chosen(model, candidates, limit + 7, 5))
