"""This module times the aligner beside the paper's method, and checks that method against the authors' scores."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from joblib import cpu_count
from numpy.typing import NDArray

from benchmarks.timing import fastest
from benchmarks.work import Work
from plmsearch.contracts import EmbeddedProtein, Embedding
from plmsearch.hits import AlignmentMode
from plmsearch.model.codes import CODE_WIDTH, VECTOR_WIDTH, quantise_codes, windows
from plmsearch_aligner import blosum, paper
from plmsearch_aligner.code_query import CodeQuery, HspQuery
from plmsearch_aligner.targets import TargetSpans
from plmsearch_lab.data.tables import read_table

QUERY_COUNT = 10
TARGET_COUNT = 1_000
PAPER_WIDTH = 1_024  # of ProtT5's states
PAPER_STRIDE = 10  # the paper's method is slow, so it aligns only every tenth target
MAX_SCORE_ERROR = 1e-4
MODES: tuple[AlignmentMode, ...] = ("global", "local")  # in the order of the authors' scores


def run(work: Work) -> None:
    """Time alignments of real sequences with random embeddings, since the time hardly depends on their values."""
    _check_paper_scores(work.data / "plmalign")
    rng = np.random.default_rng(0)
    sequences = work.ecoli_sequences()[: QUERY_COUNT + TARGET_COUNT]
    proteins = [_randomly_embedded(sequence, rng) for sequence in sequences]
    queries = proteins[:QUERY_COUNT]
    targets = TargetSpans.of_embedded(proteins[QUERY_COUNT:])
    scoring = work.model.scoring["local"]

    paper_queries = sequences[:QUERY_COUNT]
    paper_targets = sequences[QUERY_COUNT::PAPER_STRIDE]
    states = {
        sequence: rng.standard_normal((len(sequence), PAPER_WIDTH), np.float32)
        for sequence in (*paper_queries, *paper_targets)
    }

    def align_as_in_paper() -> None:
        for query in paper_queries:
            for target in paper_targets:
                paper.align(states[query], states[target], "local", query, target)

    with ThreadPoolExecutor(cpu_count()) as pool:
        jobs = {
            "scores": lambda: [CodeQuery(query, scoring, mapper=pool.map).scores(targets) for query in queries],
            "with traceback": lambda: [HspQuery(query, scoring, pool.map).alignments(targets) for query in queries],
            "BLOSUM62 scores": lambda: [
                blosum.query(query.sequence, mapper=pool.map).scores(targets) for query in queries
            ],
        }
        paper_seconds, *job_seconds = fastest(align_as_in_paper, *jobs.values(), rounds=4)

    query_residues = sum(map(len, paper_queries))
    paper_rate = query_residues * sum(map(len, paper_targets)) / paper_seconds
    rates = {"plain, with traceback": paper_rate}
    for name, seconds in zip(jobs, job_seconds, strict=True):
        rates[name] = query_residues * int(targets.lengths.sum()) / seconds
    print(f"Alignment, {len(queries)} queries against {len(targets):,} targets")
    for name, rate in rates.items():
        print(f"  {name:<22}{rate / 1e6:8,.0f} M cells/s  {rate / paper_rate:5.1f}x")


def _randomly_embedded(sequence: str, rng: np.random.Generator) -> EmbeddedProtein:
    codes = quantise_codes(_random_directions(len(sequence), CODE_WIDTH, rng))
    vectors = _random_directions(len(windows(len(sequence))), VECTOR_WIDTH, rng)
    return EmbeddedProtein(sequence, Embedding(codes, vectors))


def _random_directions(count: int, width: int, rng: np.random.Generator) -> NDArray[np.float32]:
    rows = rng.standard_normal((count, width), np.float32)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    return rows


def _check_paper_scores(folder: Path) -> None:
    """Exit unless `--scoring paper` gives what the authors' program does for slices of their embeddings."""
    states = dict(np.load(folder / "prott5.npz"))
    rows = read_table(folder / "scores.tsv", 6 + len(MODES))
    errors = []
    for query, query_start, query_end, target, target_start, target_end, *scores in rows:
        query_states = states[query][int(query_start) - 1 : int(query_end)]
        target_states = states[target][int(target_start) - 1 : int(target_end)]
        for mode, score in zip(MODES, scores, strict=True):
            alignment = paper.align(
                query_states, target_states, mode, "X" * len(query_states), "X" * len(target_states)
            )
            errors.append(abs(alignment.score - float(score)))
    print(f"--scoring paper, {len(rows)} pairs in both modes: at most {np.max(errors):.1e} from the authors' scores")
    if not np.max(errors) <= MAX_SCORE_ERROR:
        sys.exit("the scores differ from their reference")
