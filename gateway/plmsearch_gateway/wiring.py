"""This module puts the services together, for work in this process and for `plmsearch serve`.

A service is imported only when it is first needed, because torch takes seconds, and because a
gateway's image has none of the others' libraries.
"""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from joblib import cpu_count
from numpy.typing import NDArray

from plmsearch import contracts
from plmsearch.database.catalogue import Catalogue, ShardAssignment
from plmsearch.database.database import Database
from plmsearch.model.backbone import Backbone
from plmsearch.model.model import Model
from plmsearch.rpc.addresses import Address
from plmsearch.server.limits import MIB, WORK_MEMORY_MIB
from plmsearch_gateway.build.parts import BuildWorkers
from plmsearch_gateway.embedding import LazyEmbedder, StatesOf
from plmsearch_gateway.pipeline import Pipeline

if TYPE_CHECKING:
    from plmsearch.rpc.security import Tls
    from plmsearch.server.serving import Service
    from plmsearch_aligner.aligner import Aligner
    from plmsearch_embedder.embedder import Embedder
    from plmsearch_index.search import Index

GATEWAY_QUERY_THREADS = 32  # the queries that a gateway runs at once, of all its calls
GATEWAY_QUERIES_AHEAD = 8  # those of one call, so that a bulk job leaves threads for others
LOCAL_QUERIES_AHEAD_PER_THREAD = 6


class Services(ExitStack):
    """The services as objects in this process. Leaving its `with` block stops their threads.

    Parameters
    ----------
    models
        The models to embed with, besides those of the databases. The first is the default.
    databases
        The databases to search.
    device
        "cpu", "cuda" or "cuda:N". The default is a GPU if there is one.
    threads
        The number of CPU threads. The default is all cores, or a container's limit.
    pfam
        A file of Pfam profiles, with which the embedder finds proteins' families.
    share
        The shards that the index and the aligner hold. The default is all of them.
    embedder_bytes
        The memory for the embeddings that are being made, or that wait for their callers.

    Examples
    --------
    >>> with Services(databases=[Database("examples")]) as services:
    ...     results = list(services.pipeline.search(Fasta("queries.fasta"), "examples"))
    """

    def __init__(
        self,
        models: Iterable[Model] = (),
        databases: Iterable[Database] = (),
        *,
        device: str | None = None,
        threads: int | None = None,
        pfam: Path | None = None,
        share: ShardAssignment | None = None,
        embedder_bytes: int = WORK_MEMORY_MIB["embedder"] * MIB,
    ) -> None:
        super().__init__()
        self.databases = Catalogue(databases, share)
        all_models = [*models, *(database.model for database in self.databases)]
        self.models = list({model.fingerprint: model for model in all_models}.values())
        self._device = device
        self._threads: int = threads or cpu_count()
        self._pfam = pfam
        self._embedder_bytes = embedder_bytes

    @cached_property
    def embedder(self) -> "Embedder":
        """The embedder, which imports torch."""
        from plmsearch_embedder.embedder import Embedder
        from plmsearch_embedder.hardware import Hardware

        embedder = Embedder(self.models, Hardware.choose(self._device), self._threads, self._pfam, self._embedder_bytes)
        self.callback(embedder.close)
        return embedder

    @cached_property
    def index(self) -> "Index":
        """The index, which loads a shard when it is first searched."""
        from plmsearch_index.search import Index

        return Index(self.databases)

    @cached_property
    def aligner(self) -> "Aligner":
        """The aligner, which has threads of its own."""
        from plmsearch_aligner.aligner import Aligner

        aligner = Aligner(self.databases, self._threads)
        self.callback(aligner.close)
        return aligner

    @cached_property
    def pipeline(self) -> Pipeline:
        """The pipeline for one caller. It starts the embedder only if there is something to embed."""
        return self._new_pipeline(
            LazyEmbedder(lambda: self.embedder),
            self.index,
            self.aligner,
            threads=self._threads + 1,  # more spare threads would only queue for the GIL
            ahead=LOCAL_QUERIES_AHEAD_PER_THREAD * self._threads,
        )

    @property
    def workers(self) -> BuildWorkers:
        """What builds a database in this process. A wrong device or profile shows here, before anything is written."""
        return self.workers_with(self.embedder)

    def workers_with(self, embedder: contracts.Embedder) -> BuildWorkers:
        """Return what builds a database with another embedder, such as a gateway's."""
        from plmsearch_index.cells import build_graphs

        return BuildWorkers(embedder, partial(build_graphs, threads=self._threads))

    def states(self, backbone: Backbone, layer: int) -> StatesOf:
        """Load any backbone, and return a function from sequences to their raw states at `layer`."""
        from plmsearch_embedder.backbones.loading import hidden_states, load_encoder
        from plmsearch_embedder.hardware import Hardware

        hardware = Hardware.choose(self._device)
        hardware.claim_thread(self._threads)
        encoder = load_encoder(backbone, layer, hardware)

        def states_of(sequences: Iterable[str]) -> Iterator[NDArray[np.float16]]:
            for states in hidden_states(encoder, sequences, [layer]):  # [residues, layers, width]
                yield states[:, 0].half().numpy()

        return states_of

    def embedder_service(self) -> "Service":
        """Return the embedder as a gRPC service."""
        from plmsearch_embedder.server import service

        return service(self.embedder)

    def index_service(self) -> "Service":
        """Return the index as a gRPC service."""
        from plmsearch_index.server import service

        return service(self.index)

    def aligner_service(self) -> "Service":
        """Return the aligner as a gRPC service."""
        from plmsearch_aligner.server import service

        return service(self.aligner)

    def all_services(self) -> "list[Service]":
        """Return all four gRPC services. The gateway calls the other three directly."""
        from plmsearch_gateway.server import service

        inner_services = [self.embedder_service(), self.index_service(), self.aligner_service()]
        pipeline = self._new_pipeline(self.embedder, self.index, self.aligner)
        return [*inner_services, service(pipeline, warm=lambda: None, hosts_services=True)]

    def gateway_service(
        self, embedders: Sequence[Address], indexes: Sequence[Address], aligners: Sequence[Address], tls: "Tls | None"
    ) -> "Service":
        """Return a gateway that calls the replicas at these addresses. It is warm once every shard has answered."""
        from plmsearch_gateway.remote.stubs import RemoteAligner, RemoteEmbedder, RemoteIndex
        from plmsearch_gateway.server import service

        embedder = RemoteEmbedder(embedders, tls)
        self.callback(embedder.close)
        index = RemoteIndex(indexes, self.databases, tls)
        self.callback(index.close)
        aligner = RemoteAligner(aligners, self.databases, tls)
        self.callback(aligner.close)

        def wait_for_replicas() -> None:
            embedder.wait()
            index.wait()
            aligner.wait()

        return service(self._new_pipeline(embedder, index, aligner), wait_for_replicas)

    def _new_pipeline(
        self,
        embedder: contracts.Embedder,
        index: contracts.Index,
        aligner: contracts.Aligner,
        threads: int = GATEWAY_QUERY_THREADS,
        ahead: int = GATEWAY_QUERIES_AHEAD,
    ) -> Pipeline:
        pool = ThreadPoolExecutor(threads, "query")
        self.callback(pool.shutdown, wait=False, cancel_futures=True)
        return Pipeline(embedder, index, aligner, self.databases, self.models, pool, ahead)
