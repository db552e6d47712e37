"""Public names keep their parameters, so that users' programs keep working.

After a deliberate change, run this file as a script to write signatures.txt again.
"""

import inspect
from pathlib import Path

import bayesdecide as bd

PINNED = Path(__file__).with_name("signatures.txt")


def public_callables():
    for name in bd.__all__:
        value = getattr(bd, name)
        if inspect.ismodule(value):
            yield from ((f"{name}.{inner}", getattr(value, inner)) for inner in value.__all__)
        else:
            yield name, value


def written(parameter):
    default = parameter.default
    if not isinstance(default, bool | int | float | str | tuple | type | None):
        default = ...
    return parameter.replace(annotation=parameter.empty, default=default)


def signatures():
    for name, value in public_callables():
        is_result = name in (
            "Decision",
            "Evaluation",
            "Policy",
            "Posterior",
        )  # users never make one
        if callable(value) and not is_result and not name.endswith(("Error", "Warning")):
            parameters = inspect.signature(value).parameters.values()
            yield f"{name}{inspect.Signature([written(each) for each in parameters])}"


def test_public_signatures_are_as_pinned():
    assert list(signatures()) == PINNED.read_text("utf-8").splitlines()


if __name__ == "__main__":
    PINNED.write_text("\n".join(signatures()) + "\n", "utf-8")
