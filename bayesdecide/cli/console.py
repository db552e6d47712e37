"""Printing to a console of any encoding."""

import codecs
import io
import sys

_IN_ASCII = {"≤": "<=", "≥": ">=", "−": "-", "×": "*", "…": "...", "“": '"', "”": '"', "±": "+/-"}
_HANDLER = "bayesdecide"


def survive_any_console() -> None:
    """Write our signs in ASCII, and other characters as escapes, where the console lacks them."""
    codecs.register_error(_HANDLER, _respelled)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=_HANDLER)


def _respelled(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    text = error.object[error.start : error.end].translate(str.maketrans(_IN_ASCII))
    return text.encode("ascii", "backslashreplace").decode(), error.end
