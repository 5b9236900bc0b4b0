"""This module takes a part of a training set, for a backbone that is slow to run."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from plmsearch_lab.data.dataset import Dataset

MIN_VALIDATION_SHARE = 0.6  # E-values need many pairs


def subset(dataset: Dataset, share: float, seed: int) -> Dataset:
    """Return the dataset with only this share of its training domains in use, and fewer validation domains.

    Training domains are taken as aligned pairs while there are any, since a lone domain teaches little.
    """
    if share == 1:
        return dataset
    rng = np.random.default_rng([seed, 3])
    paired_domains = _shuffled_aligned_pairs(dataset, rng).ravel()
    preference = list(dict.fromkeys([*paired_domains, *rng.permutation(dataset.training)]))
    training = preference[: round(share * len(dataset.training))]

    validation_count = round(max(share, MIN_VALIDATION_SHARE) * len(dataset.validation))
    validation = rng.permutation(dataset.validation)[:validation_count]
    return replace(dataset, training=np.sort(training), validation=np.sort(validation))


def _shuffled_aligned_pairs(dataset: Dataset, rng: np.random.Generator) -> NDArray[np.intp]:
    """Return the aligned pairs of training domains, in a random order whose beginning is spread over the folds."""
    probabilities = np.zeros(len(dataset))
    probabilities[dataset.training] = dataset.sampling_probabilities(dataset.training)
    alignments = dataset.alignments_within(dataset.training)
    pairs = np.array([(pair.query, pair.target) for pair in alignments], np.intp).reshape(-1, 2)

    # Sorting by exponential waiting times samples without replacement. Pairs of much-aligned domains wait longer.
    alignment_counts = np.bincount(pairs.ravel())[pairs].mean(axis=1)
    waiting_times = rng.exponential(size=len(pairs)) * alignment_counts / probabilities[pairs[:, 0]]
    return pairs[np.argsort(waiting_times)]
