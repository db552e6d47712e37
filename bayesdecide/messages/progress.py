"""Progress bars, which never reach a program's output or its logs."""

from rich.console import Console
from rich.progress import Progress


def progress_bar(*, shown: bool = True) -> Progress:
    """Return a bar that shows in a notebook or on a terminal's standard error, and then vanishes."""
    console = Console(stderr=True)
    is_watched = console.is_terminal or console.is_jupyter
    return Progress(console=console, transient=True, disable=not (shown and is_watched))
