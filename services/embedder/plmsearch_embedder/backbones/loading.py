"""This module loads any backbone, and gives its hidden states with no heads on top.

To add a kind of backbone:

1. Write a subclass of `Encoder` in a module beside `esm.py` and `prott5.py`. It reads its weights
   from a `Checkpoint`, and makes its linear layers with `Hardware.linear`.
2. Enter it in `ENCODERS` below, under the `model_type` of its `config.json`.
3. If it reads a file other than its configuration and weights, name that in
   `plmsearch.model.backbone.EXTRA_FILES`, so that `plmsearch model download` copies it.
4. Hold it to `transformers` in `tests/embedder/backbones/test_encoders.py`.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from plmsearch.errors import InputError, StateError
from plmsearch.model.backbone import Backbone, Config, count_layers
from plmsearch.proteins.records import batched
from plmsearch_embedder.backbones.encoder import Encoder
from plmsearch_embedder.backbones.esm import Esm
from plmsearch_embedder.backbones.prott5 import ProtT5
from plmsearch_embedder.hardware import Hardware
from plmsearch_embedder.windows import Window, split_into_windows

ENCODERS: dict[str, Callable[[Backbone, Config, int, Hardware], Encoder]] = {
    "esm": Esm,  # ESM-2 and ESM-1b
    "t5": ProtT5,
}

MAX_STATE = torch.finfo(torch.float16).max  # raw states are stored and aligned in this type


def load_encoder(backbone: Backbone, depth: int, hardware: Hardware) -> Encoder:
    """Return an encoder that runs the first `depth` blocks of `backbone` on `hardware`."""
    config = backbone.config()
    model_type = config["model_type"]
    if model_type not in ENCODERS:
        raise InputError(f"{backbone.source} has the model type {model_type!r}, not {' or '.join(ENCODERS)}")
    if not 1 <= depth <= count_layers(config):
        raise InputError(f"{backbone.source} has layers 1 to {count_layers(config)}")
    with hardware.explaining_faults():
        encoder = ENCODERS[model_type](backbone, config, depth, hardware)
        hardware.wait()
    return encoder


def hidden_states(encoder: Encoder, sequences: Iterable[str], layers: Sequence[int]) -> Iterator[Tensor]:
    """Yield float32 `[residues, layers, width]` on the CPU for each sequence, which may be of any length.

    Raises StateError if the model overflows, or if a state would overflow when it is kept as float16.
    """
    parts = []
    for batch in batched(_mark_windows(sequences), encoder.hardware.token_budget, lambda item: item.window.tokens):
        batch_states = _run_batch(encoder, [item.window.sequence for item in batch], layers)
        for item, states in zip(batch, batch_states, strict=True):
            parts.append(states[item.window.kept])
            if item.ends_sequence:
                yield torch.cat(parts) if len(parts) > 1 else parts[0]  # a copy of each would fragment the heap
                parts = []


class _MarkedWindow(NamedTuple):
    window: Window
    ends_sequence: bool


def _mark_windows(sequences: Iterable[str]) -> Iterator[_MarkedWindow]:
    for sequence in sequences:
        windows = split_into_windows(sequence)
        for number, window in enumerate(windows, 1):
            yield _MarkedWindow(window, ends_sequence=number == len(windows))


def _run_batch(encoder: Encoder, sequences: list[str], layers: Sequence[int]) -> Sequence[Tensor]:
    """Return the states of sequences that fit the context."""
    with encoder.hardware.explaining_faults():
        device_states = torch.stack(list(encoder(sequences, layers).values()), dim=1)
        max_magnitude = torch.linalg.vector_norm(device_states, ord=torch.inf).item()
        states = device_states.cpu()
    encoder.hardware.check_overflow(max_magnitude)
    if max_magnitude > MAX_STATE:
        raise StateError(f"the backbone's states reach {max_magnitude:.3g}, too much for float16; choose another layer")
    return states.split_with_sizes([len(sequence) for sequence in sequences])
