from dataclasses import dataclass

import click
import pytest

from plmsearch.errors import InputError
from plmsearch.hits import SearchOptions
from plmsearch.options import option
from plmsearch_gateway.cli.flags import declared_flags


@dataclass(frozen=True, kw_only=True)
class MoreOptions(SearchOptions):
    max_domains: int = option(5, "Report this many domains.", "--max-domains", bounds=(1, 9))
    mask: bool = option(True, "Search low complexity too.", "--no-mask")


def parse(*arguments):
    received = []
    command = click.command("search")(declared_flags(MoreOptions)(lambda settings: received.append(settings)))
    command.main(arguments, standalone_mode=False)
    return received[0]


def test_with_no_flags_every_option_has_its_default():
    assert parse() == MoreOptions()


def test_a_new_field_is_a_new_flag():
    settings = parse("--max-domains", "2", "--no-mask", "--exhaustive", "--clans", "off", "-e", "1e-3")
    assert settings == MoreOptions(max_domains=2, mask=False, exhaustive=True, clans="off", evalue=1e-3)


def test_a_value_out_of_bounds_is_refused_by_the_name_of_its_flag():
    with pytest.raises(InputError, match="--max-domains must be from 1 to 9, not 10"):
        parse("--max-domains", "10")
