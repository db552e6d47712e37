"""A rule reads dates as the fit did."""

import numpy as np
import pandas as pd
import pytest

import bayesdecide as bd
from bayesdecide.constraints.base import Population
from bayesdecide.data.features import Feature, recognise
from bayesdecide.rules import Quadrant, Threshold, Tree
from bayesdecide.solvers.driver import solve_problem
from bayesdecide.solvers.search_problem import SearchProblem
from bayesdecide.solvers.to_policy import policy_of

AMBIGUOUS = ["01/04/2024", "02/03/2024", "03/02/2024", "04/01/2024"]
OFFER_TO_FIRST_TWO = np.array([[0.0, 0.0, 0.0, 0.0], [-1.0, -1.0, 1.0, 1.0]])


def fitted_on(date):
    return recognise(pd.Series([date], name="joined"))


def best_policy(rule, dates, features):
    units = pd.DataFrame({"joined": dates})
    population = Population(units, ("none", "offer"), np.ones(len(units)), 0)
    problem = SearchProblem.of(rule, (), population, features=features)
    return policy_of(problem, solve_problem(problem, OFFER_TO_FIRST_TWO), None)


def action_on(policy, date):
    return policy.predict(pd.DataFrame({"joined": [date]})).item()


@pytest.mark.parametrize("rule_class", [Threshold, Quadrant, Tree])
@pytest.mark.parametrize(
    ("fitted_date", "in_december"), [("20/03/2024", "offer"), ("03/20/2024", "none")]
)
def test_ambiguous_dates_take_the_order_of_the_fit(rule_class, fitted_date, in_december):
    policy = best_policy(rule_class(features="joined"), AMBIGUOUS, [fitted_on(fitted_date)])
    assert action_on(policy, "2024-12-01") == in_december
    assert [action_on(policy, date) for date in AMBIGUOUS] == ["offer", "offer", "none", "none"]


def test_ambiguous_dates_are_refused_if_no_fitted_date_has_their_name():
    with pytest.raises(bd.InputError, match="joined"):
        best_policy(Threshold("joined"), AMBIGUOUS, [Feature("joined", "number")])


def test_the_units_settle_the_order_if_the_fit_needed_none():
    dates = ["20/04/2024", *AMBIGUOUS[1:]]
    policy = best_policy(Threshold("joined"), dates, [fitted_on("2024-03-20")])
    assert action_on(policy, "01/04/2024") == "offer"


def test_dates_without_a_zone_are_on_the_clock_of_the_fit():
    dates = [f"2024-03-01 {hour}:00" for hour in (10, 11, 12, 13)]
    in_tokyo = Feature("joined", "date", time_zone="Asia/Tokyo")
    policy = best_policy(Threshold("joined"), dates, [in_tokyo])
    assert action_on(policy, pd.Timestamp("2024-03-01 13:00", tz="Asia/Tokyo")) == "none"
