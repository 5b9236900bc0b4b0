"""Where the services listen."""

import socket
from ipaddress import ip_address
from typing import NamedTuple

from plmsearch.errors import InputError

LOOPBACK = "127.0.0.1"
PORTS = {"gateway": 7400, "embedder": 7401, "index": 7402, "aligner": 7403}
METRICS_OFFSET = 100


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        """`HOST:PORT`. With no host it is the loopback address."""
        host, _, port = text.rpartition(":")
        if not port.isdecimal() or int(port) >= 2**16 or "/" in host:
            raise InputError(f"{text!r} is not HOST:PORT")
        return cls(host.strip("[]") or LOOPBACK, int(port))

    @classmethod
    def parse_all(cls, text: str) -> list["Address"]:
        """With commas between."""
        return [cls.parse(each.strip()) for each in text.split(",")]

    @property
    def is_loopback(self) -> bool:
        try:
            return ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def for_metrics(self) -> "Address":
        """The default place for the metrics of a server at this address. Port 0 is any free port."""
        port = self.port + METRICS_OFFSET
        return Address(LOOPBACK, port if self.port and port < 2**16 else 0)


def resolve(name: Address) -> set[Address]:
    return {Address(str(entry[4][0]), name.port) for entry in socket.getaddrinfo(*name, type=socket.SOCK_STREAM)}
