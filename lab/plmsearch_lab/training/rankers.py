"""This module fits a model's two rankers on proteins that its heads have not seen, and logs how sensitive each is."""

import logging
from collections.abc import Sequence

import numpy as np

from plmsearch.contracts import EmbeddedProtein
from plmsearch.model.codes import Scoring
from plmsearch.model.predictor import Floats, Predictor
from plmsearch.model.ranker import AlignmentRanker, VectorRanker, vector_signals
from plmsearch.model.statistics import ClanEvidence, letter_bits
from plmsearch_gateway.search.pairs import VectorComparer
from plmsearch_lab.data.calibration_set import CalibrationSet
from plmsearch_lab.data.decoys import HeldOut
from plmsearch_lab.data.labels import FOLD
from plmsearch_lab.evaluation.measures import Classification, Classified
from plmsearch_lab.evaluation.rankings import from_scores
from plmsearch_lab.training.alignment_ranker import fit_alignment_ranker, fit_clan_evidence
from plmsearch_lab.training.sampled_pairs import align_sample
from plmsearch_lab.training.vector_ranker import fit_vector_ranker

log = logging.getLogger(__name__)

CLOSEST_FRACTION = 0.015  # of the unrelated pairs, by their vectors; the far tail lies within it


def rank_by_vectors(held_out: HeldOut, proteins: Sequence[EmbeddedProtein], predictor: Predictor) -> VectorRanker:
    """Return the ranker by vectors. `proteins` are the validation domains and their decoys."""
    embeddings = [protein.embedding for protein in proteins]
    compare = VectorComparer(predictor, embeddings)
    signals = [vector_signals(*compare(embedding)) for embedding in embeddings]
    lengths = np.array([len(protein.sequence) for protein in proteins])
    ranker = fit_vector_ranker(held_out, signals, lengths)

    count = held_out.domain_count
    scores = [ranker.pair_bits(signals[query], lengths[query], lengths)[:count] for query in range(count)]
    _log_sensitivity("by vectors", np.stack(scores), held_out)
    return ranker


def rank_alignments(
    calibration: CalibrationSet, proteins: Sequence[EmbeddedProtein], scoring: Scoring, threads: int
) -> AlignmentRanker:
    """Return the ranker of alignments. `proteins` are those of the calibration set."""
    unrelated = align_sample(
        proteins, scoring, lambda query: ~calibration.domains.may_be_related(query), CLOSEST_FRACTION, threads
    )
    log.info("E-values are measured on %s unrelated pairs", f"{unrelated.weights.sum():,.0f}")
    return fit_alignment_ranker(calibration, unrelated)


def score_domains(
    held_out: HeldOut, domains: Sequence[EmbeddedProtein], scoring: Scoring, ranker: AlignmentRanker, threads: int
) -> Floats:
    """Return the pair bits of every validation domain's best alignment with every other."""
    queries, targets, _, alignments = align_sample(domains, scoring, lambda _: np.ones(len(domains), bool), 1, threads)
    bits = np.zeros((len(domains), len(domains)))
    bits[queries, targets] = np.maximum(ranker.bits(alignments), letter_bits(alignments.letter_scores))
    bits[targets, queries] = bits[queries, targets]
    lengths = np.array([len(domain.sequence) for domain in domains])
    pair_bits: Floats = bits - np.log2(lengths * lengths.mean())[:, None]
    _log_sensitivity("with alignment", pair_bits, held_out)
    return pair_bits


def weigh_clans(held_out: HeldOut, pair_bits: Floats, clans: Sequence[frozenset[str]]) -> ClanEvidence:
    """Return what a shared clan is worth, from the validation domains' scores and clans."""
    shares_clan = np.array([[not query.isdisjoint(target) for target in clans] for query in clans])
    is_false = held_out.kinship[: held_out.domain_count, : held_out.domain_count] < FOLD
    return fit_clan_evidence(pair_bits[is_false], shares_clan[is_false])


def _log_sensitivity(description: str, scores: Floats, held_out: HeldOut) -> None:
    hits = Classified(from_scores(scores), Classification(held_out.lineages), range(held_out.domain_count))
    figures = [f"{level} {hits.sensitivities(level).mean():.3f}" for level in hits.scored_levels]
    log.info("validation, sensitivity %s: %s", description, ", ".join(figures))
