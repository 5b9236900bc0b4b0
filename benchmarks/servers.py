"""The four services, each in its own process on loopback."""

import json
import subprocess
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import psutil

from benchmarks.work import COMMAND
from plmsearch.database.database import Database


@contextmanager
def serving(database: Database) -> Iterator[tuple[str, list[psutil.Process]]]:
    """The gateway's address once all are warm, and the processes."""
    peers, processes = [], []
    with ExitStack() as stack:
        for name in ("embedder", "index", "aligner", "gateway"):
            command = [*COMMAND, "serve", name, "--db", database.folder, "--listen", ":0", *peers * (name == "gateway")]
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
            stack.callback(process.kill)
            processes.append(psutil.Process(process.pid))
            peers += [f"--{name}", address := json.loads(process.stderr.readline())["address"]]
            next(line for line in process.stderr if json.loads(line)["message"] == "ready")
            (reader := threading.Thread(target=all, args=[process.stderr])).start()  # a full pipe would stop it
            stack.callback(reader.join)
            stack.callback(process.terminate)
        yield address, processes
