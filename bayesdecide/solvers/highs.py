"""Linear and integer programs, by HiGHS."""

from typing import Any, NamedTuple

import highspy
import numpy as np

from bayesdecide.solvers.clock import Clock

_BOUNDED = ("kOptimal", "kTimeLimit", "kSolutionLimit", "kIterationLimit", "kInterrupt")


class Program(NamedTuple):
    """Minimise ``cost @ x`` with ``low <= matrix @ x <= high``. The matrix is given by its entries."""

    cost: np.ndarray
    entries: tuple[np.ndarray, np.ndarray, np.ndarray]  # rows, columns and values
    low: np.ndarray
    high: np.ndarray
    least: np.ndarray
    most: np.ndarray


class Solved(NamedTuple):
    """The best point found, if any; a lower bound, which is infinite if there is none; and duals."""

    x: np.ndarray | None
    floor: float
    duals: np.ndarray


def entries_of(matrix: np.ndarray, row: int = 0, column: int = 0) -> tuple[np.ndarray, ...]:
    """Return the entries of a dense block that starts at a row and a column."""
    rows, columns = np.nonzero(matrix)
    return rows + row, columns + column, matrix[rows, columns]


def joined(*blocks: tuple[np.ndarray, ...]) -> Any:
    """Put several blocks' entries together."""
    return tuple(np.concatenate(part) for part in zip(*blocks, strict=True))


def solve_linear(program: Program) -> Solved:
    """Solve a linear program."""
    highs = _load(program, presolve="off", dual_feasibility_tolerance=1e-10)
    highs.run()
    if highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
        return Solved(None, np.inf, np.empty(0))
    solution = highs.getSolution()
    return Solved(
        np.array(solution.col_value), highs.getObjectiveValue(), np.array(solution.row_dual)
    )


def solve_integer(
    program: Program,
    whole: np.ndarray,
    clock: Clock,
    start: np.ndarray | None = None,
    **options: Any,
) -> Solved:
    """Solve a program in which some variables are whole numbers, until the clock or Ctrl-C stops it."""
    options |= {"mip_rel_gap": 0.0, "mip_abs_gap": 0.0, "mip_feasibility_tolerance": 1e-9}
    highs = _load(program, time_limit=clock.remaining, **options)
    columns = np.flatnonzero(whole).astype(np.int32)
    highs.changeColsIntegrality(len(columns), columns, np.ones(len(columns), np.uint8))
    if start is not None:
        highs.setSolution(len(start), np.arange(len(start), dtype=np.int32), start.astype(float))

    def watch(event: Any) -> None:
        if clock.flag[0]:
            event.interrupt()

    highs.cbMipInterrupt.subscribe(watch)
    clock.wait_for(highs.run, "Closing the gap")
    if highs.getModelStatus() == highspy.HighsModelStatus.kInfeasible:
        return Solved(None, np.inf, np.empty(0))
    info = highs.getInfo()
    # After a failure HiGHS leaves its bound at the default of zero, which proves nothing.
    floor = info.mip_dual_bound if highs.getModelStatus().name in _BOUNDED else -np.inf
    found = info.primal_solution_status == highspy.SolutionStatus.kSolutionStatusFeasible
    return Solved(np.array(highs.getSolution().col_value) if found else None, floor, np.empty(0))


def new_highs(**options: Any) -> Any:
    """Return a quiet solver with tight tolerances."""
    highs = highspy.Highs()
    fixed = {
        "output_flag": False,
        "primal_feasibility_tolerance": 1e-10,
        "small_matrix_value": 1e-12,
    }
    for name, value in (fixed | options).items():
        if highs.setOptionValue(name, value) != highspy.HighsStatus.kOk:  # it would say nothing
            raise RuntimeError(f"This version of HiGHS refuses the option {name}={value}.")
    return highs


def _load(program: Program, **options: Any) -> Any:
    highs, (rows, columns, values) = new_highs(**options), program.entries
    order, count = np.argsort(rows, kind="stable"), len(program.cost)
    starts = np.searchsorted(rows[order], np.arange(len(program.low))).astype(np.int32)
    highs.addVars(count, program.least, program.most)
    highs.changeColsCost(count, np.arange(count, dtype=np.int32), program.cost)
    entries = columns[order].astype(np.int32), values[order]
    highs.addRows(len(starts), program.low, program.high, len(values), starts, *entries)
    return highs
