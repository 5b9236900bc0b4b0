from plmsearch_lab.data.labels import SUPERFAMILY, kinship, lineages


def test_a_scop2_superfamily_can_span_folds():
    labels = {"a": "1000003.2001470.3002524.4004627", "b": "1000003.2001471.3002524.4004628"}
    both = lineages(labels, ["a", "b"], None)
    assert kinship(both, both)[0, 1] == SUPERFAMILY
