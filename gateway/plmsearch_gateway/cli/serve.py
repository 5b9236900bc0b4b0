"""This module defines `plmsearch serve`, which runs one of the gRPC services or all of them."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click

from plmsearch.errors import InputError
from plmsearch.model.shipped import DEFAULT_MODEL
from plmsearch.rpc.addresses import LOOPBACK, METRICS_OFFSET, PORTS, Address
from plmsearch.server.limits import GATEWAY_CALLS, MIB, SERVICE_CALLS, WORK_MEMORY_MIB
from plmsearch_gateway.cli import options

if TYPE_CHECKING:
    from plmsearch.rpc.security import Tls
    from plmsearch.server.serving import Service
    from plmsearch_gateway.wiring import Services

PUBLIC_SERVICES = ("all", "gateway")  # users call these with a token; a gateway calls the others with a certificate
_DEFAULT_PORTS = ", ".join(f"{name} {port}" for name, port in PORTS.items())
_DEFAULT_MEMORY = ", ".join(f"{name} {size}" for name, size in WORK_MEMORY_MIB.items())


@dataclass(frozen=True)
class Peers:
    """The addresses at which a gateway finds the other services, as they were typed."""

    embedder: tuple[str, ...]
    index: tuple[str, ...]
    aligner: tuple[str, ...]


@dataclass(frozen=True)
class Security:
    """The options that say how a service and its callers prove who they are."""

    tls_cert: Path | None
    tls_key: Path | None
    tls_ca: Path | None
    tokens: Path | None
    insecure: bool

    def check(self, service: str, listen: Address) -> None:
        """Raise InputError if an option does not apply to this service, or if it would be open to the network."""
        is_public = service in PUBLIC_SERVICES
        if service == "all":
            reason = "to `serve all`, whose services share a process and so check no certificates; callers use --tokens"
            options.refuse(reason, tls_ca=self.tls_ca)
        if not is_public:
            options.refuse("unless the gateway is served", tokens=self.tokens)
        if not self.tls_cert:
            options.refuse("unless --tls-cert is given", tls_ca=self.tls_ca)
        authentication = self.tokens if is_public else self.tls_ca
        if not (listen.is_loopback or self.insecure or (self.tls_cert and authentication)):
            needed = f"--tls-cert, --tls-key and {'--tokens' if is_public else '--tls-ca'}"
            raise InputError(f"listening on {listen} needs TLS and authentication; give {needed}, or --insecure")


def _peer_option(name: str) -> options.Decorator:
    help = f"Where a gateway finds replicas of the {name}. Repeatable."
    return click.option(f"--{name}", metavar="HOST:PORT", multiple=True, help=help)


@click.command()
@click.argument("service", type=click.Choice(["all", *PORTS]))
@click.option("--db", type=Path, multiple=True, help="A database to serve, under its folder's name. Repeatable.")
@click.option("--model", multiple=True, metavar="NAME", help="A model for align, embed and createdb. Repeatable.")
@click.option("--shard", metavar="I/N", help="Hold only the shards whose number is I, modulo N.  [default: all]")
@options.address("--listen", help=f"Where to answer calls.  [default: {LOOPBACK}; {_DEFAULT_PORTS}]")
@options.address(
    "--metrics-listen", help=f"Where to serve metrics.  [default: {LOOPBACK}, {METRICS_OFFSET} ports above --listen]"
)
@options.address("--health-listen", help="Also answer health checks here, without TLS.")
@options.grouped("peers", Peers, _peer_option("embedder"), _peer_option("index"), _peer_option("aligner"))
@options.grouped(
    "security",
    Security,
    click.option("--tls-cert", type=options.FILE, help="Serve with TLS. A gateway also shows this to the others."),
    click.option("--tls-key", type=options.FILE, help="That certificate's key."),
    click.option("--tls-ca", type=options.FILE, help="Use mutual TLS between the services, trusting this authority."),
    click.option("--tokens", type=options.FILE, help="A gateway admits only these bearer tokens, one on each line."),
    click.option("--insecure", is_flag=True, help="Listen beyond loopback without TLS or authentication."),
)
@click.option(
    "--max-calls",
    type=click.IntRange(1),
    metavar="N",
    help=f"Refuse calls beyond this many at once.  [default: {GATEWAY_CALLS} at a gateway, else {SERVICE_CALLS}]",
)
@click.option(
    "--memory",
    type=click.IntRange(1),
    metavar="MIB",
    help=f"The memory that the work of all calls shares. Calls wait for their part.  [default: {_DEFAULT_MEMORY}]",
)
@options.pfam
@options.hardware
def serve(
    service: str,
    db: tuple[Path, ...],
    model: tuple[str, ...],
    shard: str | None,
    listen: Address | None,
    metrics_listen: Address | None,
    health_listen: Address | None,
    peers: Peers,
    security: Security,
    max_calls: int | None,
    memory: int | None,
    pfam: Path | None,
    device: str | None,
    threads: int | None,
) -> None:
    """Run a gRPC service, or all four in one process on the gateway's port.

    \b
    plmsearch serve all --db swissprot
    """
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")  # the model's idle threads leave the cores to other work sooner
    from plmsearch.database.catalogue import ShardAssignment
    from plmsearch.database.database import Database
    from plmsearch.model.model import Model
    from plmsearch.rpc.security import Tls, Tokens
    from plmsearch.server import serving
    from plmsearch.server.logs import JsonFormatter
    from plmsearch.server.memory import share_freed_memory_between_threads
    from plmsearch_gateway.wiring import Services

    share_freed_memory_between_threads()
    is_public = service in PUBLIC_SERVICES
    listen = listen or Address(LOOPBACK, PORTS["gateway" if is_public else service])
    _refuse_options_of_other_services(service, peers, shard, pfam, device)
    if service == "index" and not db:
        raise InputError("the index needs a database; give --db")
    security.check(service, listen)

    tls = Tls(security.tls_cert, security.tls_key, security.tls_ca)
    needs_certificates = security.tls_ca is not None and not is_public
    listening = serving.Listening(
        address=listen,
        metrics=metrics_listen or listen.for_metrics(),
        health=health_listen,
        credentials=tls.for_server(mutual=needs_certificates) if security.tls_cert else None,
        tokens=Tokens(security.tokens) if security.tokens else None,
        max_calls=max_calls or (GATEWAY_CALLS if is_public else SERVICE_CALLS),
        work_bytes=(memory or WORK_MEMORY_MIB[service]) * MIB,
    )
    models = [Model.load(name) for name in model]
    if not model and not db:
        models = [Model.load(DEFAULT_MODEL)]
    share = ShardAssignment.parse(shard) if shard else None
    logging.getLogger().handlers[0].setFormatter(JsonFormatter(service))
    embedder_bytes = listening.work_bytes if service == "embedder" else WORK_MEMORY_MIB["embedder"] * MIB
    with Services(
        models, map(Database, db), device=device, threads=threads, pfam=pfam, share=share, embedder_bytes=embedder_bytes
    ) as local:
        serving.serve(_grpc_services(local, service, peers, tls if security.tls_ca else None), listening)


def _refuse_options_of_other_services(
    service: str, peers: Peers, shard: str | None, pfam: Path | None, device: str | None
) -> None:
    if service != "gateway":
        options.refuse(
            "unless the gateway is served on its own",
            embedder=peers.embedder or None,
            index=peers.index or None,
            aligner=peers.aligner or None,
        )
    if service not in ("all", "embedder"):
        options.refuse("unless the embedder is served", pfam=pfam, device=device)
    if service not in ("index", "aligner"):
        options.refuse("unless an index or aligner is served on its own", shard=shard)


def _grpc_services(local: "Services", service: str, peers: Peers, peer_tls: "Tls | None") -> "list[Service]":
    """Return what `serve SERVICE` runs."""
    match service:
        case "embedder":
            return [local.embedder_service()]
        case "index":
            return [local.index_service()]
        case "aligner":
            return [local.aligner_service()]
        case "gateway":
            embedders = _addresses(peers.embedder, PORTS["embedder"])
            indexes = _addresses(peers.index, PORTS["index"])
            aligners = _addresses(peers.aligner, PORTS["aligner"])
            return [local.gateway_service(embedders, indexes, aligners, peer_tls)]
        case _:
            return local.all_services()


def _addresses(given: tuple[str, ...], default_port: int) -> list[Address]:
    return Address.parse_all(",".join(given)) if given else [Address(LOOPBACK, default_port)]
