"""Sequences to embeddings, for any number of callers and models."""

from collections import Counter as Tally
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from prometheus_client import Counter, Gauge
from torch import Tensor

from plmsearch.contracts import Embedding
from plmsearch.errors import InputError, NotFoundError, StateError
from plmsearch.model.backbone import Backbone
from plmsearch.model.model import Model
from plmsearch.proteins.records import check_sequence
from plmsearch.runtime.calls import CURRENT_CALL
from plmsearch_embedder.backbones.encoder import Encoder
from plmsearch_embedder.backbones.loading import load_encoder
from plmsearch_embedder.batcher import Batcher
from plmsearch_embedder.hardware import PRECISION_VARIABLE, Hardware
from plmsearch_embedder.heads import Heads
from plmsearch_embedder.pfam import Pfam
from plmsearch_embedder.summary import summarise
from plmsearch_embedder.windows import Window, split_into_windows

RESIDUES = Counter("plmsearch_embedder_residues", "Residues embedded.")
GPU_MEMORY = Gauge("plmsearch_embedder_gpu_memory_bytes", "GPU memory held by this process.")


class _Job(NamedTuple):
    model: Model
    states: bool


class Embedder:
    """Models that have the same backbone share its weights, which load on first use."""

    def __init__(self, models: Iterable[Model], hardware: Hardware, threads: int, pfam: Path | None = None) -> None:
        self.models = {model.fingerprint: model for model in models}
        self.hardware = hardware
        self.pfam = Pfam(pfam, threads) if pfam else None
        self._encoders: dict[Backbone, Encoder] = {}
        self._heads = {model: Heads.from_weights(model.heads).to(hardware.device) for model in self.models.values()}
        self._loading = Lock()
        self._worker = ThreadPoolExecutor(hardware.batches_at_once, "model", hardware.claim_thread, (threads,))
        self._scanner = ThreadPoolExecutor(1, "pfam")
        self._batcher = Batcher(self._run, hardware.token_budget, self._worker, hardware.batches_at_once)
        GPU_MEMORY.set_function(hardware.used_bytes)

    def warm(self) -> None:
        for fingerprint in self.models:
            list(self.embed(fingerprint, ["MKV"]))

    def close(self) -> None:
        self._batcher.cancel_all()
        for executor in (self._worker, self._scanner):
            executor.shutdown(cancel_futures=True)

    def embed(
        self, fingerprint: str, sequences: Sequence[str], *, states: bool = False, scan: bool = False
    ) -> Generator[Embedding, None, None]:
        if fingerprint not in self.models:
            raise NotFoundError(
                f"the embedder has no model {fingerprint[:64]!r}; start it with the same --db or --model"
            )
        for number, sequence in enumerate(sequences, 1):
            try:
                check_sequence(sequence)
            except InputError as error:
                raise InputError(f"sequence {number}: {error}") from None

        model, uses = self.models[fingerprint], Tally(sequences)  # a repeated sequence is embedded once
        windows = {sequence: split_into_windows(sequence) for sequence in uses}
        submitted = iter(self._batcher.submit(_Job(model, states), [p for each in windows.values() for p in each]))
        futures = {sequence: list(islice(submitted, len(each))) for sequence, each in windows.items()}
        scanned = self._scanner.submit(self.pfam.scan, sequences) if scan and self.pfam else None

        def cancel() -> None:
            for future in chain(*futures.values()):
                future.cancel()
            if scanned:
                scanned.cancel()

        with CURRENT_CALL.get().stopping(cancel):
            for number, sequence in enumerate(sequences):
                parts = zip(*(future.result() for future in futures[sequence]), strict=True)
                directions, weights, points, *deepest = map(np.concatenate, parts)
                uses[sequence] -= 1
                if not uses[sequence]:
                    del futures[sequence]
                yield replace(
                    summarise(sequence, directions, weights, points, model.window),
                    states=deepest[0] if states else None,
                    families=scanned.result()[number] if scanned else (),
                )

    @torch.inference_mode()
    def _run(self, job: _Job, windows: list[Window]) -> list[list[NDArray[Any]]]:
        """For each window's kept residues: directions, weights, points and, if wanted, the deepest layer's states."""
        encoder, heads = self._encoder(job.model.backbone), self._heads[job.model]
        layers = encoder([window.sequence for window in windows], job.model.layers)
        states, lengths = torch.cat(list(layers.values()), dim=1), [len(window.sequence) for window in windows]

        def run_heads(states: Tensor) -> list[Tensor]:
            standardised = heads.standardise(states)
            return [*heads(standardised), *([standardised[:, -encoder.width :].half()] if job.states else [])]

        # A float product rounds a row by its neighbours. Window by window, a CPU's results never depend on the batch.
        parts = map(run_heads, [states] if self.hardware.is_gpu else states.split(lengths))
        outputs = self.hardware.download([torch.cat(column) for column in zip(*parts, strict=True)])
        if not np.isfinite(outputs[1]).all():
            raise StateError(f"the model overflowed in {self.hardware.precision}; set {PRECISION_VARIABLE}=float32")
        columns = [np.split(output, np.cumsum(lengths)[:-1]) for output in outputs]
        RESIDUES.inc(sum(window.kept.stop - window.kept.start for window in windows))
        return [[column[i][window.kept] for column in columns] for i, window in enumerate(windows)]

    def _encoder(self, backbone: Backbone) -> Encoder:
        with self._loading:
            if backbone not in self._encoders:
                depth = max(max(model.layers) for model in self.models.values() if model.backbone == backbone)
                self._encoders[backbone] = load_encoder(backbone, depth, self.hardware)
            return self._encoders[backbone]
