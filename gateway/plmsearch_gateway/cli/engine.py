"""This module decides what does a command's work: a gateway, or the services in this process."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from plmsearch.errors import InputError
from plmsearch.model.shipped import DEFAULT_MODEL
from plmsearch_gateway.cli import options

if TYPE_CHECKING:
    from plmsearch.client import Client
    from plmsearch.model.backbone import Backbone
    from plmsearch_gateway.pipeline import Pipeline


@dataclass(frozen=True)
class BackboneOptions:
    """The values of `--backbone` and `--layer`, which ask for the raw states of a language model."""

    backbone: str | None
    layer: int | None

    def resolve(self) -> "tuple[Backbone, int] | None":
        """Return the backbone, pinned to one version, and the layer to read. Return None if none was named."""
        from plmsearch.model.backbone import Backbone

        if not self.backbone:
            if self.layer:
                raise InputError("--layer needs --backbone")
            return None
        backbone = Backbone(self.backbone).pinned()
        return backbone, self.layer or backbone.depth()


@dataclass(frozen=True)
class EngineOptions:
    """The options that say where the work is done, and with which model."""

    gateway: options.Gateway | None  # None means in this process
    model: str | None
    device: str | None
    threads: int | None

    @property
    def model_to_request(self) -> str:
        """The model's name in a request. It is empty in this process, where only that model is loaded."""
        return self.model if self.gateway and self.model else ""


backbone_options = options.grouped("raw_states", BackboneOptions, options.backbone)
engine_options = options.grouped("engine", EngineOptions, options.gateway, options.model, options.hardware)


@contextmanager
def start_engine(engine: EngineOptions, raw_states: BackboneOptions) -> "Iterator[Client | Pipeline]":
    """Yield the object whose `align` and `embed` methods do the work, and stop it afterwards."""
    if engine.gateway:
        options.refuse("with --server", device=engine.device, threads=engine.threads, **vars(raw_states))
        with engine.gateway.connect() as client:
            yield client
        return

    from plmsearch.model.model import Model
    from plmsearch_gateway.embedding import RawStatesEmbedder
    from plmsearch_gateway.wiring import Services

    model = Model.load(engine.model or DEFAULT_MODEL)
    with Services([model], device=engine.device, threads=engine.threads) as services:
        pipeline = services.pipeline
        backbone_and_layer = raw_states.resolve()
        if backbone_and_layer:
            embedder = RawStatesEmbedder(services.embedder, services.states(*backbone_and_layer))
            pipeline = replace(pipeline, embedder=embedder)
        yield pipeline
