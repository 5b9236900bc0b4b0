"""This package is the `plmsearch` command.

Each command imports its libraries when it runs, so that `--help` is quick.
"""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Sequence
from importlib.metadata import entry_points

import click

from plmsearch import __version__
from plmsearch.errors import RETRYABLE, PlmsearchError
from plmsearch_gateway.cli import align, database, embed, model, search, serve
from plmsearch_gateway.cli.messages import log_to_stderr, print_error
from plmsearch_gateway.cli.standard_output import print_through_standard_output

EXIT_FAILURE = 1  # click gives 2 to a command line that it cannot parse
EXIT_TRY_AGAIN = os.EX_TEMPFAIL  # 75
EXIT_INTERRUPTED = 128 + signal.SIGINT  # as a shell reports it

# At Python's own threshold, collecting garbage among torch's and numba's objects takes half a second.
GARBAGE_THRESHOLD = 50_000

HELP = """Find a protein's remote homologs from its sequence.

\b
plmsearch search queries.fasta targets.fasta
plmsearch createdb targets.fasta db && plmsearch search queries.fasta db
"""


def main() -> None:
    """Set this process up, run the command that its arguments name, and exit."""
    log_to_stderr()
    print_through_standard_output()
    gc.set_threshold(GARBAGE_THRESHOLD)
    atexit.register(gc.freeze)  # a last collection, on the way out, would take another half second
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that, like Ctrl-C, it leaves no partial file
    sys.exit(run(sys.argv[1:]))


def run(arguments: Sequence[str]) -> int:
    """Run a command, and return its exit status. Whatever the user can put right is one line on standard error."""
    try:
        return all_commands().main(arguments, prog_name="plmsearch", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.ClickException as error:
        print_error(error.format_message())
        return error.exit_code
    except click.Abort:
        print_error("interrupted")
        return EXIT_INTERRUPTED
    except PlmsearchError as error:
        print_error(str(error))
        return EXIT_TRY_AGAIN if isinstance(error, RETRYABLE) else EXIT_FAILURE
    except OSError as error:
        reason = error.strerror or str(error)
        print_error(f"{error.filename}: {reason}" if error.filename else reason)
        return EXIT_FAILURE


def all_commands() -> click.Group:
    """Return the group of all commands, with those that other packages add through entry points."""
    commands = [search.search, database.createdb, database.db, align.align, embed.embed, serve.serve, model.model]
    commands += [plugin.load() for plugin in entry_points(group="plmsearch.commands")]
    settings = {"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 110}
    group = click.Group("plmsearch", commands, help=HELP, context_settings=settings)
    return click.version_option(__version__, prog_name="plmsearch")(group)
