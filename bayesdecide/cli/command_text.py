"""Writing out the command that is running, for the report to say how it was made."""

import shlex
from pathlib import Path

import click
from click.core import ParameterSource


def command_text(context: click.Context) -> str:
    """Write the command without folders or a scheduler's address, since a report is passed on."""
    words = ["bayesdecide", str(context.command.name)]
    for parameter in context.command.params:
        name = str(parameter.name)
        is_default = context.get_parameter_source(name) is ParameterSource.DEFAULT
        if not is_default and name != "dask":
            words += _words(parameter, context.params[name])
    return shlex.join(words)


def flag_words(flag: click.Parameter, is_on: bool) -> list[str]:
    """Return the word that turns a flag on or off, or none if it has no word for off."""
    return flag.opts[:1] if is_on else flag.secondary_opts[:1]


def _words(parameter: click.Parameter, value: object) -> list[str]:
    if isinstance(value, bool):
        return flag_words(parameter, value)
    if isinstance(parameter, click.Argument):
        return [_text(value)]
    occurrences = value if isinstance(value, tuple) else [value]  # a repeated option gives a tuple
    return [word for occurrence in occurrences for word in (parameter.opts[0], _text(occurrence))]


def _text(value: object) -> str:
    if isinstance(value, Path):
        return value.name
    if isinstance(value, list):
        return ",".join(map(str, value))
    return str(value)
