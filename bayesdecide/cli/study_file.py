"""A study file: a command's options in TOML, written before any fitting so that it can be reviewed."""

import tomllib
from collections.abc import Mapping
from pathlib import Path

import click

from bayesdecide.cli.command_text import flag_words
from bayesdecide.errors import InputError

SECTIONS = ("data", "actions", "utility", "rule", "constraints", "priors", "report")
COMMANDS = ("decide", "evaluate", "sensitivity", "information", "simulate")


def read_study(
    path: Path, commands: Mapping[str, click.Command]
) -> tuple[click.Command, list[str]]:
    """Return the file's command and its arguments. Paths are relative to the file."""
    try:
        study = tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}") from error
    name = study.pop("command", "decide")
    if name not in COMMANDS:
        raise InputError(
            f"The command in {path} must be one of {', '.join(COMMANDS)}, not {name!r}."
        )
    command = commands[name]
    options = {option.opts[0].lstrip("-").replace("-", "_"): option for option in command.params}
    entries = _without_sections(study)
    keys = [key for key, _ in entries]
    arguments = []
    for key, value in entries:
        if key not in options or keys.count(key) > 1:
            fault = f"{key!r} twice" if key in options else repr(key)
            raise InputError(
                f"{path} has {fault}. The sections are {', '.join(SECTIONS)}, and each of these "
                f"may stand once: {', '.join(options)}."
            )
        arguments += _arguments(options[key], key, value, path.parent)
    return command, arguments


def _without_sections(study: Mapping[str, object]) -> list[tuple[str, object]]:
    """List the entries. The sections are only for the reader: any option may stand in any, or in none."""
    entries: list[tuple[str, object]] = []
    for key, value in study.items():
        if key in SECTIONS and isinstance(value, dict):
            entries += value.items()
        else:
            entries.append((key, value))
    return entries


def _arguments(option: click.Parameter, key: str, value: object, folder: Path) -> list[str]:
    """Return the words that state one entry on the command line."""
    if getattr(option, "is_flag", False):
        if not isinstance(value, bool):
            raise InputError(f"{key} must be true or false, not {value!r}.")
        return flag_words(option, value)
    if isinstance(option.type, click.Path):
        value = (folder / str(value)).absolute()
    if isinstance(option, click.Argument):
        return [str(value)]
    if isinstance(value, dict):
        value = _assignments(value)
    occurrences = value if option.multiple and isinstance(value, list) else [value]
    return [f"{option.opts[0]}={_text(occurrence)}" for occurrence in occurrences]


def _assignments(table: Mapping[str, object]) -> list[str]:
    """Flatten a table to NAME=VALUE, so that effect.linear may be written without quotes."""
    assignments = []
    for name, value in table.items():
        if isinstance(value, dict):
            assignments += [f"{name}.{nested}" for nested in _assignments(value)]
        else:
            assignments.append(f"{name}={_text(value)}")
    return assignments


def _text(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)
