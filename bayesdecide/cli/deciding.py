"""The command that fits a trial and decides."""

from bayesdecide.cli.analysis import Analysis
from bayesdecide.cli.outputs import write_results
from bayesdecide.cli.settings import Settings


def run_decide(settings: Settings) -> None:
    """Decide on a user's files, and write the results."""
    analysis = Analysis(settings)
    write_results(analysis.decide(), cells=analysis.cells, out=settings.out, report=settings.report)
