"""The device and the number format that the model's matrix products run in."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, cast, get_args

import numba
import torch
from numpy.typing import NDArray
from torch import Tensor

from plmsearch.errors import InputError
from plmsearch.kernels.simd import FEATURES, HAS_BYTE_PRODUCTS
from plmsearch_embedder.backbones.integer_linear import IntegerLinear
from plmsearch_embedder.backbones.linear import Dense, FloatLinear, Linear

Precision = Literal["float32", "float16", "bfloat16", "int16", "int8"]
PRECISION = "PLMSEARCH_PRECISION"  # the environment variable that overrides the choice


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: Precision

    @classmethod
    def choose(cls, device: str | None = None) -> "Hardware":
        """The fastest safe precision on `device`, which defaults to CUDA where there is one."""
        name = device or ("cuda" if torch.cuda.is_available() else "cpu")
        gpus = [] if name == "cpu" else [f"cuda:{i}" for i in range(torch.cuda.device_count())]
        if name not in ("cpu", *gpus) and not (name == "cuda" and gpus):
            raise InputError(f"device {name!r} is not available; this machine has {', '.join(['cpu', *gpus])}")
        # ESM and ProtT5 were trained or published in float16, which keeps three more bits than bfloat16.
        precision = os.environ.get(PRECISION) or ("float16" if gpus else _cpu_precision())
        allowed = [each for each in get_args(Precision) if not (gpus and each.startswith("int"))]
        if precision not in allowed:
            raise InputError(f"{PRECISION} must be one of {', '.join(allowed)}, not {precision!r}")
        return cls(torch.device(name), cast("Precision", precision))

    @property
    def is_gpu(self) -> bool:
        return self.device.type == "cuda"

    @property
    def in_integers(self) -> bool:
        return self.precision.startswith("int")

    @property
    def token_budget(self) -> int:
        """Tokens in a batch. A CPU is saturated early, and then gains from staying in its cache."""
        return 32_768 if self.is_gpu else 1_024

    @property
    def batches_at_once(self) -> int:
        """On a GPU each has a thread and a stream, so one batch's copies overlap the other's products."""
        return 2 if self.is_gpu else 1

    def claim_thread(self, threads: int) -> None:
        """Call it from each thread that runs a model."""
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
        torch.set_num_threads(threads)
        if self.is_gpu:
            torch.cuda.set_stream(torch.cuda.Stream(self.device))

    def linear(self, dense: Dense) -> Linear:
        return (IntegerLinear if self.in_integers else FloatLinear)(dense, getattr(torch, self.precision))

    def upload(self, array: NDArray[Any]) -> Tensor:
        tensor = torch.from_numpy(array)
        return tensor.pin_memory().to(self.device, non_blocking=True) if self.is_gpu else tensor

    def download(self, tensors: Sequence[Tensor]) -> list[NDArray[Any]]:
        copies = [tensor.to("cpu", non_blocking=True) for tensor in tensors]  # from a GPU, into pinned memory
        self.wait()
        return [copy.numpy() for copy in copies]

    def wait(self) -> None:
        """Until this thread's work on the device is done."""
        if self.is_gpu:
            torch.cuda.current_stream(self.device).synchronize()

    def used_bytes(self) -> int:
        """Of a GPU's memory."""
        return torch.cuda.memory_reserved(self.device) if self.is_gpu else 0


def _cpu_precision() -> Precision:
    return "int8" if HAS_BYTE_PRODUCTS else "int16" if "+avx2" in FEATURES else "float32"
