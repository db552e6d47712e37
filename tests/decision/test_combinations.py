"""Each kind of evidence with each criterion, rule and limit either works or is refused with a message.

The table in the manual is what this finds. Run with WRITE_DOCS=1 to write it again.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from simulations import LOSS, fit, trial

import bayesdecide as bd
from bayesdecide.constraints import Budget, Capacity, Downside, Eligible, Floor, Parity
from bayesdecide.criteria import Bayes, Confounding, CVaR, Minimax, MinimaxRegret
from bayesdecide.rules import Constant, Linear, Quadrant, Threshold, Tree, Unrestricted

PAGE = Path(__file__).parents[2] / "docs" / "combinations.md"
HEAD = """# What combines

A test makes this table by running every entry. Each row changes one thing in a decision with a threshold
rule, under the first criterion that suits the evidence. A dash is an error that names what would work.
"""
ASKED = ["age", "site"]
CHANGES = {
    "criterion": [Bayes(), CVaR(), MinimaxRegret(), Minimax(), Confounding(1.5)],
    "rule": [
        Unrestricted(),
        Constant(),
        Threshold(ASKED),
        Quadrant(ASKED),
        Linear(["age", "score"]),
        Tree(2, features=ASKED),
    ],
    "constraints": [
        Capacity("treated", share=0.3),
        Floor("treated", share=0.8),
        Budget(per_unit=0.1),
        Parity("treated", by="site", gap=0.3),
        Eligible("treated", {"site": "east"}),
        Downside(),
    ],
    "randomize": [True],
}


def kinds_of_evidence():
    table = trial(150).assign(age=lambda t: t["age"] // 10, score=lambda t: t["score"].round())
    roles = {"outcome": "y", "action": "arm", "features": ["age", "score", "site"]}
    units = table.head(30)
    posterior, other = (fit(table, seed=seed).thinned(40) for seed in (1, 2))
    means = posterior.expected_outcome(units)
    middle = means.mean(["chain", "draw"]).to_pandas()
    network = bd.networks.Network(pd.DataFrame({"one": np.arange(149), "other": np.arange(1, 150)}))
    return {
        "Posterior": (posterior, units),
        "Draws": (bd.Draws(expected=means), units),
        "Estimate": (bd.Estimate({"control": 0, "treated": 1}, {"treated": 0.1}), units),
        "Several priors": ({"a": posterior, "b": other}, units),
        "Bounds": (bd.Bounds(middle - 0.3, middle + 0.3), units),
        "Logs": (bd.Logs(table, **roles), None),
        "Network posterior": (fit(table, network=network), None),
        "Network logs": (bd.networks.NetworkLogs(table, network, **roles, design=0.5), None),
    }


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::bayesdecide.ConvergenceWarning")
def test_the_manuals_table_is_what_happens():
    columns = {}
    for name, (evidence, units) in kinds_of_evidence().items():
        options = {"rule": Threshold(ASKED), "time_limit": 1, "progress": False}
        cells = columns.setdefault(name, {})
        for option, values in CHANGES.items():
            for value in values:
                row = "`randomize=True`" if value is True else f"`{type(value).__name__}`"
                try:
                    decision = bd.decide(evidence, LOSS, units, **options | {option: value})
                except bd.InputError:
                    cells[row] = "–"
                    continue
                assert decision.headline in repr(decision) and decision.limits["kept"].all()
                assert len(decision.to_frame()) == len(decision.actions)
                cells[row] = "yes"
                options.setdefault("criterion", value)
    rows = [
        ["", *columns],
        ["---"] * (len(columns) + 1),
        *pd.DataFrame(columns).reset_index().to_numpy(),
    ]
    page = HEAD + "\n" + "".join(f"| {' | '.join(row)} |\n" for row in rows)
    if os.environ.get("WRITE_DOCS"):
        PAGE.write_text(page, "utf-8")
    assert page == PAGE.read_text("utf-8")
