import json
from pathlib import Path

import numpy as np
import pytest

from plmsearch.errors import InputError
from plmsearch_lab.data.labels import lineages
from plmsearch_lab.evaluation.measures import Classification, Classified, structural_figures
from plmsearch_lab.evaluation.rankings import Row, from_scores, from_table
from support import MODEL, run, write_fasta

LABELS = {"q": "a.1.1.1", "family": "a.1.1.1", "superfamily": "a.1.1.2", "fold": "a.1.2.1", "stranger": "a.2.1.1"}
CLASSIFICATION = Classification(lineages(LABELS, list(LABELS), Path("labels")))
INDEX_BY_ID = {name: index for index, name in enumerate(LABELS)}


def test_sensitivity_stops_at_the_first_false_hit():
    figures = Classified(from_scores(np.tile([9.0, 8, 1, 7, 5], (5, 1))), CLASSIFICATION, range(5)).figures()
    assert figures["queries scored"] == 2  # only these have a relative at each level
    levels = "family", "superfamily", "fold"
    assert [figures[f"sensitivity {level}"] for level in levels] == [1, 0, 1]
    assert [figures[f"AUPR {level}"] for level in levels] == [1, 0.5, 1]


def test_a_cath_label_has_no_families():
    labels = {"a": "1.10.8.10", "b": "1.10.8.10", "c": "1.10.8.20", "d": "1.20.8.10"}
    ranking = from_scores(np.tile([4.0, 3, 1, 2], (4, 1)))
    figures = Classified(ranking, Classification(lineages(labels, list(labels), None)), range(4)).figures()
    sensitivities = {name: value for name, value in figures.items() if name.startswith("sensitivity")}
    assert sensitivities == {"sensitivity superfamily": 1, "sensitivity fold": 0}


def test_map_counts_only_targets_with_a_structure():
    ranking = [Row.of(0, [0, 5, 1, 2, 3], [5, 4, 3, 2, 1])]
    figures = structural_figures(ranking, {0: np.array([1, 3, 4])}, traced=np.arange(5))
    assert figures == pytest.approx({"queries traced": 1, "MAP": (1 + 2 / 3) / 3, "P@1": 1, "P@10": 0.2})


def test_an_m8_file_counts_in_its_own_order_and_each_pair_once(tmp_path):
    hits = [("q", 1e-90), ("family", 1e-9), ("stranger", 0.5), ("family", 0.7), ("superfamily", 0.01)]
    (tmp_path / "m8").write_text("".join(f"q\t{name}" + "\t0" * 8 + f"\t{evalue}\t9\n" for name, evalue in hits))
    ranking = from_table(tmp_path / "m8", INDEX_BY_ID)
    assert ranking[0].targets.tolist() == [1, 4, 2]
    figures = Classified(ranking, CLASSIFICATION, range(5)).figures()
    assert (figures["sensitivity family"], figures["sensitivity superfamily"]) == (0.5, 0)
    assert (figures["false hits at E 0.1"], figures["false hits at E 1"]) == (0, 0.2)


def test_a_target_counts_where_its_best_alignment_is():
    row = Row.of_evalues(0, [1, 2, 1, 2], [5, 0.1, 1e-9, 0.1])
    assert row.targets.tolist() == [2, 1]
    assert row.evalues.tolist() == [0.1, 1e-9]


@pytest.mark.parametrize(
    ("text", "message"), [("q\tother\t1\n", "line 1: 'other'"), ("q\tq\n", "12 columns"), ("", "no hit")]
)
def test_a_table_of_something_else_is_refused(tmp_path, text, message):
    (tmp_path / "m8").write_text(text)
    with pytest.raises(InputError, match=message):
        from_table(tmp_path / "m8", INDEX_BY_ID)


def test_evaluate_search_gives_the_ablation_rows(tmp_path, targets):
    chosen = [*targets[:3], *targets[12:14], *targets[19:21]]  # globins, Ras proteins and acyl carriers
    labels = "a.1.1.1", "a.1.1.2", "a.1.1.2", "c.37.1.1", "c.37.1.1", "a.28.1.1", "a.28.1.1"
    (tmp_path / "labels").write_text("".join(f"{r.id}\t{label}\n" for r, label in zip(chosen, labels, strict=True)))
    (tmp_path / "pfam").write_text("K4G713\tPF00042\nP91593\tPF00042\n")
    inputs = write_fasta(tmp_path / "in.fa", chosen), tmp_path / "labels", "--annotations", tmp_path / "pfam"
    assert "SS-predictor" in run("evaluate", "search", *inputs, "--model", MODEL, "-o", tmp_path / "out").stdout
    all_queries, unannotated = json.loads((tmp_path / "out/figures.json").read_text()).values()
    assert len(all_queries) == 9
    assert all_queries["aligned"]["sensitivity superfamily"] == all_queries["cosine"]["sensitivity family"] == 1
    assert (all_queries["aligned"]["queries all"], unannotated["aligned"]["queries all"]) == (7, 5)


def test_evaluate_alignment_scores_a_table_or_this_product(tmp_path, queries):
    sequence = queries[1].sequence
    (tmp_path / "reference").write_text(f"same\t{sequence}\t{sequence}\nother\tmk-VLA\t--wVLA\n")
    (tmp_path / "aligned").write_text("other_a\tother_b\t3\t2\tVLA\tVL-\n")
    run("evaluate", "alignment", tmp_path / "reference", "--aligned", tmp_path / "aligned", "-o", tmp_path)
    (figures,) = json.loads((tmp_path / "figures.json").read_text())["Alignments"].values()
    assert figures == pytest.approx({"pairs": 2, "F1": 0.8 / 2, "recall": 1 / 3, "precision": 1 / 2})
    run("evaluate", "alignment", tmp_path / "reference", "--model", MODEL, "-o", tmp_path)
    assert json.loads((tmp_path / "figures.json").read_text())["Alignments"]["learned, global"]["F1"] >= 0.5
