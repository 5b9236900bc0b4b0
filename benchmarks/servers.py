"""This module runs the four services, each in its own process on the loopback address."""

import json
import subprocess
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import psutil

from benchmarks.work import COMMAND
from plmsearch.database.database import Database


class Cluster(NamedTuple):
    """The address of a gateway, and the processes of all four services."""

    address: str
    processes: list[psutil.Process]


@contextmanager
def serving(database: Database) -> Iterator[Cluster]:
    """Yield a cluster that serves a database, once all of it is warm."""
    peer_options = []
    processes = []
    with ExitStack() as stack:
        for name in ("embedder", "index", "aligner"):
            address, process = stack.enter_context(_service(name, database))
            peer_options += [f"--{name}", address]
            processes.append(process)
        address, process = stack.enter_context(_service("gateway", database, peer_options))
        yield Cluster(address, [*processes, process])


@contextmanager
def _service(name: str, database: Database, options: Sequence[str] = ()) -> Iterator[tuple[str, psutil.Process]]:
    """Yield the address and the process of one warm service."""
    command = [*COMMAND, "serve", name, "--db", str(database.folder), "--listen", ":0", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process, ExitStack() as stack:
        stack.callback(process.kill)
        assert process.stderr
        address = _wait_until_ready(name, process.stderr)
        log_reader = threading.Thread(target=deque, args=[process.stderr, 0])  # a full pipe would stop the service
        log_reader.start()
        stack.callback(log_reader.join)
        stack.callback(process.terminate)
        yield address, psutil.Process(process.pid)


def _wait_until_ready(name: str, log: Iterable[str]) -> str:
    """Read a service's log until it is warm, and return the address that it listens on."""
    address = ""
    line = ""
    for line in log:
        entry: dict[str, str] = json.loads(line) if line.startswith("{") else {}
        address = entry.get("address", address)
        if entry.get("message") == "ready":
            return address
    raise RuntimeError(f"the {name} stopped before it was ready: {line.strip()}")
