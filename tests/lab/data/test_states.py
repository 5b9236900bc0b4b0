import os

import psutil
import pytest
import torch

from plmsearch.model.backbone import Backbone
from plmsearch_embedder.hardware import Hardware
from plmsearch_lab.cache import Cache, digest
from plmsearch_lab.data import states as states_module
from plmsearch_lab.data.states import LazyEncoder, States

SEQUENCES = [f"MK{'A' * count}W" for count in range(30)]


class CountingEncoder:
    """Its state of a residue at a layer is the layer's number, the residue's position and the protein's length."""

    fingerprint = "counting"

    def __init__(self, layers):
        self.layers = layers
        self.sequence_count = 0

    def states(self, sequences):
        for sequence in sequences:
            self.sequence_count += 1
            length = len(sequence)
            yield torch.tensor([[[layer, position, length] for layer in self.layers] for position in range(length)])


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(states_module, "CHUNK_RESIDUES", 40)


def test_states_are_read_back_with_no_file_left_open(tmp_path):
    open_files = psutil.Process().num_fds()
    states = States(CountingEncoder((2, 5)), Cache(tmp_path))
    states.add(SEQUENCES)
    for sequence in SEQUENCES:
        length = len(sequence)
        assert states[sequence].tolist() == [[2, position, length, 5, position, length] for position in range(length)]
    assert len(list(tmp_path.iterdir())) > 30
    assert psutil.Process().num_fds() < open_files + 10  # other tests' threads may open a few meanwhile


def test_the_backbone_runs_once_for_all_layers_and_not_again_for_fewer(tmp_path):
    first, second = CountingEncoder((2, 5)), CountingEncoder((5,))
    States(first, Cache(tmp_path)).add(SEQUENCES)
    states = States(second, Cache(tmp_path))
    states.add(SEQUENCES)
    assert (first.sequence_count, second.sequence_count) == (len(SEQUENCES), 0)
    assert states["MKW"].tolist() == [[5, 0, 3], [5, 1, 3], [5, 2, 3]]


def test_states_are_keyed_by_the_precision_and_by_a_folders_weights(tmp_path):
    def key(precision):
        return digest(LazyEncoder(Backbone(str(tmp_path)), [1], Hardware(torch.device("cpu"), precision)))

    weights = tmp_path / "model.safetensors"
    weights.write_text("old")
    os.utime(weights, (0, 0))
    old_key = key("int8")
    assert key("int8") == old_key
    assert key("float32") != old_key
    weights.write_text("new")
    assert key("int8") != old_key
