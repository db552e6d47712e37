import numpy as np
import pandas as pd
import pytest
from simulations import LOSS, fit, trial

import bayesdecide as bd
from bayesdecide import losses

COST = {"treated": 0.3}


def cost(action):
    return COST.get(action, 0)


SPELLED_OUT = [
    (losses.NetBenefit(-2, cost=COST), lambda y, a, u: cost(a) + 2 * y),
    (
        losses.NetBenefit("age", cost={"treated": "score"}),
        lambda y, a, u: (a == "treated") * u["score"] - u.age * y,
    ),
    (losses.Quadratic(3, weight=2, cost=COST), lambda y, a, u: cost(a) + 2 * (y - 3) ** 2),
    (
        losses.AsymmetricLinear(shortage=4, surplus=1, target="score"),
        lambda y, a, u: np.maximum(4 * (y - u["score"]), u["score"] - y),
    ),
    (losses.Linex(-0.5, target=2), lambda y, a, u: np.exp((y - 2) / 2) - (y - 2) / 2 - 1),
    (
        losses.ExponentialUtility(value=2, risk_aversion=0.4, cost=COST),
        lambda y, a, u: np.exp(-0.4 * (2 * y - cost(a))) / 0.4,
    ),
    (losses.MissThreshold(2.5, penalty=3, cost=COST), lambda y, a, u: cost(a) + 3 * (y < 2.5)),
    (losses.MissThreshold(2.5, miss="above"), lambda y, a, u: y > 2.5),
]


@pytest.mark.parametrize(("loss", "function"), SPELLED_OUT, ids=[repr(p[0]) for p in SPELLED_OUT])
def test_a_built_in_loss_equals_its_formula_as_a_function(posterior, data, loss, function):
    units = data.head(20)
    exact = bd.decide(posterior, loss, units, baseline="control")
    general = bd.decide(posterior, function, units, baseline="control")
    # Quadrature must add less error than the draws have already. At a jump it errs alike for all
    # units, also where the draws hardly vary, so a typical unit's error is allowed too.
    drawn = exact.problem.losses(slice(None))
    monte_carlo_error = drawn.std(axis=1).T / np.sqrt(drawn.shape[1])
    tolerance = monte_carlo_error + monte_carlo_error.mean()
    np.testing.assert_array_less(np.abs(general.risk.values - exact.risk.values), tolerance)
    assert general.chance_best.values == pytest.approx(exact.chance_best.values, abs=0.04)


@pytest.fixture(scope="module")
def earnings():
    table = trial(800)
    rng = np.random.default_rng(1)
    amount = np.exp(9 + 0.3 * table["score"]) * rng.gamma(1.5, 1 / 1.5, len(table))
    return fit(table.assign(y=amount * (rng.random(len(table)) < 0.7)))


@pytest.mark.parametrize("aversion", [0.5, 1, 2])
def test_power_utility_matches_predictive_draws(earnings, data, aversion):
    loss = losses.PowerUtility(value=1, risk_aversion=aversion, wealth=5000, cost={"treated": 700})
    units = data.head(40)
    wealth = 5000 + earnings.predictive(units).values - [0, 700]
    utility = np.log(wealth) if aversion == 1 else wealth ** (1 - aversion) / (1 - aversion)
    error = bd.decide(earnings, loss, units).risk.values + utility.mean(axis=(0, 1))
    assert np.abs(error / utility.std(axis=(0, 1)) * np.sqrt(1000)).max() < 4


def test_zero_heavy_earnings_are_never_predicted_negative(earnings, data):
    drawn = earnings.predictive(data.head(100)).values
    assert earnings.family == "quasi_poisson"
    assert drawn.min() == 0
    assert (drawn == 0).mean() == pytest.approx(0.3, abs=0.05)


def test_a_risk_that_does_not_exist_names_the_loss_and_the_family(posterior, earnings):
    with pytest.raises(bd.InputError, match=r"PowerUtility.*normal"):
        bd.decide(posterior, losses.PowerUtility(value=1, risk_aversion=2, wealth=1000))
    with pytest.raises(bd.InputError, match=r"PowerUtility.*hurdle"):
        bd.decide(earnings, losses.PowerUtility(value=1, risk_aversion=2))
    with pytest.raises(bd.InputError, match=r"ExponentialUtility.*infinite.*hurdle"):
        bd.decide(earnings, losses.ExponentialUtility(value=-1, risk_aversion=0.01))


def test_an_exponential_that_underflows_is_refused_instead_of_tying(posterior):
    with pytest.raises(bd.InputError, match="risk_aversion"):
        bd.decide(
            posterior, losses.ExponentialUtility(value=1, risk_aversion=1, cost=lambda a: -1e4)
        )


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda y, a, u: np.log(y), "NaN"),
        (lambda y, a, u: np.where(u["age"] > 60, np.nan, y), "NaN"),
        (lambda y, a, u: y.mean(axis=0), "shape"),
        (lambda y, a, u: 1.0, "shape"),
        (lambda y, a, u: y * u["height"], "'height' is not in the table"),
        (lambda y, a, u: y + np.inf, "does not exist"),
        ("profit", "must be one of"),
    ],
)
def test_a_faulty_loss_is_refused(posterior, function, message):
    with pytest.raises(bd.InputError, match=message):
        bd.decide(posterior, function)


def test_a_function_that_writes_to_its_outcome_changes_nothing(posterior, data):
    def destructive(outcome, action, units):
        outcome *= -1
        return outcome + 0.5 * (action == "treated")

    overwritten = bd.decide(posterior, destructive, data.head(30))
    clean = bd.decide(posterior, LOSS, data.head(30))
    assert overwritten.risk.values == pytest.approx(clean.risk.values, abs=1e-6)


def test_costs_are_matched_to_units_by_label(posterior, data):
    costs = pd.Series(np.linspace(-2, 3, len(data)), data.index)
    ordered = bd.decide(posterior, losses.NetBenefit(1, cost={"treated": costs}))
    for same in ({"treated": costs[::-1]}, pd.DataFrame({"treated": costs, "control": 0})[::-1]):
        assert bd.decide(posterior, losses.NetBenefit(1, cost=same)).risk.equals(ordered.risk)
    assert not ordered.actions.equals(bd.decide(posterior, LOSS).actions)


@pytest.mark.parametrize(
    ("cost", "message"),
    [
        ({"Treated": 1}, "the actions are 'control', 'treated'"),
        ({"treated": np.ones(600)}, "without labels"),
        ({"treated": pd.Series([1.0, 2.0])}, "have no entry"),
        ({"treated": pd.Series(1.0, [0] * 600)}, "repeat"),
        ({"treated": pd.Series(np.nan, range(600))}, "missing in 600 rows"),
        ({"treated": np.inf}, "finite"),
        ({"treated": "price"}, "'price' is not in the table"),
        (5, "which action"),
    ],
)
def test_a_faulty_cost_is_refused(posterior, cost, message):
    with pytest.raises(bd.InputError, match=message):
        bd.decide(posterior, losses.NetBenefit(1, cost=cost))


def test_a_loss_keeps_its_own_copy_of_the_costs():
    costs = {"treated": 1.0}
    loss = losses.NetBenefit(1, cost=costs)
    costs["treated"] = 9.0
    assert loss.cost == {"treated": 1.0}
