"""This module parses and resolves the addresses that the services listen on."""

import socket
from ipaddress import IPv6Address, ip_address
from typing import NamedTuple

from plmsearch.errors import InputError

LOOPBACK = "127.0.0.1"
PORTS = {"gateway": 7400, "embedder": 7401, "index": 7402, "aligner": 7403}
MAX_PORT = 2**16 - 1
METRICS_OFFSET = 100  # by default, a server's metrics are this many ports above it


class Address(NamedTuple):
    """A host, which is a name or an IP address, and a port."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        """Parse `HOST:PORT`. With no host, it is the loopback address."""
        host, _, port = text.rpartition(":")
        if not port.isdecimal() or int(port) > MAX_PORT or "/" in host:
            raise InputError(f"{text!r} is not HOST:PORT")
        return cls(host.strip("[]") or LOOPBACK, int(port))

    @classmethod
    def parse_all(cls, text: str) -> list["Address"]:
        """Parse addresses that have commas between them."""
        return [cls.parse(address.strip()) for address in text.split(",")]

    @property
    def is_loopback(self) -> bool:
        """Whether traffic to this address stays within the machine."""
        try:
            ip = ip_address(self.host)
        except ValueError:
            return self.host.lower() == "localhost"
        if isinstance(ip, IPv6Address) and ip.ipv4_mapped:  # Python sees to this itself only from 3.13
            return ip.ipv4_mapped.is_loopback
        return ip.is_loopback

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def for_metrics(self) -> "Address":
        """Return the default address for the metrics of a server that listens here. Port 0 is any free port."""
        port = self.port + METRICS_OFFSET
        if self.port == 0 or port > MAX_PORT:
            port = 0
        return Address(LOOPBACK, port)


def resolve(name: Address) -> set[Address]:
    """Return the IP addresses that a host's name stands for, each with the port of `name`."""
    entries = socket.getaddrinfo(name.host, name.port, type=socket.SOCK_STREAM)
    return {Address(str(socket_address[0]), name.port) for *_, socket_address in entries}
