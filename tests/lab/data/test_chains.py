import pytest

from plmsearch.errors import InputError
from plmsearch_lab.data.chains import Domain, DomainTable

PROTEINS = {
    "globin and kinase": [Domain(201, 400, "d.144.1.1", True), Domain(1, 100, "a.1.1.1", True)],
    "globin": [Domain(1, 100, "a.1.1.2", True)],
    "ATP-grasp": [Domain(1, 200, "d.142.1.1", True)],
    "nested": [Domain(1, 300, "c.2.1.1", True), Domain(101, 200, "a.1.1.1", False), Domain(291, 320, "g.1.1.1", False)],
    "unknown": [],
    "Rossmann-like": [Domain(1, 100, "c.66.1.1", True)],
}
TABLE = DomainTable.of(list(PROTEINS.values()))
NUMBERS = {name: number for number, name in enumerate(PROTEINS)}


@pytest.mark.parametrize(
    ("query", "target", "region", "is_false", "kinship"),
    [
        ("globin and kinase", "globin", (1, 100, 1, 100), False, 3),
        ("globin and kinase", "globin", (201, 300, 1, 100), True, 0),
        ("globin and kinase", "globin", (171, 270, 1, 100), True, 0),  # 30% of it is unknown
        ("globin and kinase", "globin", (170, 269, 1, 100), False, 0),
        ("globin and kinase", "globin", (166, 400, 1, 100), True, 0),  # 35 residues are unknown
        ("globin and kinase", "globin", (165, 400, 1, 100), False, 0),
        ("globin and kinase", "globin", (51, 200, 1, 100), False, 3),  # it holds half of the globin
        ("globin and kinase", "globin", (52, 200, 1, 100), False, 0),
        ("globin and kinase", "ATP-grasp", (201, 400, 1, 200), False, 1),  # probable relatives, by superfamily
        ("nested", "Rossmann-like", (1, 100, 1, 100), False, 1),  # and by fold
        ("nested", "globin", (1, 119, 1, 100), True, 0),  # too little of the unscored globin to matter
        ("nested", "globin", (1, 120, 1, 100), False, 0),
        ("nested", "globin", (101, 200, 1, 100), False, 0),
        ("globin", "unknown", (1, 100, 1, 100), False, 0),
        ("globin", "ATP-grasp", (0, 0, 0, 0), False, 0),
    ],
)
def test_an_alignment_is_judged_by_the_domains_that_it_lands_on(query, target, region, is_false, kinship):
    alignments = [NUMBERS[query], NUMBERS[target]], [NUMBERS[target], NUMBERS[query]], [region, region[2:] + region[:2]]
    assert TABLE.is_false(*alignments).tolist() == [is_false, is_false]
    assert TABLE.kinships(*alignments).tolist() == [kinship, kinship]


def test_a_residue_of_two_domains_is_labelled_once():
    assert TABLE.labelled_residues.tolist() == [300, 100, 200, 320, 0, 100]


def test_any_pair_of_domains_may_relate_two_proteins():
    assert TABLE.may_be_related(NUMBERS["globin and kinase"]).tolist() == [True, True, True, True, False, False]
    assert not TABLE.may_be_related(NUMBERS["unknown"]).any()


def test_a_protein_that_the_table_lacks_is_refused():
    with pytest.raises(IndexError):
        TABLE.is_false([0], [len(PROTEINS)], [(1, 2, 1, 2)])


def test_tables_are_joined_and_a_domain_counts_once(tmp_path):
    (tmp_path / "first").write_text("protein\tstart\nP1\t1\t50\ta.1.1.1\tother\nP9\t1\t50\ta.1.1.1\tscored\n")
    (tmp_path / "second").write_text("P1,60,90,b.1.1.1,other,d1abca_\nP1,1,50,a.1.1.1,scored,d2abca_\n")
    table = DomainTable.read([tmp_path / "first", tmp_path / "second"], ["P0", "P1"])
    assert table.domains == [Domain(1, 50, "a.1.1.1", True), Domain(60, 90, "b.1.1.1", False)]
    assert table.proteins.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("P1 1 50 a.1.1.1", "line 1 needs a protein"),
        ("P1 0 50 a.1.1.1 scored", "count from 1"),
        ("P1 50 1 a.1.1.1 scored", "not a range"),
        ("P1 1 50 1.10.490.10 scored", "not a SCOPe label"),
        ("P1 1 50 a.1.1.1 yes", "'yes' is neither"),
        ("sp|P1|NAME 1 50 a.1.1.1 scored", "no row begins with an id"),
    ],
)
def test_a_table_of_something_else_is_refused(tmp_path, row, message):
    (tmp_path / "domains").write_text(row)
    with pytest.raises(InputError, match=message):
        DomainTable.read([tmp_path / "domains"], ["P1"])
