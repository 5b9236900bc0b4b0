"""Options that several commands share."""

import logging
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

import click

from plmsearch.columns import COLUMNS
from plmsearch.errors import InputError
from plmsearch.model.shipped import DEFAULT_MODEL, shipped_models
from plmsearch.rpc.addresses import Address
from plmsearch_gateway import formats

F = TypeVar("F", bound=Callable[..., Any])

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT = click.Path(readable=False, allow_dash=True, path_type=Path)


def address(*names: str, **settings: Any) -> Callable[[F], F]:
    return click.option(*names, type=Address.parse, metavar="HOST:PORT", **settings)


def _together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def _quieten(_: click.Context, __: click.Parameter, quiet: bool) -> None:
    if quiet:
        logging.getLogger().setLevel(logging.WARNING)


def _remember(context: click.Context, option: click.Parameter, value: object) -> None:
    context.meta[str(option.name)] = value


quiet = click.option("-q", "--quiet", is_flag=True, expose_value=False, callback=_quieten, help="Show no progress.")
_for_connect: dict[str, Any] = {"expose_value": False, "callback": _remember}
server = _together(
    click.option(
        "--server", metavar="HOST:PORT", help="Ask this gateway, instead of working here. Commas join several."
    ),
    click.option(
        "--ca", type=FILE, help="Reach it by TLS, trusting this authority.  [env: PLMSEARCH_CA]", **_for_connect
    ),
    click.option(
        "--token-file",
        type=FILE,
        help="Holds the bearer token.  [env, the token itself: PLMSEARCH_TOKEN]",
        **_for_connect,
    ),
    click.option(
        "--retries", type=click.IntRange(0), metavar="N", default=5, help="After overload or an outage.", **_for_connect
    ),
)
backbone = _together(
    click.option(
        "--backbone", metavar="NAME", help="Use the raw states of this ESM-2, ESM-1b or ProtT5, by hub name or folder."
    ),
    click.option("--layer", type=click.IntRange(1), metavar="N", help="Of --backbone.  [default: its last]"),
)
model = click.option(
    "--model", metavar="NAME", help=f"{', '.join(shipped_models())}, or a folder.  [default: {DEFAULT_MODEL}]"
)
hardware = _together(
    click.option("--device", metavar="D", help="cpu, cuda or cuda:N.  [default: cuda if there is one]"),
    click.option("--threads", type=click.IntRange(1), metavar="N", help="CPU threads.  [default: all cores]"),
)
pfam = click.option("--pfam", type=FILE, metavar="HMMFILE", help="Find Pfam families with these profiles.")
families = _together(
    pfam,
    click.option("--annotations", type=FILE, metavar="TABLE", help="Take Pfam families from a table of id and family."),
)
clan_table = click.option(
    "--clan-table", type=FILE, metavar="TSV", help="Pfam-A.clans.tsv, to group families into clans."
)
results = _together(
    click.option("-o", "--output", type=OUTPUT, default="-", help="Where the results go."),
    click.option(
        "--format", "format_name", type=click.Choice(formats.NAMES), default="m8", help="How they are written."
    ),
    click.option(
        "--format-output", metavar="COLUMNS", help=f"For m8 and jsonl, with commas between: {' '.join(COLUMNS)}."
    ),
)


def refuse(reason: str, **given: object) -> None:
    """Raise InputError if any of these options was given."""
    for name, value in given.items():
        if value is not None:
            raise InputError(f"--{name.replace('_', '-')} does not apply {reason}")


def require_extra(extra: str, *modules: str) -> None:
    for module in modules:
        if not find_spec(module):
            raise InputError(f"this needs {module}; install plmsearch with its `{extra}` extra")
