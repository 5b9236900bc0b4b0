"""This module turns sequences into embeddings, for any number of callers and models."""

from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from operator import attrgetter
from pathlib import Path
from threading import Lock

from plmsearch.contracts import Embedding
from plmsearch.errors import InputError, NotFoundError
from plmsearch.model.model import Model
from plmsearch.proteins.records import check_sequence
from plmsearch.runtime.calls import CURRENT_CALL
from plmsearch.server.limits import MIB, WORK_MEMORY_MIB
from plmsearch_embedder.admission import Account, Admission
from plmsearch_embedder.batcher import Batcher
from plmsearch_embedder.hardware import Hardware
from plmsearch_embedder.inference import Inference, Job, ResidueOutputs
from plmsearch_embedder.pfam import Pfam
from plmsearch_embedder.read_ahead import FinishedWork, ReadAhead, Work
from plmsearch_embedder.summary import summarise
from plmsearch_embedder.windows import Window, count_tokens, split_into_windows

DEFAULT_WORK_BYTES = WORK_MEMORY_MIB["embedder"] * MIB

# A new caller waits for the scan that is running, which favours small ones. Each pays a cost for every profile
# whatever its size, which favours large ones.
SCAN_TOKENS_PER_THREAD = 4_096


class Embedder:
    """An embedder serves many threads at once, whose sequences share batches. Weights load on first use.

    Parameters
    ----------
    models
        The models that callers may name by their fingerprints.
    hardware
        Where they run.
    threads
        The number of cores to use.
    pfam
        A HMMER file of Pfam profiles, if callers may ask for a scan.
    work_bytes
        The memory for outputs that are being made or wait to be read, over all calls.

    Attributes
    ----------
    gpu_lost
        A future that gets the error's message if the GPU fails for good. Every call fails from then on.
    """

    def __init__(
        self,
        models: Iterable[Model],
        hardware: Hardware,
        threads: int,
        pfam: Path | None = None,
        work_bytes: int = DEFAULT_WORK_BYTES,
    ) -> None:
        self.models = {model.fingerprint: model for model in models}
        self.hardware = hardware
        self.pfam = Pfam(pfam, threads) if pfam else None
        self._inference = Inference(self.models.values(), hardware, threads)
        self.gpu_lost = self._inference.gpu_lost
        self._admission = Admission(work_bytes)
        self._summarising = Lock()
        self._model_batcher: Batcher[Job, Window, ResidueOutputs] = Batcher(
            self._inference.prepare, attrgetter("tokens"), hardware.token_budget, hardware.batches_at_once, "model"
        )
        self._scan_batcher: Batcher[Pfam, str, tuple[str, ...]] = Batcher(
            attrgetter("scan"), count_tokens, SCAN_TOKENS_PER_THREAD * threads, name="pfam"
        )

    def warm(self) -> None:
        """Load every model and compile its kernels, so that the first call is as fast as any other."""
        for fingerprint in self.models:
            list(self.embed(fingerprint, ["MKV"]))

    def close(self) -> None:
        """Drop the queued work and stop the threads. If the GPU was lost, raise that error, to fail the program."""
        self._model_batcher.close()
        self._scan_batcher.close()
        self._inference.check_gpu()

    def embed(
        self, fingerprint: str, sequences: Sequence[str], *, states: bool = False, scan: bool = False
    ) -> Generator[Embedding, None, None]:
        """Yield the embeddings in order. Closing the generator, or the end of the current call, drops the work left.

        Parameters
        ----------
        fingerprint
            That of the model to use.
        sequences
            Clean sequences, as a `Record` holds them.
        states
            Whether to include the standardised states of the deepest layer that the model reads.
        scan
            Whether to include Pfam families, if the embedder has profiles.

        Raises
        ------
        OverloadError
            If other calls leave no room for the next sequence.
        UnavailableError
            If the GPU has failed for good.
        """
        job = Job(self._find_model(fingerprint), with_states=states)
        _check_sequences(sequences)
        tokens = sum(map(count_tokens, sequences))
        max_length = max(map(len, sequences), default=0)
        with self._admission.admit(tokens, job.embedding_bytes(max_length)) as account:
            submit = partial(self._submit, account, job, self.pfam if scan else None)
            read_ahead = ReadAhead(sequences, submit, account, job.bytes_per_residue)
            with CURRENT_CALL.get().stopping(read_ahead.cancel):
                for _ in range(len(sequences)):
                    yield self._assemble(job.model, read_ahead.take())

    def _find_model(self, fingerprint: str) -> Model:
        if fingerprint not in self.models:
            raise NotFoundError(
                f"the embedder has no model {fingerprint[:64]!r}; start it with the same --db or --model"
            )
        return self.models[fingerprint]

    def _submit(self, caller: Account, job: Job, pfam: Pfam | None, sequences: list[str]) -> list[Work]:
        """Queue the sequences' windows for the model and, given `pfam`, the sequences for a scan."""
        windows = [split_into_windows(sequence) for sequence in sequences]
        futures = iter(self._model_batcher.submit(caller, job, list(chain.from_iterable(windows))))
        scans: Sequence[Future[tuple[str, ...]] | None] = [None] * len(sequences)
        if pfam:
            scans = self._scan_batcher.submit(caller, pfam, sequences)
        return [
            Work(list(islice(futures, len(sequence_windows))), scan)
            for sequence_windows, scan in zip(windows, scans, strict=True)
        ]

    def _assemble(self, model: Model, finished: FinishedWork) -> Embedding:
        with self._summarising:  # this makes copies for which no room is reserved, so only one call does at a time
            outputs = ResidueOutputs.join(finished.windows)
            embedding = summarise(finished.sequence, outputs.directions, outputs.weights, outputs.points)
        return replace(embedding, states=outputs.states, families=finished.families)


def _check_sequences(sequences: Iterable[str]) -> None:
    for number, sequence in enumerate(sequences, 1):
        try:
            check_sequence(sequence)
        except InputError as error:
            raise InputError(f"sequence {number}: {error}") from None
