"""This module turns each method that a study compares into a matrix of scores. Only one matrix is held at a time."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from plmsearch.contracts import EmbeddedProtein
from plmsearch.errors import InputError
from plmsearch.model.backbone import Backbone
from plmsearch.model.model import Model
from plmsearch.runtime.progress import progress
from plmsearch_embedder.hardware import Hardware
from plmsearch_lab.data.states import LazyEncoder
from plmsearch_lab.evaluation.measures import Figures
from plmsearch_lab.evaluation.rankings import Ranking, predicted_tm_scores
from plmsearch_lab.twilight.embeddings import Embeddings
from plmsearch_lab.twilight.matrices import Matrices
from plmsearch_lab.twilight.study import Assessment, Study

RANDOM = "random"
RAW = "raw"
STANDARDISED = "standardised"  # in each dimension, over the proteins of the study
FORMS = RAW, STANDARDISED


def parse_backbones(arguments: Iterable[str]) -> dict[Backbone, tuple[int, ...]]:
    """Return the layers that are named for each backbone, from arguments of the form `NAME[:LAYER,...]`."""
    layers_by_backbone: dict[Backbone, set[int]] = defaultdict(set)
    for argument in arguments:
        source, _, layer_list = argument.partition(":")
        backbone = Backbone(source).pinned()
        layers = [layer.strip() for layer in layer_list.split(",") if layer]
        if not all(layer.isdecimal() and 1 <= int(layer) <= backbone.depth() for layer in layers):
            raise InputError(f"--backbone {argument}: it has layers 1 to {backbone.depth()}")
        layers_by_backbone[backbone].update(map(int, layers))
    return {backbone: tuple(sorted(layers)) for backbone, layers in layers_by_backbone.items()}


class Comparison:
    """The methods that have been assessed in one study.

    Attributes
    ----------
    study
        The domains and the truth.
    assessments
        The results of each method, by its name.
    by_layer
        The main figures of every layer, for each backbone and form of which all layers were scored.
    """

    def __init__(self, study: Study, matrices: Matrices, hardware: Hardware) -> None:
        self.study = study
        self.assessments: dict[str, Assessment] = {}
        self.by_layer: dict[str, dict[int, Figures]] = defaultdict(dict)
        self._matrices = matrices
        self._hardware = hardware

    def add_random(self) -> None:
        """Assess random scores, as a baseline."""
        scores = np.random.default_rng(0).random(self.study.pairs.kinship.shape, np.float32)
        self.assessments[RANDOM] = self.study.assess(scores)

    def add_ranking(self, name: str, ranking: Ranking) -> None:
        """Assess another tool's hits. The pairs that it does not report tie for last."""
        count = len(self._matrices.sequences)
        scores = np.full((count, count), -np.inf, np.float32)
        for query, hits in enumerate(ranking[:count]):
            is_in_study = hits.targets < count
            scores[query, hits.targets[is_in_study]] = hits.scores[is_in_study]
        self.assessments[name] = self.study.assess(scores)

    def add_embeddings(
        self, raw_layers: Mapping[Backbone, Sequence[int]], model: Model, *, predictor: bool, search: bool
    ) -> None:
        """Assess backbones' mean embeddings and a model's methods, with one pass through each backbone.

        Parameters
        ----------
        raw_layers
            The layers to assess of each backbone. With none, every layer is summarised, and the last and
            the best are assessed in full.
        model
            The model whose methods are assessed.
        predictor, search
            Whether to assess the model's SS-predictor, and its full search.
        """
        backbones = list(raw_layers)
        uses_model = predictor or search
        if uses_model and model.backbone not in raw_layers:
            backbones.append(model.backbone)

        for backbone in backbones:
            is_swept = backbone in raw_layers and not raw_layers[backbone]
            layers = range(1, backbone.depth() + 1) if is_swept else raw_layers.get(backbone, ())
            applies_model = uses_model and backbone == model.backbone
            embeddings = self._embed(backbone, layers, model if applies_model else None)

            name = backbone.source.rpartition("/")[2]
            if is_swept:
                layers = self._sweep_layers(name, embeddings, layers)
            for layer in layers:
                self._add_layer(name, embeddings, layer)
            if applies_model and predictor:
                self._add_predictor(model, embeddings.proteins())
            if applies_model and search:
                self._add_search(model, embeddings.proteins())

    def _embed(self, backbone: Backbone, layers: Sequence[int], model: Model | None) -> Embeddings:
        model_layers = model.layers if model else ()
        encoder = LazyEncoder(backbone, sorted({*layers, *model_layers}), self._hardware)
        return Embeddings.compute(self._matrices.sequences, encoder, model, self._matrices.cache)

    def _sweep_layers(self, name: str, embeddings: Embeddings, layers: Sequence[int]) -> list[int]:
        """Summarise every layer, and return the last and the best."""
        for layer in progress(layers, "scoring", len(layers), unit="layers"):
            for form in FORMS:
                directions = _directions(embeddings.means(layer), form)
                self.by_layer[f"{name}, {form}"][layer] = self.study.summarise(directions @ directions.T)
        standardised = self.by_layer[f"{name}, {STANDARDISED}"]
        best_layer = max(layers, key=lambda layer: standardised[layer]["AUPRC"])
        return [best_layer] if best_layer == layers[-1] else [layers[-1], best_layer]

    def _add_layer(self, name: str, embeddings: Embeddings, layer: int) -> None:
        for form in FORMS:
            directions = _directions(embeddings.means(layer), form)
            assessment = self.study.assess(directions @ directions.T, directions)
            self.assessments[f"{name}, layer {layer}, {form}"] = assessment

    def _add_predictor(self, model: Model, proteins: list[EmbeddedProtein]) -> None:
        vectors = np.stack([protein.embedding.vectors[0] for protein in proteins])
        lengths = np.array([len(protein.sequence) for protein in proteins])
        scores = np.empty((len(proteins), len(proteins)), np.float32)
        for query, tm_scores in enumerate(predicted_tm_scores(model.predictor, vectors, lengths)):
            scores[query] = tm_scores
        self.assessments[f"{model.name}, SS-predictor"] = self.study.assess(scores, vectors)

    def _add_search(self, model: Model, proteins: list[EmbeddedProtein]) -> None:
        self.assessments[f"{model.name}, full search"] = self.study.assess(self._matrices.search(model, proteins))


def _directions(means: NDArray[np.float32], form: str) -> NDArray[np.float32]:
    """Return the mean embeddings in one of the FORMS, scaled to unit length."""
    if form == STANDARDISED:
        means = (means - means.mean(axis=0)) / (means.std(axis=0) + 1e-9)
    directions: NDArray[np.float32] = means / (np.linalg.norm(means, axis=1, keepdims=True) + 1e-9)
    return directions
