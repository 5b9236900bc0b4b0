"""This module lets an option be declared once, as a field of `SearchOptions` or `AlignOptions`.

The command line's flag, the check of its value, its place in a request and the help of the Python
methods all follow from that declaration. Only the request's proto has to name it again.
"""

import dataclasses
import inspect
import textwrap
from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, Literal, ParamSpec, TypeVar, get_args, get_origin

from plmsearch.errors import InputError

T = TypeVar("T")
Options = TypeVar("Options")
Keywords = ParamSpec("Keywords")
Owner = TypeVar("Owner")
First = TypeVar("First")
Second = TypeVar("Second")

DOCSTRING_WIDTH = 100


@dataclasses.dataclass(frozen=True)
class Option:
    """An option, as every interface presents it."""

    name: str  # the keyword in Python
    type: Any
    default: Any
    help: str
    flags: tuple[str, ...]  # on the command line; none if the command decides the value itself
    bounds: tuple[float, float] | None  # the least and the greatest value
    proto_field: str

    @property
    def choices(self) -> tuple[str, ...]:
        """The words that the option accepts, or none if it is not a choice."""
        return get_args(self.type) if get_origin(self.type) is Literal else ()

    @property
    def is_negated(self) -> bool:
        """Whether the flag and the proto's field turn the option off, because it is on by default."""
        return self.default is True

    def check(self, value: Any) -> None:
        """Raise InputError unless the option accepts `value`."""
        if self.choices and value not in self.choices:
            raise InputError(f"{self.name} must be one of {', '.join(self.choices)}, not {value!r}")
        if self.bounds is None:
            return
        least, greatest = self.bounds
        if not least <= value <= greatest:
            allowed = f"{least:,} or more" if greatest == float("inf") else f"from {least:,} to {greatest:,}"
            raise InputError(f"{self.name} must be {allowed}, not {value}")


def option(default: T, help: str, *flags: str, bounds: tuple[float, float] | None = None, proto_field: str = "") -> T:
    """Declare a field of an options class. `proto_field` is needed only if the proto has another name for it."""
    details = {"help": help, "flags": flags, "bounds": bounds, "proto_field": proto_field}
    return dataclasses.field(default=default, metadata=details)


def declared_options(options_class: Any) -> list[Option]:
    """Return the options that an options class declares, in order."""
    options = []
    for field in dataclasses.fields(options_class):
        details = dict(field.metadata)
        details["proto_field"] = details["proto_field"] or field.name
        options.append(Option(field.name, field.type, field.default, **details))
    return options


def check_options(options: Any) -> None:
    """Raise InputError unless every value in an instance of an options class is allowed."""
    for declared in declared_options(options):
        declared.check(getattr(options, declared.name))


def options_as_keywords(
    options_class: Callable[Keywords, Options],
) -> Callable[[Callable[[Owner, First, Second, Options], T]], Callable[Concatenate[Owner, First, Second, Keywords], T]]:
    """Let the callers of a method pass its last parameter, `options`, as one keyword for each option.

    Type checkers and `help` see those keywords. Their descriptions replace `{options}` in the docstring.
    """
    declared = declared_options(options_class)

    def decorate(method: Callable[..., T]) -> Callable[..., T]:
        signature = inspect.signature(method)

        @wraps(method)
        def with_keywords(*arguments: Any, **keywords: Any) -> T:
            named = {name: keywords.pop(name) for name in signature.parameters if name in keywords}
            make_options: Callable[..., Options] = options_class
            return method(*arguments, **named, options=make_options(**keywords))

        leading = list(signature.parameters.values())[:-1]
        keywords = inspect.signature(options_class).parameters.values()
        vars(with_keywords)["__signature__"] = signature.replace(parameters=[*leading, *keywords])
        with_keywords.__doc__ = inspect.cleandoc(method.__doc__ or "").replace("{options}", _describe(declared))
        return with_keywords

    return decorate


def _describe(options: list[Option]) -> str:
    """Return the options as entries of a docstring's list of parameters."""
    lines = []
    for declared in options:
        kind = " or ".join(map(repr, declared.choices)) or declared.type.__name__
        lines.append(f"{declared.name} : {kind}, default {declared.default!r}")
        lines += textwrap.wrap(declared.help, DOCSTRING_WIDTH, initial_indent="    ", subsequent_indent="    ")
    return "\n".join(lines)
