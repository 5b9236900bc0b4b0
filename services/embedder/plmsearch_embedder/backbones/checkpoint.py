"""This module reads a backbone's weights by name."""

import zipfile
from collections.abc import Callable
from pathlib import Path
from pickle import UnpicklingError

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from plmsearch.errors import StateError
from plmsearch.model.backbone import WEIGHTS, Backbone

Weights = Callable[[str], Tensor]  # returns the tensor that has a name


class Checkpoint:
    """This gives the tensors in a backbone's weights file, as float32 on `device`.

    Attributes
    ----------
    names
        The name under which the file stores each tensor, by the name that we ask for it with.
    """

    def __init__(self, backbone: Backbone, device: torch.device) -> None:
        self._path = backbone.file(*WEIGHTS)
        self._device = device
        open_file = _open_safetensors if self._path.suffix == ".safetensors" else _open_pickle
        try:
            stored_names, self._read_stored = open_file(self._path)
        except (SafetensorError, UnpicklingError, RuntimeError, EOFError):
            raise StateError(f"{self._path}: cannot be read as weights; delete it, and get it again") from None
        self.names = {_usual_name(name): name for name in stored_names}

    def read(self, name: str) -> Tensor:
        """Return the tensor called `name`, or raise StateError if there is none."""
        if name not in self.names:
            raise StateError(f"{self._path}: has no weights named {name}")
        return self._read_stored(self.names[name]).to(self._device, torch.float32)

    def under(self, prefix: str) -> Weights:
        """Return a function that reads the tensors whose names start with `prefix`, given the rest of the name."""
        return lambda name: self.read(prefix + name)


def _open_safetensors(path: Path) -> tuple[list[str], Weights]:
    """Return the stored names and a reader. It maps the file anew for each tensor, so only those in use take memory."""
    return list(safe_open(path, "pt").keys()), lambda name: safe_open(path, "pt").get_tensor(name)


def _open_pickle(path: Path) -> tuple[list[str], Weights]:
    """Return the stored names and a reader for a `.bin` file, the form that ESM-1b and ProtT5 are published in."""
    # `weights_only` admits tensors and no code. Files from before torch 1.6 are not archives, and cannot be mapped.
    tensors = torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    return list(tensors), tensors.__getitem__


def _usual_name(stored_name: str) -> str:
    # `save_pretrained` writes a norm's weight and bias as gamma and beta.
    return stored_name.removeprefix("esm.").replace(".gamma", ".weight").replace(".beta", ".bias")
