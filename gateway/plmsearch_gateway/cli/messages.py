"""This module writes the command's notes, warnings and errors to standard error, a line for each."""

import logging
import os

import click

from plmsearch.runtime.terminal import printable


class PrintableFormatter(logging.Formatter):
    """A formatter that keeps each message on one line, and keeps the terminal escapes in users' ids out of it."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))

    def format(self, record: logging.LogRecord) -> str:
        lines = super().format(record).split("\n")  # there are several if a traceback follows the message
        return "\n".join(map(printable, lines))


def log_to_stderr() -> None:
    """Send the log of plmsearch and of gRPC's Python side to standard error, and drop other libraries'."""
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # the failures of gRPC's core reach us as errors anyway
    handler = logging.StreamHandler()
    handler.setFormatter(PrintableFormatter("plmsearch: %(message)s"))
    handler.addFilter(lambda record: record.name.startswith(("plmsearch", "grpc")))
    logging.basicConfig(level=logging.INFO, handlers=[handler])


def print_error(message: str) -> None:
    """Write the line that says why the command failed."""
    click.echo(f"plmsearch: error: {printable(message)}", err=True)
