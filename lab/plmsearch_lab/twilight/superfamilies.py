"""This module finds a method's hardest and easiest superfamilies, and how well its embeddings keep them apart."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import KMeans
from sklearn.manifold import TSNE
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score, silhouette_score

from plmsearch_lab.evaluation.measures import Figures

EXTREMES = "hardest", "easiest"
CANDIDATE_COUNT = 150  # as in the paper, only the superfamilies with the most remote homologs are ranked
GROUP_SIZE = 10  # the superfamilies at each extreme, as in the paper
MAX_MAP_POINTS = 400  # the domains in a t-SNE map


class Group(NamedTuple):
    """The superfamilies at one extreme. All but `aurocs` are empty if the method has no embeddings.

    Attributes
    ----------
    aurocs
        The mean AUROC of each superfamily's queries.
    clustering
        How well k-means recovers the superfamilies from the embeddings.
    points, point_labels
        A t-SNE map of some of the domains, and the superfamily of each.
    """

    aurocs: dict[str, float]
    clustering: Figures
    points: NDArray[np.float32]
    point_labels: list[str]


def extreme_groups(
    superfamilies: NDArray[np.str_],
    homolog_counts: NDArray[np.intp],
    aurocs: NDArray[np.float64],
    embeddings: NDArray[np.float32] | None,
) -> dict[str, Group]:
    """Return the hardest and the easiest group.

    Each argument has a row for each domain: its superfamily's name, its number of remote homologs, its AUROC
    as a query, which is NaN if it has none, and its embedding.
    """
    is_scored = np.isfinite(aurocs)
    ranked = _rank_superfamilies(superfamilies[is_scored], homolog_counts[is_scored], aurocs[is_scored])
    size = min(GROUP_SIZE, len(ranked) // 2)
    hardest = _group(dict(ranked[:size]), superfamilies, embeddings)
    easiest = _group(dict(ranked[::-1][:size]), superfamilies, embeddings)
    return dict(zip(EXTREMES, [hardest, easiest], strict=True))


def _rank_superfamilies(
    superfamilies: NDArray[np.str_], homolog_counts: NDArray[np.intp], aurocs: NDArray[np.float64]
) -> list[tuple[str, float]]:
    """Return the names and mean AUROCs of the superfamilies with the most remote homologs, hardest first."""
    names, superfamily_of_domain = np.unique(superfamilies, return_inverse=True)
    mean_aurocs = np.bincount(superfamily_of_domain, aurocs) / np.bincount(superfamily_of_domain)
    pair_counts = np.bincount(superfamily_of_domain, homolog_counts)
    candidates = np.argsort(-pair_counts, kind="stable")[:CANDIDATE_COUNT]
    ranked = candidates[np.argsort(mean_aurocs[candidates], kind="stable")]
    return list(zip(names[ranked].tolist(), mean_aurocs[ranked].tolist(), strict=True))


def _group(aurocs: dict[str, float], superfamilies: NDArray[np.str_], embeddings: NDArray[np.float32] | None) -> Group:
    """Cluster and map the domains of the superfamilies in `aurocs`, if there are enough distinct embeddings."""
    members = np.random.default_rng(0).permutation(np.flatnonzero(np.isin(superfamilies, list(aurocs))))
    cluster_count = len(aurocs)
    if embeddings is None or cluster_count < 2 or len(np.unique(embeddings[members], axis=0)) <= cluster_count:
        return Group(aurocs, {}, np.empty((0, 2), np.float32), [])

    mapped = members[:MAX_MAP_POINTS]
    points = TSNE(perplexity=min(30, len(mapped) / 3), random_state=0).fit_transform(embeddings[mapped])
    clustering = _clustering(embeddings[members], superfamilies[members], cluster_count)
    return Group(aurocs, clustering, points, superfamilies[mapped].tolist())


def _clustering(embeddings: NDArray[np.float32], superfamilies: NDArray[np.str_], cluster_count: int) -> Figures:
    clusters = KMeans(cluster_count, n_init=10, random_state=0).fit_predict(embeddings)
    return {
        "silhouette": float(silhouette_score(embeddings, clusters)),
        "ARI": float(adjusted_rand_score(superfamilies, clusters)),
        "NMI": float(normalized_mutual_info_score(superfamilies, clusters)),
    }
