import pytest

from plmsearch_lab.data.labels import FOLD, group_at
from plmsearch_lab.data.sources import read_dataset
from plmsearch_lab.data.subset import subset


@pytest.mark.parametrize(
    ("data", "share", "training_count", "validation_count"),
    [("user_data", 1, 76, 20), ("public_data", 1, 72, 48), ("public_data", 0.5, 36, 29)],
)
def test_no_validation_fold_is_trained_on(request, data, share, training_count, validation_count):
    dataset = subset(read_dataset([request.getfixturevalue(data)], seed=0), share, seed=0)
    folds = group_at(dataset.lineages, FOLD)
    assert (len(dataset.training), len(dataset.validation)) == (training_count, validation_count)
    assert set(folds[dataset.training]).isdisjoint(folds[dataset.validation])
