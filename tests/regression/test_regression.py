"""The shared regressions, against other implementations."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special
from sklearn.linear_model import LogisticRegression

from bayesdecide.data.trial import read_trial
from bayesdecide.models.families.counts import Bernoulli
from bayesdecide.models.plugin import EstimatorPlugIn
from bayesdecide.regression.glm import Regression
from bayesdecide.regression.logistic import logistic_coefficients


def test_the_dense_and_sparse_logistic_fits_agree_under_one_prior():
    rng = np.random.default_rng(0)
    matrix = np.column_stack([np.ones(300), rng.normal(size=(300, 2))])
    happened = rng.random(300) < special.expit(matrix @ [0.5, 1, -1])
    weight = rng.uniform(0.5, 2, 300)
    regression = Regression(
        likelihood=Bernoulli(centre=0.0), matrix=matrix, y=1.0 * happened, weight=weight, extras={}
    )
    dense = regression.maximise(penalty=np.array([0, 0.5, 0.5])).coefficients
    by_sparse = logistic_coefficients(sparse.csr_array(matrix), happened, weight, prior_variance=2)
    assert by_sparse == pytest.approx(dense, abs=1e-3)


def test_a_classifier_serves_as_the_plug_in_when_an_arm_has_no_events():
    table = pd.DataFrame({"x": np.arange(40.0), "arm": ["a", "b"] * 20, "y": [0, 1, 0, 0] * 10})
    trial = read_trial(table, "y", "arm", ["x"])
    plug_in = EstimatorPlugIn(trial, Bernoulli.learn(trial.y), LogisticRegression())
    without_events, with_events = plug_in.forecast(trial.x, trial.actions)
    assert without_events.mean == pytest.approx(0, abs=1e-6)
    assert with_events.mean.mean() == pytest.approx(0.5, abs=0.01)
