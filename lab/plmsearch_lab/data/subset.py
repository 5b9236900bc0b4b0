"""A part of a training set, for a backbone that is slow to run."""

from dataclasses import replace

import numpy as np

from plmsearch_lab.data.dataset import Dataset
from plmsearch_lab.training.batches import damped

LEAST_VALIDATION_SHARE = 0.6  # E-values need many pairs


def subset(dataset: Dataset, share: float, seed: int) -> Dataset:
    """Training domains are taken as aligned pairs, spread over the folds, since a lone domain teaches little."""
    if share == 1:
        return dataset
    rng, odds = np.random.default_rng([seed, 3]), np.zeros(len(dataset))
    odds[dataset.training] = damped(dataset, dataset.training)
    pairs = np.array([pair[:2] for pair in dataset.alignments_within(dataset.training)], np.intp).reshape(-1, 2)
    turns = rng.exponential(size=len(pairs)) * np.bincount(pairs.ravel())[pairs].mean(axis=1) / odds[pairs[:, 0]]
    in_line = dict.fromkeys([*pairs[np.argsort(turns)].ravel(), *rng.permutation(dataset.training)])
    training = list(in_line)[: round(share * len(dataset.training))]
    validation = rng.permutation(dataset.validation)[
        : round(max(share, LEAST_VALIDATION_SHARE) * len(dataset.validation))
    ]
    return replace(dataset, training=np.sort(training), validation=np.sort(validation))
