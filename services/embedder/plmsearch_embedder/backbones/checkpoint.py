"""A backbone's weights by name."""

from collections.abc import Callable
from pickle import UnpicklingError

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from plmsearch.errors import StateError
from plmsearch.model.backbone import WEIGHTS, Backbone

Weights = Callable[[str], Tensor]


class Checkpoint:
    """A safetensors file is mapped anew for each tensor, so only those in use take memory."""

    def __init__(self, backbone: Backbone, device: torch.device) -> None:
        self._path, self._device = backbone.file(*WEIGHTS), device
        self._read: Weights
        try:
            if self._path.suffix == ".safetensors":
                names = safe_open(self._path, "pt").keys()
                self._read = lambda name: safe_open(self._path, "pt").get_tensor(name)
            else:  # ESM-1b and ProtT5 are published in this form; `weights_only` admits tensors and no code
                tensors = torch.load(self._path, "cpu", weights_only=True)
                self._read, names = tensors.__getitem__, list(tensors)
        except (SafetensorError, UnpicklingError, RuntimeError, EOFError):
            raise StateError(f"{self._path}: cannot be read as weights; delete it, and get it again") from None
        # `save_pretrained` writes a norm's weight and bias as gamma and beta.
        self.names = {n.removeprefix("esm.").replace(".gamma", ".weight").replace(".beta", ".bias"): n for n in names}

    def under(self, prefix: str) -> Weights:
        """Gives float32 on the device."""

        def read(name: str) -> Tensor:
            if prefix + name not in self.names:
                raise StateError(f"{self._path}: has no weights named {prefix + name}")
            return self._read(self.names[prefix + name]).to(self._device, torch.float32)

        return read
