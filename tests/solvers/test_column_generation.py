"""Both master problems reach the optimum of the linear program over every rule in a class."""

import numpy as np
import pandas as pd
import pytest
from brute_force import assignments
from scipy import optimize

import bayesdecide as bd
from bayesdecide.constraints import Capacity, Floor
from bayesdecide.rules import Threshold
from bayesdecide.solvers.column_generation import LinearMaster, generate_columns
from bayesdecide.solvers.search_state import Candidate


@pytest.mark.parametrize("seed", range(3))
def test_both_masters_equal_the_whole_linear_program(seed):
    rng = np.random.default_rng(seed)
    units = pd.DataFrame(rng.normal(size=(12, 2)), columns=["a", "b"]).assign(group=[0, 1] * 6)
    loss_if_treated = rng.normal(-0.5, size=12)
    rule = Threshold(["a", "b"])
    treated, _ = assignments(rule, units, 2, np.zeros(12, int))
    values = treated @ loss_if_treated / 12
    uses = np.array([treated.mean(axis=1), -treated[:, 1::2].mean(axis=1)])
    bounds = np.array([0.45, -0.45])
    optimum = optimize.linprog(values, uses, bounds, np.ones((1, len(values))), [1]).fun

    def price(duals):
        priced = duals.prices @ uses + (values if duals.feasible else 0)
        best = priced.argmin()
        dual_value = priced[best] - duals.prices @ bounds if duals.feasible else -np.inf
        return Candidate(None, treated[best], values[best], uses[:, best]), dual_value

    master = LinearMaster([], bounds, scale=np.ones(2), size=1.0)
    generate_columns(master, price, tolerance=lambda: 1e-12, max_rounds=100)
    assert master.value == pytest.approx(optimum)
    assert master.dual_value == pytest.approx(optimum)

    # A randomised rule under limits goes to the minimax master.
    lottery = bd.solve(
        pd.DataFrame({0: 0.0, 1: loss_if_treated}),
        units,
        rule=rule,
        constraints=[Capacity(1, share=0.45), Floor(1, share=0.45, group={"group": 1})],
        randomize=True,
    )
    assert lottery.risk == pytest.approx(optimum, abs=1e-6)
