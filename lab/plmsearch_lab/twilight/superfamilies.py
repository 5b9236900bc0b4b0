"""The hardest and easiest superfamilies for a method, and how well its embeddings keep them apart."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import KMeans
from sklearn.manifold import TSNE
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score, silhouette_score

LARGEST, EXTREME = 150, 10  # as in the paper: of the superfamilies with the most remote homologs, ten at each end
MOST_DRAWN = 400  # domains in a t-SNE map


class Group(NamedTuple):
    aurocs: dict[str, float]  # of each superfamily: the mean over its queries
    clustering: dict[str, float]  # empty if the method has no embeddings
    points: NDArray[np.float32]  # t-SNE of some of the domains
    labels: Sequence[str]  # of those points


def extremes(
    names: NDArray[np.str_],
    homologs: NDArray[np.intp],
    aurocs: NDArray[np.float64],
    vectors: NDArray[np.float32] | None,
) -> dict[str, Group]:
    """For each domain: its superfamily, how many remote homologs it has, its AUROC as a query, and its embedding."""
    scored = np.isfinite(aurocs)
    distinct, which = np.unique(names[scored], return_inverse=True)
    means = np.bincount(which, aurocs[scored]) / np.bincount(which)
    largest = np.argsort(-np.bincount(which, homologs[scored]), kind="stable")[:LARGEST]
    ranked, count = largest[np.argsort(means[largest], kind="stable")], min(EXTREME, len(largest) // 2)
    groups = {}
    for end, chosen in (("hardest", ranked[:count]), ("easiest", ranked[::-1][:count])):
        own = dict(zip(distinct[chosen].tolist(), means[chosen].tolist(), strict=True))
        members = np.random.default_rng(0).permutation(np.flatnonzero(np.isin(names, distinct[chosen])))
        groups[end] = Group(own, {}, np.empty((0, 2), np.float32), [])
        if vectors is not None and count > 1 and len(np.unique(vectors[members], axis=0)) > count:
            drawn = members[:MOST_DRAWN]
            points = TSNE(perplexity=min(30, len(drawn) / 3), random_state=0).fit_transform(vectors[drawn])
            groups[end] = Group(
                own, _clustering(vectors[members], names[members], count), points, names[drawn].tolist()
            )
    return groups


def _clustering(vectors: NDArray[np.float32], truth: NDArray[np.str_], count: int) -> dict[str, float]:
    found = KMeans(count, n_init=10, random_state=0).fit_predict(vectors)
    return {
        "silhouette": float(silhouette_score(vectors, found)),
        "ARI": float(adjusted_rand_score(truth, found)),
        "NMI": float(normalized_mutual_info_score(truth, found)),
    }
