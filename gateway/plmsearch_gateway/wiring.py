"""Puts services together. Each is imported only when it is first needed, as torch takes seconds."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any

from joblib import cpu_count

from plmsearch.database.catalogue import Catalogue, ShardAssignment
from plmsearch.database.database import Database
from plmsearch.model.backbone import Backbone
from plmsearch.model.model import Model
from plmsearch.rpc.addresses import Address
from plmsearch_gateway.build.parts import BuildWorkers
from plmsearch_gateway.embedding import StatesOf
from plmsearch_gateway.pipeline import Pipeline

if TYPE_CHECKING:
    from plmsearch.rpc.security import Tls
    from plmsearch.server.serving import Service
    from plmsearch_aligner.aligner import Aligner
    from plmsearch_embedder.embedder import Embedder
    from plmsearch_index.search import Index

SERVED_AT_ONCE, SERVED_AHEAD = 32, 8  # a gateway's queries: of all its calls, and of one


class Services(ExitStack):
    """The services as objects in this process. Leaving its `with` block stops their threads."""

    def __init__(
        self,
        models: Iterable[Model] = (),
        databases: Iterable[Database] = (),
        *,
        device: str | None = None,
        threads: int | None = None,
        pfam: Path | None = None,
        share: ShardAssignment | None = None,
    ) -> None:
        super().__init__()
        self.databases = Catalogue(databases, share)
        every = (*models, *(database.model for database in self.databases))
        self.models = list({model.fingerprint: model for model in every}.values())
        self._device, self._threads, self._pfam = device, threads or cpu_count(), pfam  # it heeds a container's limit

    @cached_property
    def embedder(self) -> "Embedder":
        from plmsearch_embedder.embedder import Embedder
        from plmsearch_embedder.hardware import Hardware

        embedder = Embedder(self.models, Hardware.choose(self._device), self._threads, self._pfam)
        self.callback(embedder.close)
        return embedder

    @cached_property
    def index(self) -> "Index":
        from plmsearch_index.search import Index

        return Index(self.databases)

    @cached_property
    def aligner(self) -> "Aligner":
        from plmsearch_aligner.aligner import Aligner

        aligner = Aligner(self.databases, self._threads)
        self.callback(aligner.close)
        return aligner

    @cached_property
    def pipeline(self) -> Pipeline:
        """For one caller. With more than one spare thread, they would only queue for the GIL."""
        services = (_Deferred(self, name) for name in ("embedder", "index", "aligner"))
        return self._pipeline(tuple(services), self._threads + 1, 6 * self._threads)

    @property
    def workers(self) -> BuildWorkers:
        """For building a database."""
        from plmsearch_index.cells import build_graphs

        return BuildWorkers(self.pipeline.embedder, partial(build_graphs, threads=self._threads))

    def states(self, backbone: Backbone, layer: int) -> StatesOf:
        from plmsearch_embedder.backbones.loading import hidden_states, load_encoder
        from plmsearch_embedder.hardware import Hardware

        hardware = Hardware.choose(self._device)
        hardware.claim_thread(self._threads)
        encoder = load_encoder(backbone, layer, hardware)
        return lambda sequences: (own[:, 0].half().numpy() for own in hidden_states(encoder, sequences, [layer]))

    def services(self, name: str, addresses: Mapping[str, Sequence[Address]], tls: "Tls | None") -> "list[Service]":
        """What `serve NAME` runs. A gateway on its own finds the others at `addresses`."""
        from plmsearch_gateway.server import service as gateway_service

        if name == "all":
            parts = [service for part in ("embedder", "index", "aligner") for service in self.services(part, {}, tls)]
            return [
                *parts,
                gateway_service(self._pipeline((self.embedder, self.index, self.aligner)), warm=lambda: None),
            ]
        if name != "gateway":
            return [import_module(f"plmsearch_{name}.server").service(getattr(self, name))]

        from plmsearch_gateway.remote.stubs import RemoteAligner, RemoteEmbedder, RemoteIndex

        remote = (
            RemoteEmbedder(addresses["embedder"], tls),
            RemoteIndex(addresses["index"], self.databases, tls),
            RemoteAligner(addresses["aligner"], self.databases, tls),
        )
        for replicas in remote:
            self.callback(replicas.close)

        def wait() -> None:
            for replicas in remote:
                replicas.wait()

        return [gateway_service(self._pipeline(remote), wait)]

    def _pipeline(
        self, services: tuple[Any, ...], at_once: int = SERVED_AT_ONCE, ahead: int = SERVED_AHEAD
    ) -> Pipeline:
        pool, (embedder, index, aligner) = ThreadPoolExecutor(at_once, "query"), services
        self.callback(pool.shutdown, wait=False, cancel_futures=True)
        return Pipeline(embedder, index, aligner, self.databases, self.models, pool, ahead)


class _Deferred:
    """Stands in for a service until it is needed. A search with stored queries never needs the embedder."""

    _starting = Lock()

    def __init__(self, local: Services, name: str) -> None:
        self._local, self._name = local, name

    def __getattr__(self, method: str) -> Any:
        with self._starting:
            return getattr(getattr(self._local, self._name), method)
