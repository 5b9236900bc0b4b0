"""This module runs the stages that turn a backbone and a training set into a model."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from plmsearch.contracts import EmbeddedProtein
from plmsearch.hits import Alignment
from plmsearch.model.backbone import Backbone
from plmsearch.model.codes import Scoring
from plmsearch.model.model import Model
from plmsearch.model.predictor import Floats
from plmsearch.model.shipped import DEFAULT_MODEL
from plmsearch.model.statistics import ClanEvidence
from plmsearch_aligner.code_query import CodeQuery
from plmsearch_aligner.targets import TargetSpans
from plmsearch_embedder.hardware import Hardware
from plmsearch_embedder.heads import Heads
from plmsearch_embedder.summary import embed_states
from plmsearch_lab.cache import Cache
from plmsearch_lab.data.calibration_set import CalibrationSet
from plmsearch_lab.data.dataset import Dataset
from plmsearch_lab.data.decoys import HeldOut, make_decoys, with_unfolded
from plmsearch_lab.data.scored_pairs import label_pairs
from plmsearch_lab.data.sources import is_public, read_clans, read_dataset
from plmsearch_lab.data.states import LazyEncoder, States
from plmsearch_lab.data.subset import subset
from plmsearch_lab.evaluation.alignments import agreement, cells_of_alignment, cells_of_cigar
from plmsearch_lab.training.heads import train_heads
from plmsearch_lab.training.predictor import fit_predictor
from plmsearch_lab.training.rankers import rank_alignments, rank_by_vectors, score_domains, weigh_clans

log = logging.getLogger(__name__)

LETTER_WEIGHT = 0.04  # at which the learned gap costs are about BLAST's; sensitivity is flat from 0.03 to 0.06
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
    dataset, scored_pairs = label_pairs(dataset, cache, threads, settings.seed)
    dataset = subset(dataset, settings.share, settings.seed)
    dataset = with_unfolded(dataset, settings.seed)
    scored_pairs = scored_pairs.within(dataset.in_use())
    decoys = make_decoys(dataset, settings.seed)
    calibration = CalibrationSet.of(dataset, decoys, folders[0])

    states = _compute_states(dataset, calibration, LazyEncoder(settings.backbone, settings.layers, hardware), cache)
    heads, learned_scoring, vectors = train_heads(dataset, scored_pairs, states, settings.steps, settings.seed, cache)

    validation = {domain: _embed(heads, states, dataset.sequences[domain]) for domain in dataset.validation.tolist()}
    vectors[dataset.validation] = [protein.embedding.vectors[0] for protein in validation.values()]
    predictor = fit_predictor(dataset, vectors, scored_pairs)
    _log_alignment_accuracy(dataset, validation)

    held_out = HeldOut.of(dataset, decoys)
    proteins = [_embed(heads, states, sequence) for sequence in calibration.sequences]
    scoring = replace(learned_scoring, letter_weight=LETTER_WEIGHT)
    alignment_ranker = rank_alignments(calibration, proteins, scoring, threads)
    pair_bits = score_domains(held_out, list(validation.values()), scoring, alignment_ranker, threads)
    return Model(
        name=settings.name,
        backbone=settings.backbone,
        layers=settings.layers,
        scoring={"local": scoring, "global": GLOBAL_SCORING},
        heads=heads.weights(),
        predictor=predictor,
        vector_ranker=rank_by_vectors(held_out, proteins[-len(held_out.kinship) :], predictor),
        alignment_ranker=alignment_ranker,
        clan_evidence=_clan_evidence(folders[0], dataset, held_out, pair_bits),
    )


def _clan_evidence(folder: Path, dataset: Dataset, held_out: HeldOut, pair_bits: Floats) -> ClanEvidence:
    """Return what a shared Pfam clan is worth. Structures that have no families take the default model's value."""
    if not is_public(folder):
        return Model.load(DEFAULT_MODEL).clan_evidence
    clans = read_clans(folder)
    sequences = [dataset.sequences[domain] for domain in dataset.validation]
    return weigh_clans(held_out, pair_bits, [clans[sequence] for sequence in sequences])


def _compute_states(dataset: Dataset, calibration: CalibrationSet, encoder: LazyEncoder, cache: Cache) -> States:
    """Run the backbone on one source at a time, so that another dataset with the same source reuses its states."""
    states = States(encoder, cache)
    for _, domains in groupby(dataset.in_use(), key=lambda domain: dataset.sources[domain]):
        states.add([dataset.sequences[domain] for domain in domains])
    known = {dataset.sequences[domain] for domain in dataset.in_use()}
    states.add([sequence for sequence in calibration.sequences if sequence not in known])
    return states


def _embed(heads: Heads, states: States, sequence: str) -> EmbeddedProtein:
    return EmbeddedProtein(sequence, embed_states(heads, sequence, states[sequence]))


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
    aligner = CodeQuery(query, GLOBAL_SCORING, "global")
    return aligner.alignments(TargetSpans.of_embedded([target])).alignments()[0]
