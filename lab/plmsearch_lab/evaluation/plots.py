"""The plots of the PLMSearch paper."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from scipy.stats import spearmanr

from plmsearch_lab.evaluation.drawing import Plot, legend, panels
from plmsearch_lab.evaluation.measures import Classified
from plmsearch_lab.evaluation.search import Truth

CURVE_POINTS = 400
POSTERIOR_BINS = 40


def of_searches(truth: Truth, methods: Mapping[str, Classified]) -> Iterator[Plot]:
    levels = list(next(iter(methods.values())).relatives)
    figure, axes = panels([f"sensitivity, {level}" for level in levels] or [""], "share of queries")
    for name, judged in methods.items():
        for axis, level in zip(axes, levels, strict=False):
            shares = np.sort(judged.sensitivities(level))[::-1]
            axis.plot(np.linspace(0, 1, len(shares)), shares, label=name)
    yield Plot("Sensitivity up to the first false hit", legend(figure))

    figure, axes = panels([f"precision, {level}" for level in levels] or [""], "recall")
    for name, judged in methods.items():
        for axis, level in zip(axes, levels if judged.scored else (), strict=False):
            recall, precision = judged.precision_recall(level)
            drawn = np.unique(np.searchsorted(recall, np.linspace(0, recall.max(initial=0), CURVE_POINTS)))[
                : len(recall)
            ]
            axis.plot(recall[drawn], precision[drawn], label=name)
            axis.set(xlim=(0, 1), ylim=(0, 1.02))
    yield Plot("Precision and recall", legend(figure))

    if truth.tm_scores:
        figure, axes = panels(["TM-score"] * len(methods), "")
        for axis, (name, judged) in zip(axes, methods.items(), strict=True):
            scores, tm_scores = truth.beside_tm_scores(judged.ranking)
            axis.scatter(scores, tm_scores, 3, alpha=0.4, linewidths=0, rasterized=True)
            correlation = (
                f", Spearman {spearmanr(scores, tm_scores).statistic:.2f}" if len(np.unique(scores)) > 1 else ""
            )
            axis.set(xlabel=_score_name(judged), title=name + correlation, ylim=(0, 1))
        yield Plot("Scores beside TM-align's, for the reported pairs that have structures", figure)

    figure, axes = panels(["share of the same fold"] * len(methods), "")
    for axis, (name, judged) in zip(axes, methods.items(), strict=True):
        scores, same = judged.same_fold()
        # Bins hold ever fewer hits towards the top, where the share changes.
        ends = np.unique(np.geomspace(min(100, len(scores) / 4 + 1), len(scores) + 1, POSTERIOR_BINS).astype(int))
        bins = [own for own in np.split(np.argsort(-scores), ends) if len(own)]
        axis.plot([np.median(scores[own]) for own in bins], [same[own].mean() for own in bins], ".-")
        axis.set(xlabel=_score_name(judged), title=name, ylim=(0, 1.02))
    yield Plot("The posterior probability of the same fold, among reported hits", figure)


def of_alignments(f1_scores: Mapping[str, Sequence[float]]) -> Iterator[Plot]:
    figure, (axis,) = panels(["F1"], "share of pairs")
    for name, scores in f1_scores.items():
        axis.plot(np.linspace(0, 1, len(scores)), sorted(scores, reverse=True), label=name)
    yield Plot("Agreement with the reference", legend(figure))


def _score_name(judged: Classified) -> str:
    return "score" if judged.ranking[0].evalues is None else "-log10 E-value"
