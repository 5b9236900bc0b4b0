"""Stand-ins for what sets of domains lack: peptides, multi-domain proteins, and stretches that do not fold."""

from typing import NamedTuple

import numpy as np

from plmsearch_lab.data.dataset import Dataset
from plmsearch_lab.data.unfolded import Unfolded
from plmsearch_lab.training.calibration import SAME, HeldOut

# For each training domain of the first source.
TRAINING_FLANKED, TRAINING_UNFOLDED, TRAINING_PEPTIDES = 0.07, 0.15, 0.07
# For each validation domain.
FRAGMENTS, CHAINS, FLANKED, UNFOLDED = 0.2, 0.1, 0.07, 0.15
SHORTEST_FRAGMENT, LONGEST_FRAGMENT, MOST_DOMAINS = 5, 80, 6


class Made(NamedTuple):
    sequence: str
    domains: tuple[int, ...] = ()  # those that it was made from
    whole: bool = True  # whether they are there in full


def with_unfolded(dataset: Dataset, seed: int) -> Dataset:
    """With more to train on: domains between unfolded stretches, and such stretches alone."""
    rng, domains = np.random.default_rng([seed, 1]), dataset.by_source(dataset.training)[0]
    unfolded = Unfolded(rng, [dataset.sequences[domain] for domain in domains])
    chosen = rng.choice(domains, 1 + int(TRAINING_FLANKED * len(domains)))
    sequences, folded = [], {}
    for number, domain in enumerate(chosen):
        (before, after), sequence = unfolded.flanks(), dataset.sequences[domain]
        sequences.append(before + sequence + after)
        folded[number] = slice(len(before), len(before + sequence))
    every = np.arange(len(chosen))
    flanked = Dataset(sequences, dataset.lineages[chosen], dataset.sources[chosen], every, every[:0], folded=folded)
    alone = [unfolded.alone() for _ in range(1 + int(TRAINING_UNFOLDED * len(domains)))]
    alone += [unfolded.peptide() for _ in range(int(TRAINING_PEPTIDES * len(domains)))]
    return (dataset + flanked).beside(Dataset.unrelated(alone))


def decoys(dataset: Dataset, seed: int) -> list[Made]:
    """Made from the validation domains, so that E-values hold for more than domains."""
    rng, sequences, made = np.random.default_rng([seed, 2]), dataset.sequences, []
    unfolded = Unfolded(rng, [sequences[domain] for domain in dataset.validation])

    def some(share: float) -> list[int]:
        drawn: list[int] = rng.choice(dataset.validation, round(share * len(dataset.validation))).tolist()
        return drawn

    for domain in some(FRAGMENTS):
        wanted = round(SHORTEST_FRAGMENT * (LONGEST_FRAGMENT / SHORTEST_FRAGMENT) ** rng.random())
        start = rng.integers(max(len(sequences[domain]) - wanted, 0) + 1)
        made.append(Made(sequences[domain][start : start + wanted], (domain,), whole=False))
    for first in some(CHAINS):
        domains = first, *rng.choice(dataset.validation, rng.integers(1, MOST_DOMAINS)).tolist()
        made.append(Made("".join(sequences[domain] for domain in domains), domains))
    made += [Made(sequences[domain].join(unfolded.flanks()), (domain,)) for domain in some(FLANKED)]
    return made + [Made(unfolded.alone(), whole=False) for _ in some(UNFOLDED)]


def held_out(dataset: Dataset, made: list[Made]) -> HeldOut:
    """The validation domains followed by these decoys."""
    domains = dataset.validation
    parts = [*np.arange(len(domains))[:, None], *(np.searchsorted(domains, decoy.domains) for decoy in made)]
    kinship = dataset.kinship(domains)
    np.fill_diagonal(kinship, SAME)
    for _ in range(2):  # the rows, then the columns
        kinship = np.stack([kinship[own].max(axis=0, initial=0) for own in parts], axis=1)
    np.fill_diagonal(kinship, SAME)
    ranked = np.array([True] * len(domains) + [decoy.whole for decoy in made])
    return HeldOut(kinship, dataset.lineages[domains], ranked)
