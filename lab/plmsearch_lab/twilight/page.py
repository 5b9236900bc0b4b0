"""This module reports a twilight study as tables, JSON and plots."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from plmsearch_lab.evaluation.drawing import Plot, panels, with_legend
from plmsearch_lab.evaluation.measures import Figures
from plmsearch_lab.evaluation.report import Report, print_report, save_report
from plmsearch_lab.twilight.methods import RANDOM, Comparison
from plmsearch_lab.twilight.metrics import NO_THRESHOLD
from plmsearch_lab.twilight.study import PER_QUERY, POOLED, VIEWS, Assessment
from plmsearch_lab.twilight.superfamilies import EXTREMES, Group

PLOTTED_MEASURES = {PER_QUERY: ("AUROC", "AUPRC", "Hit-10"), POOLED: ("AUROC", "AUPRC")}
TABLED_THRESHOLDS = NO_THRESHOLD, 20  # percent identity
PAIR_KINDS = ("unrelated", "#999999"), ("remote homologs", "#d55e00")  # names and colours, as in Study.sampled_pairs
HISTOGRAM_BINS = 60  # for identity, these are one percent wide


def report_comparison(title: str, comparison: Comparison, folder: Path) -> None:
    """Print the main tables, and write them to `folder` with the plots and every other number."""
    report = _tables(comparison.assessments)
    print_report(report)
    save_report(folder, title, report, _plots(comparison), _details(comparison))


def _tables(assessments: Mapping[str, Assessment]) -> Report:
    """Return the tables that have any row. A method is left out of those that it has no figures for."""
    report: Report = {}
    for threshold in TABLED_THRESHOLDS:
        for view in VIEWS:
            heading = view if threshold == NO_THRESHOLD else f"{view}, identity up to {threshold}%"
            report[heading] = {
                name: assessment.views[view][threshold]
                for name, assessment in assessments.items()
                if threshold in assessment.views[view]
            }
    for extreme in EXTREMES:
        report[f"k-means on the {extreme} superfamilies"] = {
            name: assessment.groups[extreme].clustering
            for name, assessment in assessments.items()
            if assessment.groups[extreme].clustering
        }
    return {heading: rows for heading, rows in report.items() if rows}


def _details(comparison: Comparison) -> dict[str, object]:
    assessments = comparison.assessments
    return {
        "By identity threshold": {name: assessment.views for name, assessment in assessments.items()},
        "By layer": comparison.by_layer,
        "AUROC of the extreme superfamilies": {
            name: {extreme: group.aurocs for extreme, group in assessment.groups.items()}
            for name, assessment in assessments.items()
        },
    }


def _plots(comparison: Comparison) -> Iterator[Plot]:
    for view, measures in PLOTTED_MEASURES.items():
        curves = {name: assessment.views[view] for name, assessment in comparison.assessments.items()}
        yield _curve_plot(f"{view}, as identity falls", curves, measures, "highest identity allowed, %")
    if comparison.by_layer:
        caption = "Cosine of mean embeddings by layer, per query"
        yield _curve_plot(caption, comparison.by_layer, PLOTTED_MEASURES[PER_QUERY], "layer")

    study = comparison.study
    identities = [study.pairs.identity[pairs] for pairs in study.sampled_pairs]
    for name, assessment in comparison.assessments.items():
        if name != RANDOM:
            yield _sampled_pairs_plot(name, assessment.sampled_scores, identities)
            yield _superfamilies_plot(name, assessment.groups)


def _curve_plot(
    caption: str, curves: Mapping[str, Mapping[int, Figures]], measures: tuple[str, ...], x_label: str
) -> Plot:
    """Draw a panel for each measure, with a line for each curve."""
    figure, axes = panels(measures, x_label)
    for measure, axis in zip(measures, axes, strict=True):
        for name, curve in curves.items():
            axis.plot(list(curve), [figures[measure] for figures in curve.values()], ".-", label=name)
    return Plot(caption, with_legend(figure))


def _sampled_pairs_plot(name: str, scores: list[NDArray[np.float32]], identities: list[NDArray[np.uint8]]) -> Plot:
    """Draw the identities and scores of each kind of pair as two histograms and a scatter plot."""
    figure, axes = panels(["share of pairs", "share of pairs", "similarity"], "identity, %")
    identity_axis, score_axis, scatter_axis = axes
    score_axis.set_xlabel("similarity")
    identity_edges = list(range(HISTOGRAM_BINS + 1))
    score_edges = _score_bin_edges(np.concatenate(scores))

    for (kind, colour), kind_identities, kind_scores in zip(PAIR_KINDS, identities, scores, strict=True):
        reported_scores = kind_scores[np.isfinite(kind_scores)]
        histograms = (identity_axis, kind_identities, identity_edges), (score_axis, reported_scores, score_edges)
        for axis, values, edges in histograms:
            weights = np.full(len(values), 1 / len(kind_scores))
            axis.hist(values, edges, weights=weights, color=colour, alpha=0.6, label=kind)
        jittered = kind_identities - np.random.default_rng(0).random(len(kind_identities))  # they were rounded up
        scatter_axis.scatter(jittered, kind_scores, 2, colour, alpha=0.35, linewidths=0, rasterized=True)
    return Plot(f"{name}: identity and similarity of sampled pairs", with_legend(figure))


def _score_bin_edges(scores: NDArray[np.float32]) -> list[float]:
    """Return even bins for all but the highest few scores. A pair that was not reported has an infinite score."""
    reported_scores = scores[np.isfinite(scores)].tolist() or [0.0]
    low, high = np.quantile(reported_scores, [0, 0.995])
    edges: list[float] = np.linspace(low, high + 1e-6, HISTOGRAM_BINS).tolist()
    return edges


def _superfamilies_plot(name: str, groups: Mapping[str, Group]) -> Plot:
    has_maps = any(group.point_labels for group in groups.values())
    figure, axes = panels([""] * len(groups), "t-SNE" if has_maps else "AUROC")
    for axis, (extreme, group) in zip(axes, groups.items(), strict=True):
        axis.set_title(extreme)
        if group.point_labels:
            _draw_map(axis, group)
        else:
            axis.barh(list(group.aurocs)[::-1], list(group.aurocs.values())[::-1])
            axis.set_xlim(0, 1)
    return Plot(f"{name}: the hardest and easiest superfamilies", figure)


def _draw_map(axis: Axes, group: Group) -> None:
    for superfamily, auroc in group.aurocs.items():
        points = group.points[np.array(group.point_labels) == superfamily]
        axis.scatter(points[:, 0], points[:, 1], 9, linewidths=0, label=f"{superfamily}  {auroc:.2f}")
    axis.set(xticks=[], yticks=[])
    axis.legend(title="superfamily, AUROC", fontsize=7, loc="center left", bbox_to_anchor=(1, 0.5))
