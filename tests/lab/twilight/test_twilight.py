import json

import numpy as np
import pytest
from Bio.Align import PairwiseAligner, substitution_matrices
from sklearn.metrics import auc, average_precision_score, precision_recall_curve, roc_auc_score

from plmsearch.contracts import EmbeddedProtein
from plmsearch.proteins.records import Record
from plmsearch_lab.cache import Cache
from plmsearch_lab.data.labels import SUPERFAMILY
from plmsearch_lab.twilight.matrices import Matrices
from plmsearch_lab.twilight.metrics import THRESHOLDS, Pairs, per_query, pooled
from support import MODEL, random_protein, run, small_prott5, write_fasta


def random_pairs(rng, count, decimals):
    """Rounding makes ties."""
    kin = np.triu(rng.choice([0, 2, 3, 4], (count, count), p=[0.7, 0.1, 0.15, 0.05]), 1)
    kin = (kin + kin.T + 4 * np.eye(count)).astype(np.int8)
    identity = np.triu(rng.integers(101, size=kin.shape, dtype=np.uint8))
    scores = (rng.normal(size=kin.shape) + (kin == SUPERFAMILY)).round(decimals).astype(np.float32)
    return scores, Pairs(kin, SUPERFAMILY, np.maximum(identity, identity.T))


def by_scikit_learn(true, scores):
    precision, recall, _ = precision_recall_curve(true, scores)
    return [roc_auc_score(true, scores), auc(recall, precision), average_precision_score(true, scores)]


@pytest.mark.parametrize("decimals", [0, 6])
@pytest.mark.parametrize("threshold", [40, 100])
def test_the_metrics_agree_with_scikit_learn(rng, decimals, threshold):
    scores, pairs = random_pairs(rng, 150, decimals)
    is_kept = (pairs.kinship <= SUPERFAMILY) & (pairs.identity <= threshold)
    is_true = pairs.kinship == SUPERFAMILY
    band = THRESHOLDS.tolist().index(threshold)
    for query, measures in enumerate(per_query(scores, pairs)[:20, band]):
        kept_scores = scores[query, is_kept[query]]
        kept_truth = is_true[query, is_kept[query]]
        assert measures[[0, 2, 3]] == pytest.approx(by_scikit_learn(kept_truth, kept_scores))
        true_last_among_ties = np.lexsort((kept_truth, -kept_scores))
        assert measures[4] == kept_truth[true_last_among_ties][:10].any()
    expected = by_scikit_learn(is_true[np.triu(is_kept)], np.maximum(scores, scores.T)[np.triu(is_kept)])
    assert pooled(scores, pairs)[band, [0, 2, 3]] == pytest.approx(expected)


def test_delongs_variance_agrees_with_a_bootstrap(rng):
    scores, pairs = random_pairs(rng, 40, 1)
    best, upper = np.maximum(scores, scores.T), np.triu(np.ones_like(scores, bool))
    true, false = best[upper & (pairs.kinship == SUPERFAMILY)], best[upper & (pairs.kinship < SUPERFAMILY)]
    draws = (np.sign(rng.choice(true, len(true))[:, None] - rng.choice(false, len(false))) for _ in range(2_000))
    variance = np.var([(1 + signs.mean()) / 2 for signs in draws])
    assert pooled(scores, pairs)[-1, 1] == pytest.approx(variance, rel=0.1)  # three standard errors of 2,000 draws


def test_identities_agree_with_biopython(rng, tmp_path):
    first = random_protein(rng, 90)
    sequences = [first, first[:30] + "W" + first[38:], first[:60] + "WWWW" + first[60:], random_protein(rng, 70)]
    matrices = Matrices(sequences, Cache(tmp_path), 2)
    free = PairwiseAligner(match_score=1, mismatch_score=0, gap_score=0)
    expected = [[np.ceil(100 * free.score(a, b) / max(len(a), len(b))) for b in sequences] for a in sequences]
    assert matrices.identity("biopython").tolist() == expected
    affine = PairwiseAligner(
        open_gap_score=-12, extend_gap_score=-1, substitution_matrix=substitution_matrices.load("BLOSUM62")
    )
    for other, percent in zip(sequences, matrices.identity("blosum62")[0], strict=True):
        assert percent in {np.ceil(100 * best.counts().identities / best.length) for best in affine.align(first, other)}


def test_the_search_matrix_is_that_of_an_exhaustive_search(local, database, model, tmp_path):
    proteins = [EmbeddedProtein(record.sequence, embedding) for record, embedding in database.embedded()]
    bits = Matrices([protein.sequence for protein in proteins], Cache(tmp_path), 2).search(model, proteins)
    records = list(database)
    (result,) = local.pipeline.search(records[-1:], "examples", evalue=np.inf, clans="off")
    bits_by_id = {hit.id: hit.bits for hit in result.hits}
    assert bits[-1] == pytest.approx([bits_by_id[record.id] for record in records], abs=0.05)
    assert (bits == bits.T).all()


def test_one_command_compares_backbones_the_search_and_a_table(tmp_path, targets):
    records = [
        Record(f"{n}_{cut}", t.sequence[cut : cut + 60]) for n, t in enumerate(targets[::5]) for cut in (0, 4, 8)
    ]
    (tmp_path / "labels").write_text("".join(f"{r.id}\ta.{r.id[0]}.1.{r.id[2]}\t10,20\n" for r in records))
    (tmp_path / "<b>$x$.m8").write_text("0_0\t0_4\t5\n")
    t5 = tmp_path / "t5"
    t5.mkdir()
    small_prott5(t5)
    command = (
        *("evaluate", "twilight", write_fasta(tmp_path / "in.fa", records), tmp_path / "labels", "--set", 10),
        *("-o", tmp_path / "out", "--model", MODEL, "--backbone", t5, "--cache", tmp_path / "cache"),
        *("--hits", tmp_path / "<b>$x$.m8", "--training-hits", tmp_path / "<b>$x$.m8"),
    )
    run(*command)
    figures = json.loads((tmp_path / "out/figures.json").read_text())
    page = (tmp_path / "out/report.html").read_text()
    rows = figures["Per query"]
    assert rows[f"{MODEL}, full search"]["AUROC"] == 1
    assert rows["<b>$x$"]["AUROC"] == pytest.approx(0.5 + 0.25 / len(records))
    assert figures["Per query, superfamilies unseen in training"]["random"]["queries"] == len(records) - 3
    assert list(figures["By layer"]["t5, raw"]) == ["1", "2", "3"]
    assert figures["k-means on the easiest superfamilies"][f"{MODEL}, SS-predictor"]["ARI"] == 1
    assert "<b>" not in page
    assert page.count("<img") >= 9

    cached_files = {path: path.stat().st_mtime_ns for path in (tmp_path / "cache").iterdir()}
    run(*command, "--level", "superfamily", "--method", "search")
    assert {path: path.stat().st_mtime_ns for path in (tmp_path / "cache").iterdir()} == cached_files
