"""What every gRPC server here has: TLS, health, reflection, metrics and a clean stop."""

import logging
import signal
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import grpc
from google.protobuf.descriptor import ServiceDescriptor
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection
from prometheus_client import disable_created_metrics, start_http_server

from plmsearch.errors import InputError
from plmsearch.rpc.addresses import Address
from plmsearch.rpc.security import Tokens
from plmsearch.server.guard import Guard
from plmsearch.server.limits import MAX_REQUEST_BYTES

log = logging.getLogger(__name__)

SPARE_THREADS = 32  # so that a full server still answers health checks, and refuses at once
DRAIN_SECONDS = 25.0  # within the 30 that Kubernetes allows by default
LIVENESS = "liveness"  # a health name that is SERVING from start to end
SERVER_OPTIONS = {
    "grpc.so_reuseport": 0,  # with it, two servers would share a port and neither would know
    "grpc.max_receive_message_length": MAX_REQUEST_BYTES,
    "grpc.http2.max_ping_strikes": 0,  # callers ping, to learn if we have frozen
    "grpc.keepalive_time_ms": 60_000,  # and we do, so that a vanished caller's work stops
    "grpc.max_connection_age_ms": 300_000,  # callers then look for new replicas; running calls go on
}


@dataclass(frozen=True)
class Service:
    descriptor: ServiceDescriptor
    add_to: Callable[[grpc.Server], None]
    warm: Callable[[], None]  # returns once the first call would be as fast as any other


@dataclass(frozen=True)
class Listening:
    address: Address
    metrics: Address
    health: Address | None  # health alone and without TLS, which Kubernetes's probes cannot speak
    credentials: grpc.ServerCredentials | None
    tokens: Tokens | None
    max_calls: int


def serve(services: Sequence[Service], listening: Listening) -> None:
    """Serve until SIGTERM or SIGINT, then let running calls finish. Call it from the main thread."""
    guard, status = Guard(listening.max_calls, listening.tokens), health.HealthServicer()
    names = [service.descriptor.full_name for service in services]

    def announce(state: Any) -> None:
        for name in ("", *names):
            status.set(name, state)

    options = list(SERVER_OPTIONS.items())
    server = grpc.server(ThreadPoolExecutor(listening.max_calls + SPARE_THREADS), interceptors=[guard], options=options)
    probes = grpc.server(ThreadPoolExecutor(2), options=options)
    for service in services:
        service.add_to(server)
    for each in (server, probes):
        health_pb2_grpc.add_HealthServicer_to_server(status, each)
    reflection.enable_server_reflection([*names, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    announce(health_pb2.HealthCheckResponse.NOT_SERVING)
    status.set(LIVENESS, health_pb2.HealthCheckResponse.SERVING)

    bound = {
        "address": _bind(server, listening.address, listening.credentials),
        "metrics": _serve_metrics(listening.metrics),
    }
    if listening.health:
        bound["health"] = _bind(probes, listening.health, None)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    server.start()
    probes.start()
    try:
        log.info("listening", extra={"fields": {name: str(address) for name, address in bound.items()}})
        for service in services:
            service.warm()
        guard.warm.set()
        announce(health_pb2.HealthCheckResponse.SERVING)
        log.info("ready")
        server.wait_for_termination()
    except KeyboardInterrupt:
        log.info("stopping")
    finally:
        announce(health_pb2.HealthCheckResponse.NOT_SERVING)
        server.stop(DRAIN_SECONDS).wait()
        probes.stop(0).wait()


def _bind(server: grpc.Server, address: Address, credentials: grpc.ServerCredentials | None) -> Address:
    try:
        port = (
            server.add_secure_port(str(address), credentials) if credentials else server.add_insecure_port(str(address))
        )
    except RuntimeError:
        raise InputError(f"cannot listen on {address}: the port is taken, or the host is not this machine") from None
    return address._replace(port=port)


def _serve_metrics(address: Address) -> Address:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    try:
        return address._replace(port=start_http_server(address.port, address.host)[0].server_port)
    except OSError as error:
        raise InputError(f"cannot serve metrics on {address}: {error.strerror}") from None
