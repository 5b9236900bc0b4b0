"""This module runs a gRPC server with what all of ours have: TLS, health, reflection, metrics and a clean stop."""

import logging
import signal
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import grpc
from google.protobuf.descriptor import ServiceDescriptor
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection
from prometheus_client import disable_created_metrics, start_http_server

from plmsearch.errors import InputError
from plmsearch.rpc.addresses import Address
from plmsearch.rpc.security import Tokens
from plmsearch.server.guard import Guard
from plmsearch.server.limits import MAX_INNER_REQUEST_BYTES

log = logging.getLogger(__name__)

DRAIN_SECONDS = 25.0  # within the 30 that Kubernetes allows by default
LIVENESS = "liveness"  # a health name that is SERVING from start to end
SERVER_OPTIONS = {
    "grpc.so_reuseport": 0,  # with it, two servers would share a port and neither would know
    "grpc.http2.bdp_probe": 0,  # with it, a caller could send megabytes of a request that nobody has asked to read
    "grpc.http2.max_ping_strikes": 0,  # callers ping, to learn if we have frozen
    "grpc.keepalive_time_ms": 60_000,  # and we do, so that a vanished caller's work stops
    "grpc.max_connection_age_ms": 300_000,  # callers then look for new replicas; running calls go on
}


@dataclass(frozen=True)
class Service:
    """One of our gRPC services, ready to be served."""

    descriptor: ServiceDescriptor
    add_to: Callable[[grpc.Server], None]
    warm: Callable[[], None]  # returns once the first call would be as fast as any other
    max_request_bytes: int = MAX_INNER_REQUEST_BYTES


@dataclass(frozen=True)
class Listening:
    """Where a server listens, whom it admits, and how much it takes on."""

    address: Address
    metrics: Address
    health: Address | None  # for health alone and without TLS, which Kubernetes's probes cannot speak
    credentials: grpc.ServerCredentials | None
    tokens: Tokens | None
    max_calls: int
    work_bytes: int  # the memory that the calls' work shares


class Server:
    """A gRPC server of some services, with a second one for health probes.

    Attributes
    ----------
    addresses
        Once the server has started, where it listens: under "address" and, if there is one, "health".
    """

    def __init__(self, services: Sequence[Service], listening: Listening) -> None:
        self.addresses: dict[str, Address] = {}
        self._services = services
        self._listening = listening
        self._names = [service.descriptor.full_name for service in services]
        request_limits = {service.descriptor.full_name: service.max_request_bytes for service in services}
        self._guard = Guard(request_limits, listening.max_calls, listening.work_bytes, listening.tokens)
        self._health = health.HealthServicer()
        self._server = self._new_server(self._guard)
        self._probes = self._new_server(Guard({}, max_calls=1, work_bytes=0, tokens=None))
        for service in services:
            service.add_to(self._server)
        reflection.enable_server_reflection([*self._names, health.SERVICE_NAME, reflection.SERVICE_NAME], self._server)

    def start(self) -> None:
        """Listen, and tell callers to come back once the services are warm."""
        self._announce(health_pb2.HealthCheckResponse.NOT_SERVING)
        self._health.set(LIVENESS, health_pb2.HealthCheckResponse.SERVING)
        self.addresses["address"] = _bind(self._server, self._listening.address, self._listening.credentials)
        if self._listening.health:
            self.addresses["health"] = _bind(self._probes, self._listening.health, None)
        self._server.start()
        self._probes.start()

    def warm(self) -> None:
        """Warm the services, and then admit calls."""
        for service in self._services:
            service.warm()
        self._guard.warm.set()
        self._announce(health_pb2.HealthCheckResponse.SERVING)

    def wait(self) -> None:
        """Block until the server is stopped, or a signal interrupts."""
        self._server.wait_for_termination()

    def stop(self, drain_seconds: float) -> None:
        """Turn unready, and give running calls this long to finish."""
        self._announce(health_pb2.HealthCheckResponse.NOT_SERVING)
        self._server.stop(drain_seconds).wait()
        self._probes.stop(0).wait()

    def _new_server(self, guard: Guard) -> grpc.Server:
        options = SERVER_OPTIONS | {"grpc.max_receive_message_length": guard.max_message_bytes}
        threads = ThreadPoolExecutor(guard.thread_count, "call")
        server = grpc.server(threads, interceptors=[guard], options=list(options.items()))
        health_pb2_grpc.add_HealthServicer_to_server(self._health, server)
        return server

    def _announce(self, status: int) -> None:
        for name in (health.OVERALL_HEALTH, *self._names):
            self._health.set(name, status)


def serve(services: Sequence[Service], listening: Listening) -> None:
    """Serve until SIGTERM or SIGINT, and then let running calls finish. Call this from the main thread."""
    server = Server(services, listening)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    server.start()
    try:
        addresses = server.addresses | {"metrics": _serve_metrics(listening.metrics)}
        log.info("listening", extra={"fields": {name: str(address) for name, address in addresses.items()}})
        server.warm()
        log.info("ready")
        server.wait()
    except KeyboardInterrupt:
        log.info("stopping")
    finally:
        server.stop(DRAIN_SECONDS)


def _bind(server: grpc.Server, address: Address, credentials: grpc.ServerCredentials | None) -> Address:
    """Return the address with the port that was bound, which matters if it asked for port 0."""
    try:
        if credentials:
            return address._replace(port=server.add_secure_port(str(address), credentials))
        return address._replace(port=server.add_insecure_port(str(address)))
    except RuntimeError:
        raise InputError(f"cannot listen on {address}: the port is taken, or the host is not this machine") from None


def _serve_metrics(address: Address) -> Address:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    try:
        http_server, _ = start_http_server(address.port, address.host)
    except OSError as error:
        raise InputError(f"cannot serve metrics on {address}: {error.strerror}") from None
    return address._replace(port=http_server.server_port)
