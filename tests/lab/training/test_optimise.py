import torch

from plmsearch_lab.training.optimise import seeded_torch


def test_seeding_repeats_the_draws_and_leaves_the_callers_state_alone():
    callers_state = torch.get_rng_state()
    with seeded_torch(5):
        draws = torch.rand(3)
    assert draws.equal(torch.rand(3, generator=torch.Generator().manual_seed(5)))
    assert torch.get_rng_state().equal(callers_state)
