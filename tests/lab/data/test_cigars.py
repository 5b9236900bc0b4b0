from plmsearch_lab.data.cigars import aligned_lengths, columns


def test_columns_follow_a_cigar():
    alignments, queries, targets = columns(["1P1I1M2D2P", "", "1P"], [10, 0, 5], [20, 0, 6], "P")
    assert alignments.tolist() == [0, 0, 0, 2]
    assert queries.tolist() == [10, 13, 14, 5]
    assert targets.tolist() == [20, 24, 25, 6]


def test_a_cigar_without_the_step_has_no_columns():
    assert columns(["3M"], [0], [0], "P").query.tolist() == []


def test_a_gap_uses_the_residues_of_one_protein():
    assert aligned_lengths("1P1I1M2D2P") == (5, 6)
