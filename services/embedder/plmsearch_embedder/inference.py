"""This module runs a batch of windows through a model's backbone and heads."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from prometheus_client import Counter, Gauge, Histogram
from torch import Tensor

from plmsearch.model.backbone import Backbone
from plmsearch.model.codes import CODE_WIDTH, VECTOR_WIDTH
from plmsearch.model.model import Model
from plmsearch_embedder.backbones.encoder import Encoder
from plmsearch_embedder.backbones.loading import load_encoder
from plmsearch_embedder.gpu import GpuLostError
from plmsearch_embedder.hardware import Hardware
from plmsearch_embedder.heads import Heads
from plmsearch_embedder.windows import Window

RESIDUES = Counter("plmsearch_embedder_residues", "Residues embedded.")
GPU_MEMORY = Gauge("plmsearch_embedder_gpu_memory_bytes", "GPU memory held by this process.")
BATCH_TOKENS = Histogram("plmsearch_embedder_batch_tokens", "Tokens in a batch.", buckets=[4**n for n in range(3, 9)])


class ResidueOutputs(NamedTuple):
    """The heads' outputs, with a row for each residue. `states` is there only if it was asked for."""

    directions: NDArray[np.float32]
    weights: NDArray[np.float32]
    points: NDArray[np.float32]
    states: NDArray[np.float16] | None = None  # the deepest layer's, standardised

    @classmethod
    def join(cls, parts: list["ResidueOutputs"]) -> "ResidueOutputs":
        """Return the outputs of consecutive windows as those of one sequence."""
        if len(parts) == 1:
            return parts[0]
        columns = [column for column in zip(*parts, strict=True) if column[0] is not None]
        return cls(*map(np.concatenate, columns))


class Job(NamedTuple):
    """What is wanted for a window. Only windows of the same job can share a batch."""

    model: Model
    with_states: bool

    @property
    def state_width(self) -> int:
        """The number of states that are returned for a residue."""
        return self.model.heads["mean"].size // len(self.model.layers) if self.with_states else 0

    @property
    def bytes_per_residue(self) -> int:
        """The size of a residue's `ResidueOutputs`."""
        return 4 * (CODE_WIDTH + 1 + VECTOR_WIDTH) + 2 * self.state_width

    def embedding_bytes(self, length: int) -> int:
        """Return the size of the codes and states of a protein of this length."""
        return length * (CODE_WIDTH + 2 * self.state_width)


class Inference:
    """This holds the models' weights on the device. Models that have the same backbone share it.

    Attributes
    ----------
    gpu_lost
        A future that gets the error's message if the GPU fails for good.
    """

    def __init__(self, models: Iterable[Model], hardware: Hardware, threads: int) -> None:
        self.gpu_lost: Future[str] = Future()
        self._hardware = hardware
        self._threads = threads
        with hardware.explaining_faults():
            self._heads = {model: Heads.from_weights(model.heads).to(hardware.device) for model in models}
        self._encoders: dict[Backbone, Encoder] = {}
        self._loading = threading.Lock()
        self._this_thread = threading.local()

    def check_gpu(self) -> None:
        """Raise GpuLostError if the GPU has failed for good."""
        if self.gpu_lost.done():
            raise GpuLostError(self.gpu_lost.result())

    def prepare(self, job: Job) -> Callable[[list[Window]], list[ResidueOutputs]]:
        """Make this thread and the job's backbone ready, and return the function that runs a batch."""
        with self._using_device():
            if not hasattr(self._this_thread, "is_claimed"):
                self._hardware.claim_thread(self._threads)
                self._this_thread.is_claimed = True
            return partial(self._run, job, self._load_encoder(job.model.backbone))

    @contextmanager
    def _using_device(self) -> Iterator[None]:
        """Note it if the GPU is lost within the block. Once it is, every block fails at once."""
        self.check_gpu()
        try:
            with self._hardware.explaining_faults():
                yield
        except GpuLostError as error:
            with suppress(InvalidStateError):  # another thread noticed first
                self.gpu_lost.set_result(str(error))
            raise

    def _load_encoder(self, backbone: Backbone) -> Encoder:
        """Return the backbone's encoder. Its first use loads it, down to the deepest layer that any model reads."""
        with self._loading:
            if backbone not in self._encoders:
                depth = max(max(model.layers) for model in self._heads if model.backbone == backbone)
                self._encoders[backbone] = load_encoder(backbone, depth, self._hardware)
            return self._encoders[backbone]

    @torch.inference_mode()
    def _run(self, job: Job, encoder: Encoder, windows: list[Window]) -> list[ResidueOutputs]:
        """Return the outputs for the kept residues of each window."""
        BATCH_TOKENS.observe(sum(window.tokens for window in windows))
        sequences = [window.sequence for window in windows]
        with self._using_device():
            layers = encoder(sequences, job.model.layers)
            states = torch.cat(list(layers.values()), dim=1)
            columns = self._hardware.download(self._run_heads(job, states, list(map(len, sequences))))
        self._hardware.check_overflow(ResidueOutputs(*columns).weights)
        GPU_MEMORY.set(self._hardware.used_bytes())
        RESIDUES.inc(sum(window.kept.stop - window.kept.start for window in windows))
        return _split_by_window(columns, windows)

    def _run_heads(self, job: Job, states: Tensor, lengths: list[int]) -> list[Tensor]:
        """Return the columns of `ResidueOutputs` for a batch's states, which are those of windows of these lengths."""
        heads = self._heads[job.model]
        # A float product rounds a row by its neighbours. Window by window, a CPU's results never depend on the batch.
        groups = [states] if self._hardware.is_gpu else states.split(lengths)
        group_columns = []
        for group in groups:
            standardised = heads.standardise(group)
            columns = list(heads(standardised))
            if job.with_states:
                columns.append(standardised[:, -job.state_width :].half())
            group_columns.append(columns)
        return [torch.cat(parts) for parts in zip(*group_columns, strict=True)]


def _split_by_window(columns: list[NDArray[Any]], windows: list[Window]) -> list[ResidueOutputs]:
    """Return copies of each window's kept rows. With views, one slow reader would keep a whole batch in memory."""
    outputs = []
    start = 0
    for window in windows:
        rows = slice(start + window.kept.start, start + window.kept.stop)
        outputs.append(ResidueOutputs(*(column[rows].copy() for column in columns)))
        start += len(window.sequence)
    return outputs
