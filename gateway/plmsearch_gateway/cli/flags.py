"""This module makes a command's flags from the fields of `SearchOptions` or `AlignOptions`."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial

import click

from plmsearch.options import Option, declared_options
from plmsearch_gateway.cli.options import Decorator, grouped


def declared_flags(
    options_class: Callable[..., object], *, notes: Mapping[str, str] | None = None, numbered: Collection[str] = ()
) -> Decorator:
    """Return a decorator that gives a command the flags of an options class, and passes it `settings`.

    Parameters
    ----------
    options_class
        The class of `settings`. A field that declares no flag keeps its default.
    notes
        Sentences to add to the help of some options, by the name of their field.
    numbered
        The fields whose choices can also be given by their number, counted from 0.
    """
    notes = notes or {}
    declared = [option for option in declared_options(options_class) if option.flags]
    flags = [_flag(option, notes.get(option.name, ""), option.name in numbered) for option in declared]
    return grouped("settings", options_class, *flags, names=[option.name for option in declared])


def _flag(option: Option, note: str, is_numbered: bool) -> Decorator:
    flag = partial(click.option, *option.flags, option.name, help=f"{option.help} {note}".strip())
    if option.is_negated:
        return flag(is_flag=True, callback=lambda _context, _flag, is_given: not is_given)
    if option.type is bool:
        return flag(is_flag=True)
    if option.choices:
        meanings = {choice: choice for choice in option.choices}
        if is_numbered:
            meanings |= {str(number): choice for number, choice in enumerate(option.choices)}
        words = click.Choice(list(meanings))
        return flag(type=words, default=option.default, callback=lambda _context, _flag, word: meanings[word])
    return flag(
        type=option.type,
        default=option.default,
        show_default=option.default != "",
        callback=lambda _context, _flag, value: _checked(option, value),
    )


def _checked(option: Option, value: object) -> object:
    """Return `value` if the option accepts it. Otherwise the error names the flag, and not Python's keyword."""
    replace(option, name=option.flags[-1]).check(value)
    return value
