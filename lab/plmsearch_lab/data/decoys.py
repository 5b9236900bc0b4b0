"""This module makes stand-ins for what sets of domains lack: peptides, multi-domain chains and unfolded stretches."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from plmsearch_lab.data.dataset import Dataset, Domains
from plmsearch_lab.data.labels import FAMILY, Lineages
from plmsearch_lab.data.unfolded import Unfolded, random_fragment

# How many of each kind are made for each training domain of the first source.
TRAINING_FLANKED_RATE = 0.07
TRAINING_UNFOLDED_RATE = 0.15
TRAINING_PEPTIDE_RATE = 0.07

# How many of each kind are made for each validation domain.
FRAGMENT_RATE = 0.2
CHAIN_RATE = 0.1
FLANKED_RATE = 0.07
UNFOLDED_RATE = 0.15

MIN_FRAGMENT_LENGTH = 5
MAX_FRAGMENT_LENGTH = 80
MAX_CHAIN_DOMAINS = 6

SAME_DOMAIN = FAMILY + 1  # the kinship of two proteins that were made from the same domain


class Decoy(NamedTuple):
    """A made-up protein, the domains that it was made from, and whether it holds them in full."""

    sequence: str
    domains: tuple[int, ...]
    has_whole_domains: bool


@dataclass(frozen=True)
class HeldOut:
    """The truth about the proteins that calibrate a model: the validation domains, followed by their decoys.

    Attributes
    ----------
    kinship
        For each pair of proteins, the closest kinship of any of their domains.
    lineages
        The lineages of the validation domains.
    has_whole_domains
        Whether each protein has whole domains, and so should be found by its relatives.
    """

    kinship: NDArray[np.int8]
    lineages: Lineages
    has_whole_domains: NDArray[np.bool_]

    @classmethod
    def of(cls, dataset: Dataset, decoys: list[Decoy]) -> "HeldOut":
        """Work out how the validation domains and these decoys are related."""
        domains = dataset.validation
        domain_kinship = dataset.kinship(domains)
        np.fill_diagonal(domain_kinship, SAME_DOMAIN)

        members = list(np.arange(len(domains))[:, None])
        members += [np.searchsorted(domains, decoy.domains) for decoy in decoys]
        protein_to_domain = _closest_of_members(domain_kinship, members)
        kinship = _closest_of_members(protein_to_domain.T, members)
        np.fill_diagonal(kinship, SAME_DOMAIN)

        has_whole_domains = np.array([True] * len(domains) + [decoy.has_whole_domains for decoy in decoys])
        return cls(kinship, dataset.lineages[domains], has_whole_domains)

    @property
    def domain_count(self) -> int:
        """The number of proteins that are real domains."""
        return len(self.lineages)


def with_unfolded(dataset: Dataset, seed: int) -> Dataset:
    """Return the dataset with more to train on: domains between unfolded stretches, and such stretches alone."""
    rng = np.random.default_rng([seed, 1])
    domains = dataset.by_source(dataset.training)[0]
    unfolded = Unfolded(rng, [dataset.sequences[domain] for domain in domains])

    chosen = rng.choice(domains, 1 + int(TRAINING_FLANKED_RATE * len(domains)))
    flanked = _flanked_copies(dataset, chosen, unfolded)
    proteins = [unfolded.protein() for _ in range(1 + int(TRAINING_UNFOLDED_RATE * len(domains)))]
    peptides = [unfolded.peptide() for _ in range(int(TRAINING_PEPTIDE_RATE * len(domains)))]
    return dataset.extended(flanked).with_new_source(Dataset.of_unfolded(proteins + peptides))


def make_decoys(dataset: Dataset, seed: int) -> list[Decoy]:
    """Make proteins from the validation domains, so that E-values hold for more than single domains."""
    rng = np.random.default_rng([seed, 2])
    sequences = dataset.sequences
    unfolded = Unfolded(rng, [sequences[domain] for domain in dataset.validation])

    def draw_domains(rate: float) -> list[int]:
        domains: list[int] = rng.choice(dataset.validation, round(rate * len(dataset.validation))).tolist()
        return domains

    decoys = []
    for domain in draw_domains(FRAGMENT_RATE):
        length = round(MIN_FRAGMENT_LENGTH * (MAX_FRAGMENT_LENGTH / MIN_FRAGMENT_LENGTH) ** rng.random())
        decoys.append(Decoy(random_fragment(sequences[domain], length, rng), (domain,), has_whole_domains=False))
    for first_domain in draw_domains(CHAIN_RATE):
        later_domains = rng.choice(dataset.validation, rng.integers(1, MAX_CHAIN_DOMAINS)).tolist()
        chain = (first_domain, *later_domains)
        decoys.append(Decoy("".join(sequences[domain] for domain in chain), chain, has_whole_domains=True))
    for domain in draw_domains(FLANKED_RATE):
        before, after = unfolded.flanks()
        decoys.append(Decoy(before + sequences[domain] + after, (domain,), has_whole_domains=True))
    for _ in draw_domains(UNFOLDED_RATE):
        decoys.append(Decoy(unfolded.protein(), (), has_whole_domains=False))
    return decoys


def _flanked_copies(dataset: Dataset, domains: Domains, unfolded: Unfolded) -> Dataset:
    """Return a training set of these domains, each between two unfolded stretches."""
    sequences = []
    folded_spans = {}
    for index, domain in enumerate(domains):
        before, after = unfolded.flanks()
        sequence = dataset.sequences[domain]
        sequences.append(before + sequence + after)
        folded_spans[index] = slice(len(before), len(before) + len(sequence))
    return Dataset(
        sequences,
        dataset.lineages[domains],
        dataset.sources[domains],
        training=np.arange(len(domains)),
        folded_spans=folded_spans,
    )


def _closest_of_members(kinship: NDArray[np.int8], members: list[Domains]) -> NDArray[np.int8]:
    """Turn a row for each domain into a row for each protein, which is the maximum over its member domains."""
    return np.stack([kinship[domains].max(axis=0, initial=0) for domains in members])
