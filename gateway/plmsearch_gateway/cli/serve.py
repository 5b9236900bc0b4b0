"""`plmsearch serve`."""

import logging
import os
from pathlib import Path

import click

from plmsearch.errors import InputError
from plmsearch.model.shipped import DEFAULT_MODEL
from plmsearch.rpc.addresses import LOOPBACK, METRICS_OFFSET, PORTS, Address
from plmsearch.server.limits import GATEWAY_CALLS, SERVICE_CALLS
from plmsearch_gateway.cli import options

_PORTS = ", ".join(f"{name} {port}" for name, port in PORTS.items())


@click.command()
@click.argument("service", type=click.Choice(["all", *PORTS]))
@click.option("--db", type=Path, multiple=True, help="A database to serve, under its folder's name. Repeatable.")
@click.option("--model", multiple=True, metavar="NAME", help="A model for align, embed and createdb. Repeatable.")
@click.option("--shard", metavar="I/N", help="Hold only the shards whose number is I, modulo N.  [default: all]")
@options.address("--listen", help=f"[default: {LOOPBACK}; {_PORTS}]")
@options.address("--metrics-listen", help=f"[default: {LOOPBACK}, {METRICS_OFFSET} ports above --listen]")
@options.address("--health-listen", help="Also answer health checks here, without TLS.")
@click.option("--embedder", metavar="HOST:PORT", multiple=True, help="Where a gateway finds replicas. Repeatable.")
@click.option("--index", metavar="HOST:PORT", multiple=True, help="Likewise.")
@click.option("--aligner", metavar="HOST:PORT", multiple=True, help="Likewise.")
@click.option("--tls-cert", type=options.FILE, help="Serve with TLS. A gateway also shows this to the other services.")
@click.option("--tls-key", type=options.FILE, help="That certificate's key.")
@click.option("--tls-ca", type=options.FILE, help="Use mutual TLS between the services, trusting this authority.")
@click.option("--tokens", type=options.FILE, help="A gateway admits only these bearer tokens, one on each line.")
@click.option("--insecure", is_flag=True, help="Listen beyond loopback without TLS or authentication.")
@click.option(
    "--max-calls",
    type=click.IntRange(1),
    metavar="N",
    help=f"Refuse calls beyond this many at once.  [default: {GATEWAY_CALLS} at a gateway, else {SERVICE_CALLS}]",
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
    tls_cert: Path | None,
    tls_key: Path | None,
    tls_ca: Path | None,
    tokens: Path | None,
    insecure: bool,
    max_calls: int | None,
    pfam: Path | None,
    device: str | None,
    threads: int | None,
    **peers: tuple[str, ...],
) -> None:
    """Run a gRPC service, or all four in one process on the gateway's port."""
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")  # the model's idle threads leave the cores to other work sooner
    from plmsearch.database.catalogue import ShardAssignment
    from plmsearch.database.database import Database
    from plmsearch.model.model import Model
    from plmsearch.rpc.security import Tls, Tokens
    from plmsearch.server import serving
    from plmsearch.server.logs import JsonFormatter
    from plmsearch_gateway.wiring import Services

    is_public, listen = service in ("all", "gateway"), listen or Address(LOOPBACK, PORTS.get(service, PORTS["gateway"]))
    for applies, reason, given in (
        (service == "gateway", "the gateway is served on its own", {name: own or None for name, own in peers.items()}),
        (service in ("all", "embedder"), "the embedder is served", {"pfam": pfam, "device": device}),
        (service in ("index", "aligner"), "an index or aligner is served on its own", {"shard": shard}),
        (service != "all", "a service is served on its own", {"tls_ca": tls_ca}),
        (is_public, "the gateway is served", {"tokens": tokens}),
        (tls_cert, "--tls-cert is given", {"tls_ca": tls_ca}),
    ):
        if not applies:
            options.refuse(f"unless {reason}", **given)
    if service == "index" and not db:
        raise InputError("the index needs a database; give --db")
    if not (listen.is_loopback or insecure or (tls_cert and (tokens if is_public else tls_ca))):
        needed = f"--tls-cert, --tls-key and {'--tokens' if is_public else '--tls-ca'}"
        raise InputError(f"listening on {listen} needs TLS and authentication; give {needed}, or --insecure")

    tls = Tls(tls_cert, tls_key, tls_ca)
    listening = serving.Listening(
        listen,
        metrics_listen or listen.for_metrics(),
        health_listen,
        tls.for_server(mutual=bool(tls_ca) and not is_public) if tls_cert else None,
        Tokens(tokens) if tokens else None,
        max_calls or (GATEWAY_CALLS if is_public else SERVICE_CALLS),
    )
    models = [Model.load(name) for name in model or (() if db else [DEFAULT_MODEL])]
    addresses = {name: Address.parse_all(",".join(own) or f":{PORTS[name]}") for name, own in peers.items()}
    logging.getLogger().handlers[0].setFormatter(JsonFormatter(service))
    share = ShardAssignment.parse(shard) if shard else None
    with Services(models, map(Database, db), device=device, threads=threads, pfam=pfam, share=share) as local:
        serving.serve(local.services(service, addresses, tls if tls_ca else None), listening)
