"""Every feature at two sizes, ten times apart: its growth, and its distance from a floor"""

import tracemalloc

from benchmarks.jobs import jobs
from benchmarks.measures import timed

_REPEATED_UNDER = 2  # seconds; a longer job is timed once, and its memory is not traced


def measured(work, floor):
    """Return the seconds, their ratio to the floor's, and the peak of NumPy's and Python's allocations."""
    seconds, peak = timed(work)[1], None
    if seconds < _REPEATED_UNDER:
        seconds = min(seconds, timed(work)[1])
        tracemalloc.start()
        work()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return seconds, floor and seconds / min(timed(floor)[1] for _ in range(1 + bool(peak))), peak


def main():
    print(
        "| Job | Rows | Seconds | At ten times the rows | Growth in time | In memory | Times the floor |"
    )
    for name, rows, job in jobs():
        (small, _, less), (large, ratio, more) = (measured(*job(n)) for n in (rows, 10 * rows))
        traced = less and more and not name.startswith("command")
        memory, distance = f"{more / less:.1f}" if traced else "", f"{ratio:.1f}" if ratio else ""
        print(
            f"| {name} | {rows:,} | {small:.2f} | {large:.2f} | {large / small:.1f} "
            f"| {memory} | {distance} |",
            flush=True,
        )
