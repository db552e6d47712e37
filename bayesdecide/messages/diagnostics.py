"""Findings that travel with a result."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Diagnostic:
    """Something that a reader of a result should know.

    Attributes
    ----------
    code : str
        A stable name to test for, such as ``"attrition"`` or ``"not_converged"``.
    message : str
        The finding in plain words.
    """

    code: str
    message: str

    def __str__(self) -> str:
        return self.message
