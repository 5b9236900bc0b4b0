"""The methods that a study compares, each as a matrix of scores. Only one matrix is held at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from plmsearch.model.backbone import Backbone
from plmsearch.model.model import Model
from plmsearch.runtime.progress import progress
from plmsearch_embedder.hardware import Hardware
from plmsearch_lab.evaluation.measures import Figures
from plmsearch_lab.evaluation.rankings import Ranking
from plmsearch_lab.twilight.embeddings import Embeddings
from plmsearch_lab.twilight.matrices import Matrices
from plmsearch_lab.twilight.study import Study, Verdict

FORMS = "raw", "standardised"


@dataclass
class Comparison:
    study: Study
    matrices: Matrices
    hardware: Hardware
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    by_layer: dict[str, dict[int, Figures]] = field(default_factory=dict)  # first by backbone and form

    def add_random(self) -> None:
        scores = np.random.default_rng(0).random(self.study.pairs.kinship.shape, np.float32)
        self.verdicts["random"] = self.study.judge(scores)

    def add_table(self, name: str, ranking: Ranking) -> None:
        """Pairs that it does not report tie for last."""
        count = len(self.matrices.sequences)
        scores = np.full((count, count), -np.inf, np.float32)
        for row, (targets, values, _) in zip(scores, ranking, strict=False):
            row[targets[targets < count]] = values[targets < count]
        self.verdicts[name] = self.study.judge(scores)

    def add_embeddings(self, backbones: Mapping[Backbone, Sequence[int]], model: Model, ours: Sequence[str]) -> None:
        """Of a backbone that comes with no layers, all are scored, and the last and the best in full."""
        for backbone in dict.fromkeys([*backbones, *([model.backbone] if ours else [])]):
            every = range(1, backbone.depth() + 1) if backbones.get(backbone) == () else backbones.get(backbone, ())
            heads = model if ours and backbone == model.backbone else None
            layers = sorted({*every, *(heads.layers if heads else ())})
            found = Embeddings(self.matrices.sequences, backbone, layers, heads, self.hardware, self.matrices.cache)
            name = backbone.source.rpartition("/")[2]
            for layer in self._sweep(name, found, every) if backbones.get(backbone) == () else every:
                for form in FORMS:
                    units = _units(found.means(layer), form)
                    self.verdicts[f"{name}, layer {layer}, {form}"] = self.study.judge(units @ units.T, units)
            if heads:
                self._add_model(heads, found, ours)

    def _sweep(self, name: str, found: Embeddings, layers: Sequence[int]) -> list[int]:
        for layer in progress(layers, "scoring", len(layers), unit="layers"):
            for form in FORMS:
                units = _units(found.means(layer), form)
                self.by_layer.setdefault(f"{name}, {form}", {})[layer] = self.study.glance(units @ units.T)
        best = max(layers, key=lambda layer: self.by_layer[f"{name}, {FORMS[-1]}"][layer]["AUPRC"])
        return list(dict.fromkeys([layers[-1], best]))

    def _add_model(self, model: Model, found: Embeddings, ours: Sequence[str]) -> None:
        proteins = found.proteins()
        wholes = np.stack([protein.embedding.vectors[0] for protein in proteins])
        if "predictor" in ours:
            lengths = np.array([len(protein.sequence) for protein in proteins])
            scores = np.empty((len(wholes), len(wholes)), np.float32)
            for row, whole, length in zip(scores, wholes, lengths, strict=True):
                row[:] = model.predictor(whole, length, wholes, lengths)[0]
            self.verdicts[f"{model.name}, SS-predictor"] = self.study.judge(scores, wholes)
            del scores, row
        if "search" in ours:
            bits = self.matrices.search(model, proteins, self.hardware.precision)
            self.verdicts[f"{model.name}, full search"] = self.study.judge(bits)


def _units(means: NDArray[np.float32], form: str) -> NDArray[np.float32]:
    if form == "standardised":  # each dimension, over the proteins of the study
        means = (means - means.mean(axis=0)) / (means.std(axis=0) + 1e-9)
    units: NDArray[np.float32] = means / (np.linalg.norm(means, axis=1, keepdims=True) + 1e-9)
    return units
