"""This module draws the plots of the PLMSearch paper."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
from scipy.stats import spearmanr

from plmsearch.model.predictor import Floats
from plmsearch_lab.evaluation.drawing import Plot, panels, with_legend
from plmsearch_lab.evaluation.measures import Classified

CURVE_POINTS = 400
POSTERIOR_BINS = 40
TOP_BIN_HITS = 100  # bins hold ever fewer hits towards the best scores, where the posterior changes
PLOTTED_EVALUES = 1e-5, 10


def search_plots(methods: Mapping[str, Classified], score_pairs: Mapping[str, Floats]) -> Iterator[Plot]:
    """Yield the plots that compare searches. `score_pairs` has each method's scores and TM-scores, if there are any."""
    levels = next(iter(methods.values())).levels
    yield _sensitivity_plot(methods, levels)
    yield _precision_recall_plot(methods, levels)
    if score_pairs:
        yield _tm_score_plot(methods, score_pairs)
    yield _posterior_plot(methods)


def alignment_plots(f1_scores: Mapping[str, Sequence[float]]) -> Iterator[Plot]:
    """Yield the plot that compares aligners, given each one's F1 for every pair."""
    figure, (axis,) = panels(["F1"], "share of pairs")
    for name, scores in f1_scores.items():
        axis.plot(np.linspace(0, 1, len(scores)), sorted(scores, reverse=True), label=name)
    yield Plot("Agreement with the reference", with_legend(figure))


def false_hit_plots(false_hit_rates: Mapping[str, Callable[[Floats], Floats]]) -> Iterator[Plot]:
    """Yield the plot that checks E-values, given each method's function from E-values to false hits for a query."""
    evalues = np.geomspace(*PLOTTED_EVALUES, CURVE_POINTS)
    figure, (axis,) = panels(["false hits for a query"], "E-value")
    axis.loglog(evalues, evalues, ":", color="grey", label="as the E-value promises")
    for name, rates_at in false_hit_rates.items():
        rates = rates_at(evalues)
        axis.plot(evalues[rates > 0], rates[rates > 0], label=name)
    yield Plot("False hits up to each E-value", with_legend(figure))


def _sensitivity_plot(methods: Mapping[str, Classified], levels: list[str]) -> Plot:
    figure, axes = panels([f"sensitivity, {level}" for level in levels] or [""], "share of queries")
    for name, hits in methods.items():
        for axis, level in zip(axes, levels, strict=False):
            sensitivities = np.sort(hits.sensitivities(level))[::-1]
            axis.plot(np.linspace(0, 1, len(sensitivities)), sensitivities, label=name)
    return Plot("Sensitivity up to the first false hit", with_legend(figure))


def _precision_recall_plot(methods: Mapping[str, Classified], levels: list[str]) -> Plot:
    figure, axes = panels([f"precision, {level}" for level in levels] or [""], "recall")
    for name, hits in methods.items():
        for axis, level in zip(axes, hits.scored_levels, strict=False):
            recall, precision = hits.precision_recall(level)
            even_recalls = np.linspace(0, recall.max(initial=0), CURVE_POINTS)
            points = np.unique(np.searchsorted(recall, even_recalls))[: len(recall)]
            axis.plot(recall[points], precision[points], label=name)
            axis.set(xlim=(0, 1), ylim=(0, 1.02))
    return Plot("Precision and recall", with_legend(figure))


def _tm_score_plot(methods: Mapping[str, Classified], score_pairs: Mapping[str, Floats]) -> Plot:
    figure, axes = panels(["TM-score"] * len(methods), "")
    for axis, (name, hits) in zip(axes, methods.items(), strict=True):
        scores, tm_scores = score_pairs[name]
        axis.scatter(scores, tm_scores, 3, alpha=0.4, linewidths=0, rasterized=True)
        title = name
        if len(np.unique(scores)) > 1:
            title += f", Spearman {spearmanr(scores, tm_scores).statistic:.2f}"
        axis.set(xlabel=_score_name(hits), title=title, ylim=(0, 1))
    return Plot("Scores beside TM-align's, for the reported pairs that have structures", figure)


def _posterior_plot(methods: Mapping[str, Classified]) -> Plot:
    figure, axes = panels(["share of the same fold"] * len(methods), "")
    for axis, (name, hits) in zip(axes, methods.items(), strict=True):
        scores, is_same_fold = hits.same_fold()
        first_end = min(TOP_BIN_HITS, len(scores) / 4 + 1)
        ends = np.unique(np.geomspace(first_end, len(scores) + 1, POSTERIOR_BINS).astype(int))
        bins = [rows for rows in np.split(np.argsort(-scores), ends) if len(rows)]
        axis.plot([np.median(scores[rows]) for rows in bins], [is_same_fold[rows].mean() for rows in bins], ".-")
        axis.set(xlabel=_score_name(hits), title=name, ylim=(0, 1.02))
    return Plot("The posterior probability of the same fold, among reported hits", figure)


def _score_name(hits: Classified) -> str:
    return "score" if hits.ranking[0].evalues is None else "-log10 E-value"
