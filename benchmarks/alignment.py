"""The aligner beside the paper's method written plainly, and `--scoring paper` beside the authors' values."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from joblib import cpu_count

from benchmarks.timing import fastest
from benchmarks.work import Work
from plmsearch.kernels.spans import Spans
from plmsearch.model.codes import CODE_WIDTH, quantise_codes
from plmsearch_aligner import blosum, paper
from plmsearch_aligner.query import Costs, Query

PAPER_WIDTH = 1_024
PLAIN_EVERY = 10  # the plain way aligns this share of the targets


def run(work: Work) -> None:
    """Real proteins' lengths with random contents, on which the time does not depend."""
    _check_paper_scores(work.data / "plmalign")
    rng, model, proteins = np.random.default_rng(0), work.local.models[0], work.shuffled()
    queries, targets = proteins[:10], proteins[10:1_010]

    def codes(sequence: str) -> np.ndarray:
        values = rng.standard_normal((len(sequence), CODE_WIDTH), np.float32)
        return quantise_codes(values / np.linalg.norm(values, axis=1, keepdims=True))

    few, costs = targets[::PLAIN_EVERY], Costs.of(model.scoring["local"])
    wide = {s: rng.standard_normal((len(s), PAPER_WIDTH), np.float32) for s in (*queries, *few)}
    ours, theirs = {q: codes(q) for q in queries}, Spans.of([codes(t) for t in targets])
    letters = Spans.of_letters(targets)
    with ThreadPoolExecutor(cpu_count()) as pool:
        jobs = {
            "plain, with traceback": lambda: [
                paper.align(wide[q], wide[t], "local", q, t) for q in queries for t in few
            ],
            "scores": lambda: [Query(ours[q], costs, mapper=pool.map).scores(theirs) for q in queries],
            "with traceback": lambda: [
                Query(ours[q], costs, mapper=pool.map).alignments(theirs, q, letters) for q in queries
            ],
            "BLOSUM62 scores": lambda: [blosum.query(q, mapper=pool.map).scores(letters) for q in queries],
        }
        seconds = fastest(*jobs.values(), rounds=4)

    rows = sum(map(len, queries))
    rates = [rows * sum(map(len, targets if job else few)) / taken for job, taken in enumerate(seconds)]
    print(f"Alignment, {len(queries)} queries against {len(targets):,} targets")
    for name, rate in zip(jobs, rates, strict=True):
        print(f"  {name:<22}{rate / 1e6:8,.0f} M cells/s  {rate / rates[0]:5.1f}x")


def _check_paper_scores(folder: Path) -> None:
    embeddings = dict(np.load(folder / "prott5.npz"))
    errors = []
    rows = [line.split() for line in (folder / "scores.tsv").read_text().splitlines() if not line.startswith("#")]
    for query, qstart, qend, target, tstart, tend, *scores in rows:
        a, b = embeddings[query][int(qstart) - 1 : int(qend)], embeddings[target][int(tstart) - 1 : int(tend)]
        for mode, score in zip(("global", "local"), scores, strict=True):
            errors.append(abs(paper.align(a, b, mode, "X" * len(a), "X" * len(b)).score - float(score)))
    print(f"--scoring paper, {len(rows)} pairs in both modes: at most {max(errors):.1e} from the authors' scores")
    if not max(errors) <= 1e-4:
        sys.exit("the scores differ from their reference")
