"""A study file: a command's options in TOML, written before any fitting so that it can be reviewed."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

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
    if (name := study.pop("command", "decide")) not in COMMANDS:
        raise InputError(
            f"The command in {path} must be one of {', '.join(COMMANDS)}, not {name!r}."
        )
    entries = [
        item
        for key, value in study.items()
        for item in (
            value.items() if key in SECTIONS and isinstance(value, dict) else [(key, value)]
        )
    ]
    known = {
        option.opts[0].lstrip("-").replace("-", "_"): option for option in commands[name].params
    }
    arguments, keys = [], [key for key, _ in entries]
    for key, value in entries:
        if key not in known or keys.count(key) > 1:
            raise InputError(
                f"{path} has {key!r}{' twice' * (key in known)}. The sections are "
                f"{', '.join(SECTIONS)}, and each of these may stand once: {', '.join(known)}."
            )
        arguments += _arguments(known[key], key, value, path.parent)
    return commands[name], arguments


def _arguments(option: click.Parameter, key: str, value: Any, folder: Path) -> list[str]:
    if getattr(option, "is_flag", False):
        if not isinstance(value, bool):
            raise InputError(f"{key} must be true or false, not {value!r}.")
        return option.opts[:1] if value else option.secondary_opts[:1]
    if isinstance(option.type, click.Path):
        value = (folder / str(value)).absolute()
    if isinstance(option, click.Argument):
        return [str(value)]
    if isinstance(value, dict):
        value = [f"{label}={own}" for label, own in _pairs(value)]
    return [
        f"{option.opts[0]}={_text(own)}"
        for own in (value if option.multiple and isinstance(value, list) else [value])
    ]


def _pairs(table: dict[str, Any]) -> list[tuple[str, str]]:
    """Flatten a table, so that effect.linear may be written without quotes."""
    return [
        pair
        for key, own in table.items()
        for pair in (
            [(f"{key}.{k}", v) for k, v in _pairs(own)]
            if isinstance(own, dict)
            else [(key, _text(own))]
        )
    ]


def _text(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)
