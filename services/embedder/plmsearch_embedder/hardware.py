"""This module chooses the device that the language model runs on, and the number format of its matrix products."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numba
import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from plmsearch.errors import InputError, OverloadError, StateError
from plmsearch.kernels.simd import FEATURES, HAS_BYTE_PRODUCTS
from plmsearch_embedder import gpu
from plmsearch_embedder.backbones.integer_linear import IntegerLinear
from plmsearch_embedder.backbones.linear import Dense, FloatLinear, Linear

Precision = Literal["float32", "float16", "bfloat16", "int16", "int8"]
INTEGER_PRECISIONS = ("int16", "int8")  # our own kernels run these, on a CPU only
PRECISION_VARIABLE = "PLMSEARCH_PRECISION"  # the environment variable that overrides the choice

GPU_BATCH_TOKENS = 32_768
CPU_BATCH_TOKENS = 1_024  # a CPU is saturated early, and then gains from staying in its cache


@dataclass(frozen=True)
class Hardware:
    """A device and a precision, and all that differs between a CPU and a GPU."""

    device: torch.device
    precision: Precision

    @classmethod
    def choose(cls, device: str | None = None) -> "Hardware":
        """Return `device` with its fastest safe precision.

        Parameters
        ----------
        device
            "cpu", "cuda" or "cuda:N". The default is CUDA where there is a GPU, and otherwise the CPU.

        Raises
        ------
        StateError
            If the GPU or its driver is too old. The CPU is far slower, so it is never taken in a GPU's place.
        """
        chosen = _choose_device(device)
        return cls(chosen, _choose_precision(chosen))

    @property
    def is_gpu(self) -> bool:
        """Whether the device is a CUDA GPU."""
        return self.device.type == "cuda"

    @property
    def in_integers(self) -> bool:
        """Whether matrix products are in int8 or int16."""
        return self.precision in INTEGER_PRECISIONS

    @property
    def float_type(self) -> torch.dtype:
        """The type of a linear layer's result."""
        dtype: torch.dtype = getattr(torch, self.precision)
        return torch.float32 if self.in_integers else dtype

    @property
    def token_budget(self) -> int:
        """The greatest number of tokens in a batch."""
        return GPU_BATCH_TOKENS if self.is_gpu else CPU_BATCH_TOKENS

    @property
    def batches_at_once(self) -> int:
        """The number of batches that run together. On a GPU, one's copies then overlap the other's products."""
        return 2 if self.is_gpu else 1

    def claim_thread(self, threads: int) -> None:
        """Prepare the calling thread to run a model on `threads` cores and, on a GPU, on a stream of its own."""
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
        torch.set_num_threads(threads)
        if self.is_gpu:
            torch.cuda.set_stream(torch.cuda.Stream(self.device))

    def linear(self, dense: Dense) -> Linear:
        """Return a layer that computes `dense` in this precision."""
        dtype = getattr(torch, self.precision)
        return IntegerLinear(dense, dtype) if self.in_integers else FloatLinear(dense, dtype)

    def upload(self, array: NDArray[Any]) -> Tensor:
        """Return `array` as a tensor on the device, without waiting for the copy."""
        tensor = torch.from_numpy(array)
        return tensor.pin_memory().to(self.device, non_blocking=True) if self.is_gpu else tensor

    def download(self, tensors: Sequence[Tensor]) -> list[NDArray[Any]]:
        """Return the device's `tensors` as arrays."""
        copies = [tensor.to("cpu", non_blocking=True) for tensor in tensors]  # from a GPU, into pinned memory
        self.wait()
        return [copy.numpy() for copy in copies]

    def wait(self) -> None:
        """Wait until this thread's work on the device is done."""
        if self.is_gpu:
            torch.cuda.current_stream(self.device).synchronize()

    @contextmanager
    def explaining_faults(self) -> Iterator[None]:
        """Turn the block's failure into OverloadError if the GPU is full, or GpuLostError if it has failed for good."""
        try:
            yield
        except torch.OutOfMemoryError:
            raise OverloadError("the GPU is out of memory") from None
        except RuntimeError:
            if self.is_gpu:
                gpu.check_alive(self.device)
            raise

    def check_overflow(self, outputs: ArrayLike) -> None:
        """Raise StateError unless all of a model's `outputs` are finite."""
        if np.isfinite(outputs).all():
            return
        remedy = "its weights may be damaged" if self.precision == "float32" else f"set {PRECISION_VARIABLE}=float32"
        raise StateError(f"the model overflowed in {self.precision}; {remedy}")

    def used_bytes(self) -> int:
        """Return the GPU memory that this process holds, which is 0 on a CPU."""
        return torch.cuda.memory_reserved(self.device) if self.is_gpu else 0


def _choose_device(name: str | None) -> torch.device:
    if name == "cpu":
        return torch.device("cpu")
    gpu_names = [f"cuda:{number}" for number in range(gpu.count_gpus())]
    if not name and not gpu_names:
        return torch.device("cpu")
    name = name or "cuda"
    if not gpu_names or name not in ("cuda", *gpu_names):
        raise InputError(f"device {name!r} is not available; this machine has {', '.join(['cpu', *gpu_names])}")
    device = torch.device(name)
    gpu.check_supported(device)
    return device


def _choose_precision(device: torch.device) -> Precision:
    wanted = os.environ.get(PRECISION_VARIABLE) or _fastest_precision(device)
    allowed: list[Precision] = list(get_args(Precision))
    if device.type == "cuda":
        allowed = [precision for precision in allowed if precision not in INTEGER_PRECISIONS]
    for precision in allowed:
        if precision == wanted:
            return precision
    raise InputError(f"{PRECISION_VARIABLE} must be one of {', '.join(allowed)}, not {wanted!r}")


def _fastest_precision(device: torch.device) -> Precision:
    if device.type == "cuda":
        return "float16"  # ESM and ProtT5 were trained or published in it, and it keeps three more bits than bfloat16
    if HAS_BYTE_PRODUCTS:
        return "int8"
    return "int16" if "+avx2" in FEATURES else "float32"
