"""From a backbone and a training set to a model."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import astuple
from itertools import groupby
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file, save_file

from plmsearch import __version__
from plmsearch.contracts import EmbeddedProtein
from plmsearch.hits import AlignmentMode
from plmsearch.kernels.simd import FEATURES
from plmsearch.kernels.spans import Spans
from plmsearch.model.codes import Scoring
from plmsearch.model.model import Model
from plmsearch.model.shipped import DEFAULT_MODEL
from plmsearch.runtime.files import atomic_write
from plmsearch_aligner.query import Costs, Query
from plmsearch_embedder.hardware import Hardware
from plmsearch_embedder.heads import Heads
from plmsearch_embedder.summary import embed_states
from plmsearch_lab.data.dataset import Dataset
from plmsearch_lab.data.decoys import decoys, held_out, with_unfolded
from plmsearch_lab.data.sources import is_public, read_dataset, validation_clans
from plmsearch_lab.data.states import States
from plmsearch_lab.data.structures import ScoredPairs, label_pairs
from plmsearch_lab.data.subset import subset
from plmsearch_lab.evaluation.alignments import agreement, of_alignment, of_cigar
from plmsearch_lab.training.calibration import clan_log_odds
from plmsearch_lab.training.heads import Trained, train_heads
from plmsearch_lab.training.rankers import fit_rankers
from plmsearch_lab.training.recipes import Recipe
from plmsearch_lab.training.similarity import fit_predictor

log = logging.getLogger(__name__)

WINDOW = 96, 64  # about a small domain, so that one domain of a long protein has a vector to itself
GLOBAL = Scoring(0.12, 0.2, 0.02)  # F1 is flat below this gap cost, and falls slowly above it


def train(recipe: Recipe, folders: Sequence[Path], cache: Path, hardware: Hardware, threads: int) -> Model:
    """The slow stages keep their results in `cache`, so an interrupted run resumes."""
    hardware.claim_thread(threads)
    dataset = read_dataset(folders, recipe.seed)
    clan_bits = _clan_bits(dataset, folders[0])
    dataset, scored = label_pairs(dataset, cache, threads, recipe.seed)
    dataset = with_unfolded(subset(dataset, recipe.share, recipe.seed), recipe.seed)
    used, made = np.union1d(dataset.training, dataset.validation), decoys(dataset, recipe.seed)
    scored = ScoredPairs._make(column[np.isin(scored.pairs, used).all(axis=1)] for column in scored)
    states = States(recipe.backbone, recipe.layers, hardware, cache)
    for _, domains in groupby(used, dataset.sources.__getitem__):  # so that another set reuses a source's states
        states.add([dataset.sequences[domain] for domain in domains])
    states.add([decoy.sequence for decoy in made])

    heads, local, vectors = _cached_heads(recipe, dataset, scored, states, cache)
    validation = {domain: _embed(heads, states, dataset.sequences[domain]) for domain in dataset.validation.tolist()}
    vectors[dataset.validation] = [protein.embedding.vectors[0] for protein in validation.values()]
    predictor = fit_predictor(dataset, vectors, scored)
    _report_alignments(dataset, validation)

    proteins = [*validation.values(), *(_embed(heads, states, decoy.sequence) for decoy in made)]
    rankers = fit_rankers(held_out(dataset, made), proteins, predictor, Costs.of(local), clan_bits, threads)
    scoring: dict[AlignmentMode, Scoring] = {"local": local, "global": GLOBAL}
    return Model(recipe.name, recipe.backbone, recipe.layers, WINDOW, scoring, heads.weights(), predictor, *rankers)


def _clan_bits(dataset: Dataset, folder: Path) -> float:
    """It depends on no backbone, so structures that come without Pfam families take the default model's."""
    if not is_public(folder):
        return Model.load(DEFAULT_MODEL).aligned_ranker.clan_bits
    clans = [set(own) for own in validation_clans(folder)]
    shares = np.array([[not ours.isdisjoint(theirs) for theirs in clans] for ours in clans])
    return clan_log_odds(shares, dataset.kinship(dataset.validation))


def _cached_heads(recipe: Recipe, dataset: Dataset, scored: ScoredPairs, states: States, cache: Path) -> Trained:
    learned_from = dataset.sequences, dataset.lineages.tolist(), dataset.training.tolist(), dataset.alignments
    key = hashlib.sha256(repr((__version__, astuple(recipe)[1:], learned_from)).encode()).hexdigest()
    path = cache / f"heads-{key[:20]}.safetensors"
    if not path.exists():
        dtype = torch.bfloat16 if "+avx512bf16" in FEATURES else torch.float32
        heads, scoring, vectors = train_heads(dataset, scored, states, recipe.steps, recipe.seed, dtype)
        with atomic_write(path) as partial:
            save_file(heads.weights() | {"costs": np.array(astuple(scoring)), "vectors": vectors}, partial)
    weights = load_file(path)
    costs, vectors = weights.pop("costs").tolist(), weights.pop("vectors")
    return Trained(Heads.from_weights(weights), Scoring(*costs), vectors)


def _embed(heads: Heads, states: States, sequence: str) -> EmbeddedProtein:
    return EmbeddedProtein(sequence, embed_states(heads, sequence, states[sequence], WINDOW))


def _report_alignments(dataset: Dataset, validation: dict[int, EmbeddedProtein]) -> None:
    truths, guesses = [], []
    for query, target, cigar in dataset.alignments_within(dataset.validation):
        (first, a), (second, b) = validation[query], validation[target]
        truths.append(of_cigar(cigar, "P"))
        (found,) = Query(a.codes, Costs.of(GLOBAL), "global").alignments(
            Spans.of([b.codes]), first, Spans.of_letters([second])
        )
        guesses.append(of_alignment(found))
    if truths:
        log.info("validation, global alignment: F1 %.3f", agreement(truths, guesses)["F1"])
