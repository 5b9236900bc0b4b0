"""This module writes the command's notes, warnings and errors to standard error, a line for each."""

import logging
import os

import click

from plmsearch_gateway.formats.text import printable


def log_to_stderr() -> None:
    """Send the log of plmsearch and of gRPC's Python side to standard error, and drop other libraries'."""
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # the failures of gRPC's core reach us as errors anyway
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("plmsearch: %(message)s"))
    handler.addFilter(lambda record: record.name.startswith(("plmsearch", "grpc")))
    logging.basicConfig(level=logging.INFO, handlers=[handler])


def print_error(message: str) -> None:
    """Write the line that says why the command failed."""
    click.echo(f"plmsearch: error: {printable(message)}", err=True)
