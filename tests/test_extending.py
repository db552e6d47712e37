"""A new loss, family, rule class or criterion is written in one place, which may be outside the package."""

from dataclasses import dataclass

import numpy as np
import pytest
from simulations import LOSS, fit

import bayesdecide as bd
from bayesdecide.models.families import FAMILIES
from bayesdecide.models.families.symmetric import Normal
from bayesdecide.rules.classes import FeatureRule
from bayesdecide.solvers.searches.regions import RegionSearch
from bayesdecide.solvers.searches.registry import search_of


def test_a_loss(posterior):
    @dataclass(frozen=True, repr=False, eq=False)
    class Spread(bd.losses.Loss):
        def expected(self, outcome, case):
            return case["cost"] + outcome.variance() - outcome.mean

    spread, plain = (bd.decide(posterior, loss).risk for loss in (Spread(cost=LOSS.cost), LOSS))
    np.testing.assert_allclose(
        (spread - plain).mean("unit"),
        np.exp(2 * posterior.samples["log_noise"]).mean(axis=0) * posterior.trial.y.var(),
        rtol=1e-6,
    )


def test_a_family(data, tmp_path):
    try:

        class Raw(Normal):
            name = "raw"

            @classmethod
            def learn(cls, y):
                return cls(0.0, 1.0)

        bd.save(fit(data, family="raw", draws=20, patience=0), tmp_path / "fit.nc")
        assert bd.load(tmp_path / "fit.nc").model.family == Raw(0.0, 1.0)
    finally:
        del FAMILIES["raw"]


def test_a_rule_class(posterior, data):
    class OneLevel(FeatureRule):
        """One level of one feature gets the action."""

    class OneLevelSearch(RegionSearch):
        def seconds(self, actions):
            return 0.0

        def place(self, goal, offer, clock):
            for column in self.columns:
                for level in range(column.levels):
                    sides = (
                        np.flatnonzero(column.level == level),
                        np.flatnonzero(column.level != level),
                    )
                    self.propose(goal, column.split(*sides, offer.action, self.baseline))
            return np.inf

    search_of.register(
        OneLevel,
        lambda rule, task: OneLevelSearch(task.columns(), task.cells, task.population.baseline),
    )
    loss = bd.losses.NetBenefit(1)
    decision = bd.decide(
        posterior,
        loss,
        rule=OneLevel(features=["site"]),
        constraints=bd.constraints.Capacity("treated", share=0.5),
    )
    gains = (decision.risk[:, 0] - decision.risk[:, 1]).to_series().groupby(data["site"]).sum()
    assert decision.actions.eq("treated").equals(data["site"] == gains.idxmax())


def test_a_criterion(posterior):
    class WorseHalf(bd.criteria.Criterion):
        suits, measure = ("draws",), "mean loss in the worse half of the draws"

        def over_draws(self, draws, oracle):
            return draws.less(0.0, 2 * draws.caps)

    own, known = (
        bd.decide(posterior, LOSS, criterion=c, rule=bd.rules.Constant())
        for c in (WorseHalf(), bd.criteria.CVaR(0.5))
    )
    assert own.regret["criterion"].tolist() == pytest.approx(known.regret["criterion"].tolist())
    assert "worse half" in own.headline
