"""Linear and integer programs, by HiGHS (Huangfu and Hall 2018)."""

from typing import NamedTuple

import highspy
import numpy as np

from bayesdecide.solvers.clock import Clock

type Entries = tuple[
    np.ndarray, np.ndarray, np.ndarray
]  # a sparse matrix's rows, columns and values
type Option = bool | int | float | str

# Tighter than HiGHS's defaults, because limits are checked again afterwards, to within rounding.
FEASIBILITY_TOLERANCE = 1e-10
INTEGER_TOLERANCE = 1e-9
_SMALLEST_ENTRY = 1e-12

MAX_SCALED_BOUND = 1e9  # no scaled row comes near this, so a bound beyond it can be clipped
_STATUSES_WITH_A_BOUND = (
    "kOptimal",
    "kTimeLimit",
    "kSolutionLimit",
    "kIterationLimit",
    "kInterrupt",
)


class Program(NamedTuple):
    """Minimise ``cost @ x``, with ``low <= matrix @ x <= high`` and ``least <= x <= most``."""

    cost: np.ndarray
    entries: Entries
    low: np.ndarray
    high: np.ndarray
    least: np.ndarray
    most: np.ndarray


class Solved(NamedTuple):
    """The best point found, if any; a lower bound, which is infinite if no point exists; and duals."""

    x: np.ndarray | None
    lower_bound: float
    duals: np.ndarray


_INFEASIBLE = Solved(x=None, lower_bound=np.inf, duals=np.empty(0))


def entries_of(matrix: np.ndarray, row: int = 0, column: int = 0) -> Entries:
    """Return the entries of a dense block that starts at a row and a column."""
    rows, columns = np.nonzero(matrix)
    return rows + row, columns + column, matrix[rows, columns]


def joined(*blocks: tuple[np.ndarray, ...]) -> Entries:
    """Put several blocks' entries together."""
    rows, columns, values = (np.concatenate(part) for part in zip(*blocks, strict=True))
    return rows, columns, values


def solve_linear(program: Program) -> Solved:
    """Solve a linear program."""
    highs = new_linear_highs()
    _load(highs, program)
    highs.run()
    if highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
        return _INFEASIBLE
    solution = highs.getSolution()
    return Solved(
        x=np.array(solution.col_value),
        lower_bound=highs.getObjectiveValue(),
        duals=np.array(solution.row_dual),
    )


def solve_integer(
    program: Program,
    whole: np.ndarray,
    clock: Clock,
    start: np.ndarray | None = None,
    **options: Option,
) -> Solved:
    """Solve a program in which some variables are whole numbers, until the clock or Ctrl-C stops it."""
    highs = _new_highs(
        time_limit=clock.remaining,
        mip_rel_gap=0.0,
        mip_abs_gap=0.0,
        mip_feasibility_tolerance=INTEGER_TOLERANCE,
        **options,
    )
    _load(highs, program)
    integers = np.flatnonzero(whole).astype(np.int32)
    highs.changeColsIntegrality(len(integers), integers, np.ones(len(integers), np.uint8))
    if start is not None:
        highs.setSolution(len(start), np.arange(len(start), dtype=np.int32), start.astype(float))

    def stop_if_flagged(event: highspy.HighsCallbackEvent) -> None:
        if clock.flag[0]:
            event.interrupt()

    highs.cbMipInterrupt.subscribe(stop_if_flagged)
    clock.wait_for(highs.run, "Closing the gap")

    status = highs.getModelStatus()
    if status == highspy.HighsModelStatus.kInfeasible:
        return _INFEASIBLE
    info = highs.getInfo()
    has_point = info.primal_solution_status == highspy.SolutionStatus.kSolutionStatusFeasible
    return Solved(
        x=np.array(highs.getSolution().col_value) if has_point else None,
        # After a failure HiGHS leaves its bound at the default of zero, which proves nothing.
        lower_bound=info.mip_dual_bound if status.name in _STATUSES_WITH_A_BOUND else -np.inf,
        duals=np.empty(0),
    )


def new_linear_highs() -> highspy.Highs:
    """Return an empty solver for a small linear program whose duals matter."""
    return _new_highs(presolve="off", dual_feasibility_tolerance=FEASIBILITY_TOLERANCE)


def _new_highs(**options: Option) -> highspy.Highs:
    highs = highspy.Highs()
    defaults: dict[str, Option] = {
        "output_flag": False,
        "primal_feasibility_tolerance": FEASIBILITY_TOLERANCE,
        "small_matrix_value": _SMALLEST_ENTRY,
    }
    for name, value in (defaults | options).items():
        if highs.setOptionValue(name, value) != highspy.HighsStatus.kOk:  # it would say nothing
            raise RuntimeError(f"This version of HiGHS refuses the option {name}={value}.")
    return highs


def _load(highs: highspy.Highs, program: Program) -> None:
    n_variables = len(program.cost)
    highs.addVars(n_variables, program.least, program.most)
    highs.changeColsCost(n_variables, np.arange(n_variables, dtype=np.int32), program.cost)

    rows, columns, values = program.entries
    by_row = np.argsort(rows, kind="stable")
    row_starts = np.searchsorted(rows[by_row], np.arange(len(program.low))).astype(np.int32)
    compressed_rows = row_starts, columns[by_row].astype(np.int32), values[by_row]
    highs.addRows(len(row_starts), program.low, program.high, len(values), *compressed_rows)
