"""This module declares the options that several commands share.

Each is a decorator for a command. Most pass plain parameters, named after their flags. Options that
belong together arrive as one dataclass, which `grouped` builds.
"""

import inspect
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from plmsearch.errors import InputError
from plmsearch.model.shipped import DEFAULT_MODEL, shipped_models
from plmsearch.rpc.addresses import Address

if TYPE_CHECKING:
    from plmsearch.client import Client

F = TypeVar("F", bound=Callable[..., Any])
CommandFunction = Callable[..., None]
Decorator = Callable[[CommandFunction], CommandFunction]

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT = click.Path(readable=False, allow_dash=True, path_type=Path)


def together(*options: Decorator) -> Decorator:
    """Return one decorator that adds all of `options` to a command, in this order."""

    def decorate(command: CommandFunction) -> CommandFunction:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def grouped(parameter: str, build: Callable[..., object], *options: Decorator, names: Sequence[str] = ()) -> Decorator:
    """Return a decorator that adds `options` to a command, and passes their values as one `parameter`.

    `build` makes that parameter's value. It is called with the options in `names`, or by default with
    those that its signature names.
    """
    names = names or list(inspect.signature(build).parameters)

    def decorate(command: CommandFunction) -> CommandFunction:
        @wraps(command)
        def with_group(**values: object) -> None:
            members = {name: values.pop(name) for name in names}
            values[parameter] = build(**members)
            command(**values)

        return together(*options)(with_group)

    return decorate


def address(*names: str, help: str) -> Decorator:
    """Return an option whose value is an `Address`."""
    return click.option(*names, type=Address.parse, metavar="HOST:PORT", help=help)


def refuse(reason: str, **given: object) -> None:
    """Raise InputError if any of these options was given, saying that it does not apply `reason`."""
    for name, value in given.items():
        if value is not None:
            raise InputError(f"--{name.replace('_', '-')} does not apply {reason}")


def require_extra(extra: str, *modules: str) -> None:
    """Raise InputError unless `modules`, which the package's `extra` installs, can be imported."""
    for module in modules:
        if not find_spec(module):
            raise InputError(f"this needs {module}; install plmsearch with its `{extra}` extra")


@dataclass(frozen=True)
class Gateway:
    """The gateway that `--server` names, with the options that say how to reach it."""

    address: str
    ca: Path | None
    token_file: Path | None
    retries: int

    def connect(self) -> "Client":
        """Return a client of the gateway, which the caller must close."""
        from plmsearch.client import Client
        from plmsearch.rpc.security import read_tokens

        tokens = read_tokens(self.token_file) if self.token_file else []
        return Client(self.address, ca=self.ca, token=tokens[0] if tokens else None, retries=self.retries)


def _gateway_if_named(server: str | None, ca: Path | None, token_file: Path | None, retries: int) -> Gateway | None:
    return Gateway(server, ca, token_file, retries) if server else None


def _show_only_warnings(_context: click.Context, _option: click.Parameter, quiet: bool) -> None:
    if quiet:
        logging.getLogger().setLevel(logging.WARNING)


# This passes `gateway: Gateway | None`, which is None when the work is to be done in this process.
gateway = grouped(
    "gateway",
    _gateway_if_named,
    click.option(
        "--server", metavar="HOST:PORT", help="Ask this gateway, instead of working here. Commas join several."
    ),
    click.option("--ca", type=FILE, help="Reach it by TLS, trusting this authority.  [env: PLMSEARCH_CA]"),
    click.option(
        "--token-file", type=FILE, help="Read the bearer token from this file.  [env, the token: PLMSEARCH_TOKEN]"
    ),
    click.option(
        "--retries",
        type=click.IntRange(0),
        metavar="N",
        default=5,
        help="Try again this often after overload or an outage.",
    ),
)
quiet = click.option(
    "-q", "--quiet", is_flag=True, expose_value=False, callback=_show_only_warnings, help="Show no progress."
)
skip_invalid = click.option(
    "--skip-invalid", is_flag=True, help="Skip FASTA records that are not valid proteins, with a warning."
)
backbone = together(
    click.option(
        "--backbone", metavar="NAME", help="Use the raw states of this ESM-2, ESM-1b or ProtT5, by hub name or folder."
    ),
    click.option("--layer", type=click.IntRange(1), metavar="N", help="The layer of --backbone.  [default: its last]"),
)
model = click.option(
    "--model", metavar="NAME", help=f"{', '.join(shipped_models())}, or a folder.  [default: {DEFAULT_MODEL}]"
)
hardware = together(
    click.option("--device", metavar="D", help="cpu, cuda or cuda:N.  [default: cuda if there is one]"),
    click.option("--threads", type=click.IntRange(1), metavar="N", help="CPU threads.  [default: all cores]"),
)
pfam = click.option("--pfam", type=FILE, metavar="HMMFILE", help="Find Pfam families with these profiles.")
families = together(
    pfam,
    click.option("--annotations", type=FILE, metavar="TABLE", help="Take Pfam families from a table of id and family."),
)
clan_table = click.option(
    "--clan-table", type=FILE, metavar="TSV", help="Pfam-A.clans.tsv, to group families into clans."
)
