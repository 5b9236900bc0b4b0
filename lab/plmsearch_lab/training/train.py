"""This module runs the stages that turn a backbone and a training set into a model."""

import logging
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from plmsearch.contracts import EmbeddedProtein
from plmsearch.hits import Alignment, AlignmentMode
from plmsearch.kernels.spans import Spans
from plmsearch.model.backbone import Backbone
from plmsearch.model.codes import Scoring
from plmsearch.model.model import Model
from plmsearch.model.shipped import DEFAULT_MODEL
from plmsearch_aligner.query import Costs, Query
from plmsearch_embedder.hardware import Hardware
from plmsearch_embedder.heads import Heads
from plmsearch_embedder.summary import embed_states
from plmsearch_lab.cache import Cache
from plmsearch_lab.data.dataset import Dataset
from plmsearch_lab.data.decoys import Decoy, HeldOut, make_decoys, with_unfolded
from plmsearch_lab.data.scored_pairs import label_pairs
from plmsearch_lab.data.sources import is_public, read_dataset, read_validation_clans
from plmsearch_lab.data.states import LazyEncoder, States
from plmsearch_lab.data.subset import subset
from plmsearch_lab.evaluation.alignments import agreement, cells_of_alignment, cells_of_cigar
from plmsearch_lab.evaluation.all_pairs import AllPairs
from plmsearch_lab.training.calibration import clan_log_odds
from plmsearch_lab.training.heads import train_heads
from plmsearch_lab.training.predictor import fit_predictor
from plmsearch_lab.training.rankers import fit_rankers

log = logging.getLogger(__name__)

# The size and stride of a window: about a small domain, so that one domain of a long protein has a vector to itself.
WINDOW = 96, 64
GLOBAL_SCORING = Scoring(0.12, 0.2, 0.02)  # F1 is flat below this gap cost, and falls slowly above it


class TrainingSettings(NamedTuple):
    """What to train.

    Attributes
    ----------
    name
        The new model's name.
    backbone, layers
        The protein language model, and those of its layers that the heads read, in rising order.
    steps
        The number of training steps for the codes.
    share
        The fraction of the training domains to use.
    seed
        The seed of all randomness.
    """

    name: str
    backbone: Backbone
    layers: tuple[int, ...]
    steps: int
    share: float
    seed: int


def train_model(
    settings: TrainingSettings, folders: Sequence[Path], cache: Cache, hardware: Hardware, threads: int
) -> Model:
    """Train and calibrate a model on the structures in `folders`, and log how it does on the validation domains.

    The slow stages keep their results in `cache`, so an interrupted run resumes. The backbone runs on
    `hardware`, and everything else on `threads` CPU threads.
    """
    hardware.claim_thread(threads)
    dataset = read_dataset(folders, settings.seed)
    clan_bits = _clan_bits(dataset, folders[0])
    dataset, scored_pairs = label_pairs(dataset, cache, threads, settings.seed)
    dataset = subset(dataset, settings.share, settings.seed)
    dataset = with_unfolded(dataset, settings.seed)
    scored_pairs = scored_pairs.within(dataset.in_use())
    decoys = make_decoys(dataset, settings.seed)

    states = _compute_states(dataset, decoys, LazyEncoder(settings.backbone, settings.layers, hardware), cache)
    heads, local_scoring, vectors = train_heads(dataset, scored_pairs, states, settings.steps, settings.seed, cache)

    validation = {domain: _embed(heads, states, dataset.sequences[domain]) for domain in dataset.validation.tolist()}
    vectors[dataset.validation] = [protein.embedding.vectors[0] for protein in validation.values()]
    predictor = fit_predictor(dataset, vectors, scored_pairs)
    _log_alignment_accuracy(dataset, validation)

    embedded_decoys = [_embed(heads, states, decoy.sequence) for decoy in decoys]
    pairs = AllPairs([*validation.values(), *embedded_decoys], predictor, Costs.of(local_scoring))
    vector_ranker, aligned_ranker = fit_rankers(HeldOut.of(dataset, decoys), pairs, clan_bits, threads)

    scoring: dict[AlignmentMode, Scoring] = {"local": local_scoring, "global": GLOBAL_SCORING}
    return Model(
        name=settings.name,
        backbone=settings.backbone,
        layers=settings.layers,
        window=WINDOW,
        scoring=scoring,
        heads=heads.weights(),
        predictor=predictor,
        vector_ranker=vector_ranker,
        aligned_ranker=aligned_ranker,
    )


def _clan_bits(dataset: Dataset, folder: Path) -> float:
    """Return what a shared Pfam clan is worth.

    That depends on no backbone, so structures that come without Pfam families take the default model's value.
    """
    if not is_public(folder):
        return Model.load(DEFAULT_MODEL).aligned_ranker.clan_bits
    clan_sets = [set(clans) for clans in read_validation_clans(folder)]
    shares_clan = np.array([[not query.isdisjoint(target) for target in clan_sets] for query in clan_sets])
    return clan_log_odds(shares_clan, dataset.kinship(dataset.validation))


def _compute_states(dataset: Dataset, decoys: list[Decoy], encoder: LazyEncoder, cache: Cache) -> States:
    """Run the backbone on one source at a time, so that another dataset with the same source reuses its states."""
    states = States(encoder, cache)
    for _, domains in groupby(dataset.in_use(), key=lambda domain: dataset.sources[domain]):
        states.add([dataset.sequences[domain] for domain in domains])
    states.add([decoy.sequence for decoy in decoys])
    return states


def _embed(heads: Heads, states: States, sequence: str) -> EmbeddedProtein:
    return EmbeddedProtein(sequence, embed_states(heads, sequence, states[sequence], WINDOW))


def _log_alignment_accuracy(dataset: Dataset, validation: Mapping[int, EmbeddedProtein]) -> None:
    """Log how well global alignments of the validation domains agree with their structural alignments."""
    references = []
    predictions = []
    for query, target, cigar in dataset.alignments_within(dataset.validation):
        references.append(cells_of_cigar(cigar, "P"))
        predictions.append(cells_of_alignment(_align_globally(validation[query], validation[target])))
    if references:
        log.info("validation, global alignment: F1 %.3f", agreement(references, predictions)["F1"])


def _align_globally(query: EmbeddedProtein, target: EmbeddedProtein) -> Alignment:
    aligner = Query(query.embedding.codes, Costs.of(GLOBAL_SCORING), "global")
    target_codes = Spans.of([target.embedding.codes])
    (alignment,) = aligner.alignments(target_codes, query.sequence, Spans.of_letters([target.sequence]))
    return alignment
