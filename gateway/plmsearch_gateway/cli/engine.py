"""Who does the work: a gateway, or this process."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

import click

from plmsearch.errors import InputError
from plmsearch.model.shipped import DEFAULT_MODEL
from plmsearch_gateway.cli.options import refuse

if TYPE_CHECKING:
    from plmsearch.client import Client
    from plmsearch.model.backbone import Backbone
    from plmsearch_gateway.pipeline import Pipeline


def connect(server: str) -> "Client":
    """With the options that came with --server."""
    from plmsearch.client import Client
    from plmsearch.rpc.security import read_tokens

    given = click.get_current_context().meta
    tokens = read_tokens(given["token_file"]) if given["token_file"] else []
    return Client(server, ca=given["ca"], token=next(iter(tokens), None), retries=given["retries"])


def raw_backbone(backbone: str | None, layer: int | None) -> "tuple[Backbone, int] | None":
    from plmsearch.model.backbone import Backbone

    if not backbone:
        if layer:
            raise InputError("--layer needs --backbone")
        return None
    pinned = Backbone(backbone).pinned()
    return pinned, layer or pinned.depth()


@contextmanager
def engine(
    server: str | None,
    model: str | None,
    device: str | None,
    threads: int | None,
    backbone: str | None,
    layer: int | None,
) -> "Iterator[tuple[Client | Pipeline, str]]":
    """For `align` and `embed`: the engine, and the name that it knows the model by."""
    if server:
        refuse("with --server", device=device, threads=threads, backbone=backbone, layer=layer)
        with connect(server) as client:
            yield client, model or ""
    else:
        from plmsearch.model.model import Model
        from plmsearch_gateway.embedding import RawStatesEmbedder
        from plmsearch_gateway.wiring import Services

        with Services([Model.load(model or DEFAULT_MODEL)], device=device, threads=threads) as local:
            raw = raw_backbone(backbone, layer)
            yield (
                replace(local.pipeline, embedder=RawStatesEmbedder(local.embedder, local.states(*raw)))
                if raw
                else local.pipeline,
                "",
            )
