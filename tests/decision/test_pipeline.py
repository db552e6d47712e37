"""Every kind of evidence gives a `Decision`, and what takes one takes any or says why not."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from simulations import FEATURES, LOSS

import bayesdecide as bd
from bayesdecide.decision.problems import formulate

KINDS = ["posterior", "logs", "bounds", "network posterior", "network logs"]


@pytest.fixture(scope="module", params=KINDS)
def decision(request, posterior, data):
    if request.param == "posterior":
        return bd.decide(posterior, LOSS, data.head(60))
    if request.param == "logs":
        logs = bd.Logs(data, outcome="y", action="arm", features=FEATURES)
        return bd.decide(logs, LOSS, rule=bd.rules.Threshold("score"))
    if request.param == "bounds":
        lower = pd.DataFrame({"control": 0.0, "treated": data["score"]})
        return bd.decide(bd.Bounds(lower, lower + 1), LOSS, criterion=bd.criteria.MinimaxRegret())
    table, edges, _ = bd.datasets.spillovers(200)
    network = bd.networks.Network(edges, exposure="any")
    roles = {"outcome": "outcome", "action": "arm", "features": ["need"]}
    if request.param == "network logs":
        evidence = bd.networks.NetworkLogs(table, network, **roles, design=0.3)
    else:
        evidence = bd.fit(table, **roles, network=network, progress=False)
    return bd.decide(evidence, LOSS, rule=bd.rules.Threshold("need"))


def test_every_decision_has_the_same_members(decision):
    assert isinstance(decision, bd.Decision) and isinstance(decision.spec, bd.DecisionSpec)
    assert decision.actions.index.equals(decision.units.index)
    assert (
        decision.counts[decision.counts > 0].to_dict() == decision.actions.value_counts().to_dict()
    )
    assert decision.probabilities.idxmax(axis=1).tolist() == decision.actions.tolist()
    assert decision.to_frame()["action"].equals(decision.actions)
    assert decision.baseline == decision.spec.baseline == decision.policy.baseline
    assert "risk" in decision.regret and decision.limits.empty
    assert decision.headline in str(decision)
    assert decision.gain is not None or decision.interval is not None


def test_a_decisions_own_spec_gives_it_again(decision):
    again = formulate(decision.spec.evidence, decision.spec).decide()
    assert again.actions.equals(decision.actions)
    assert decision.value_of(again) == decision.value_of(decision)


@pytest.mark.parametrize(
    "use",
    [
        bd.gain_curve,
        bd.studies.loss_sensitivity,
        bd.studies.value_of_information,
        pytest.param(bd.studies.prior_sensitivity, marks=pytest.mark.long),
        pytest.param(bd.studies.prior_implications, marks=pytest.mark.long),
        pytest.param(bd.evaluate, marks=pytest.mark.long),
    ],
)
def test_a_function_of_a_decision_answers_or_says_why_not(decision, use):
    try:
        assert len(use(decision).to_frame()) > 0
    except bd.InputError as refusal:
        assert not isinstance(decision.evidence, bd.Posterior)
        assert any(remedy in str(refusal) for remedy in ("posterior", "logs", "Logs"))


def test_another_decision_is_valued_by_its_labels_and_not_by_position(posterior, data):
    units = data.head(40)
    decision = bd.decide(posterior, LOSS, units)
    reversed_units = bd.decide(posterior, LOSS, units[::-1])
    assert decision.value_of(reversed_units) == decision.value_of(decision)


def test_bounds_and_draws_from_the_logs_own_rows_are_not_held_out(data):
    logs = bd.Logs(data, outcome="y", action="arm", features=FEATURES, propensity=0.5)
    bounds = bd.Bounds.manski(data, outcome="y", action="arm", limits=(-9, 15), randomised=True)
    within_bounds = bd.decide(bounds, LOSS, criterion=bd.criteria.MinimaxRegret())
    assert bd.evaluate(within_bounds, logs).basis == "in sample"

    def basis_of(outcomes):
        coords = {"unit": data.index, "action": ["control", "treated"]}
        draws = xr.DataArray(np.tile(outcomes, (4, 1, 1)), coords, ("draw", "unit", "action"))
        return bd.evaluate(bd.decide(bd.Draws(draws), LOSS).policy, logs, LOSS).basis

    had = pd.get_dummies(data["arm"]).to_numpy()
    assert basis_of(had * (data[["y"]].to_numpy() - data["y"].mean())) == "in sample"
    assert basis_of(np.column_stack([np.zeros(len(data)), data["score"]])) == "held out"
