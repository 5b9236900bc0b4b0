"""The `plmsearch` command. Each command imports its libraries when it runs, so that `--help` is quick."""

import atexit
import gc
import logging
import os
import signal
import sys
from importlib.metadata import entry_points

import click

from plmsearch import __version__
from plmsearch.errors import RETRYABLE, PlmsearchError
from plmsearch_gateway.cli import align, database, embed, model, search, serve
from plmsearch_gateway.formats.text import printable


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 110})
@click.version_option(__version__, prog_name="plmsearch")
def cli() -> None:
    """Find a protein's remote homologs from its sequence.

    \b
    plmsearch search queries.fasta targets.fasta
    plmsearch createdb targets.fasta db && plmsearch search queries.fasta db
    """


def main() -> None:
    """Run a command. Whatever the user can put right is one line on standard error."""
    for command in (search.search, database.createdb, database.db, align.align, embed.embed, serve.serve, model.model):
        cli.add_command(command)
    for plugin in entry_points(group="plmsearch.commands"):
        cli.add_command(plugin.load())
    _log_to_stderr()
    # Collecting garbage among torch's and numba's objects would take a second, half of it on the way out.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it too leaves no partial file
    try:
        sys.exit(cli.main(prog_name="plmsearch", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except click.Abort:
        _fail("interrupted", 128 + signal.SIGINT)
    except PlmsearchError as error:
        _fail(str(error), os.EX_TEMPFAIL if isinstance(error, RETRYABLE) else 1)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error), 1)


def _log_to_stderr() -> None:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # its failures reach us as errors anyway
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("plmsearch: %(message)s"))
    handler.addFilter(lambda record: record.name.startswith(("plmsearch", "grpc")))
    logging.basicConfig(level=logging.INFO, handlers=[handler])


def _fail(message: str, status: int) -> None:
    click.echo(f"plmsearch: error: {printable(message)}", err=True)
    sys.exit(status)
