"""What a twilight study reports: tables, JSON and plots."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from plmsearch_lab.evaluation.drawing import Plot, legend, panels
from plmsearch_lab.evaluation.report import Report
from plmsearch_lab.twilight.methods import Comparison
from plmsearch_lab.twilight.study import Verdict

CURVES = "AUROC", "AUPRC", "Hit-10"
TABLED = 100, 20  # identity thresholds
KINDS = ("unrelated", "#999999"), ("remote homologs", "#d55e00")
VIEWS = {
    "per_query": "Per query",
    "pooled": "Pooled over pairs",
    "unseen": "Per query, superfamilies unseen in training",
}


def tables(comparison: Comparison) -> Report:
    verdicts, report = comparison.verdicts, {}
    for threshold in TABLED:
        for view, title in VIEWS.items():
            rows = {name: getattr(verdict, view).get(threshold) for name, verdict in verdicts.items()}
            report[title + f", identity up to {threshold}%" * (threshold < 100)] = rows
    for end in ("hardest", "easiest"):
        report[f"k-means on the {end} superfamilies"] = {name: v.groups[end].clustering for name, v in verdicts.items()}
    kept = {title: {name: row for name, row in rows.items() if row} for title, rows in report.items()}
    return {title: rows for title, rows in kept.items() if rows}


def details(comparison: Comparison) -> dict[str, Any]:
    return {
        "By identity threshold": {
            name: {title: getattr(verdict, view) for view, title in VIEWS.items()}
            for name, verdict in comparison.verdicts.items()
        },
        "By layer": comparison.by_layer,
        "AUROC of the extreme superfamilies": {
            name: {end: group.aurocs for end, group in verdict.groups.items()}
            for name, verdict in comparison.verdicts.items()
        },
    }


def plots(comparison: Comparison) -> Iterator[Plot]:
    for view in ("per_query", "pooled"):
        measures = CURVES if view == "per_query" else CURVES[:2]
        figure, axes = panels(measures, "highest identity allowed, %")
        for measure, axis in zip(measures, axes, strict=True):
            for name, verdict in comparison.verdicts.items():
                by_threshold = getattr(verdict, view)
                axis.plot(list(by_threshold), [row[measure] for row in by_threshold.values()], ".-", label=name)
        yield Plot(f"{VIEWS[view]}, as identity falls", legend(figure))

    if comparison.by_layer:
        figure, axes = panels(CURVES, "layer")
        for measure, axis in zip(CURVES, axes, strict=True):
            for name, layers in comparison.by_layer.items():
                axis.plot(list(layers), [row[measure] for row in layers.values()], ".-", label=name)
        yield Plot("Cosine of mean embeddings by layer, per query", legend(figure))

    identities = [comparison.study.pairs.identity[pairs] for pairs in comparison.study.drawn]
    for name, verdict in comparison.verdicts.items():
        if name != "random":
            yield _pairs(name, verdict, identities)
            yield _superfamilies(name, verdict)


def _pairs(name: str, verdict: Verdict, identities: list[Any]) -> Plot:
    figure, (of_identity, of_score, both) = panels(["share of pairs"] * 2 + ["similarity"], "identity, %")
    of_score.set_xlabel("similarity")
    finite = [scores[np.isfinite(scores)] for scores in verdict.drawn]
    low, high = np.quantile(np.concatenate([*finite, [0.0] * (not any(map(len, finite)))]), [0, 0.995])
    for (kind, colour), identity, scores, own in zip(KINDS, identities, verdict.drawn, finite, strict=True):
        for axis, values, bins in (
            (of_identity, identity, np.arange(61)),
            (of_score, own, np.linspace(low, high + 1e-6, 60)),
        ):
            axis.hist(
                values,
                bins.tolist(),
                weights=np.full(len(values), 1 / len(scores)),
                color=colour,
                alpha=0.6,
                label=kind,
            )
        jitter = np.random.default_rng(0).random(len(identity))  # identities are rounded up
        both.scatter(identity - jitter, scores, 2, colour, alpha=0.35, linewidths=0, rasterized=True)
    return Plot(f"{name}: identity and similarity of sampled pairs", legend(figure))


def _superfamilies(name: str, verdict: Verdict) -> Plot:
    has_maps = any(group.labels for group in verdict.groups.values())
    figure, axes = panels(["", ""], "t-SNE" if has_maps else "AUROC")
    for axis, (end, group) in zip(axes, verdict.groups.items(), strict=True):
        axis.set_title(end)
        if group.labels:
            for superfamily, auroc in group.aurocs.items():
                points = group.points[np.array(group.labels) == superfamily]
                axis.scatter(points[:, 0], points[:, 1], 9, linewidths=0, label=f"{superfamily}  {auroc:.2f}")
            axis.set(xticks=[], yticks=[])
            axis.legend(title="superfamily, AUROC", fontsize=7, loc="center left", bbox_to_anchor=(1, 0.5))
        else:
            axis.barh(list(group.aurocs)[::-1], list(group.aurocs.values())[::-1])
            axis.set_xlim(0, 1)
    return Plot(f"{name}: the hardest and easiest superfamilies", figure)
