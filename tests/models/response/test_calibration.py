"""Simulation-based calibration of every family's sampler, and proof that it can fail."""

from dataclasses import replace

import pytest
from sampler_checks import calibration_p_value

import bayesdecide as bd
from bayesdecide.models.families import FAMILIES

# Small enough for CI to run every family. It catches a likelihood that is out by a factor of two, and
# subtler faults are left to the full size.
SMALL = {"runs": 40, "draws": 19, "thin": 8}
FULL = {"runs": 200, "draws": 39, "thin": 12}
LEVEL = 0.005
SMALL_LEVEL = 0.001  # lower, so that the many families together seldom raise a false alarm


@pytest.mark.long
def test_the_normal_sampler_is_calibrated():
    assert calibration_p_value("normal", runs=100, draws=39, thin=8) > LEVEL


@pytest.mark.long
def test_calibration_catches_a_sampler_with_the_wrong_prior():
    wrong = bd.Priors().replace(baseline={"interactions": 6.0}, effect={"linear": 1.0})
    p_value = calibration_p_value(
        "normal", runs=60, draws=39, thin=2, distort=lambda model: replace(model, priors=wrong)
    )
    assert p_value < LEVEL


@pytest.mark.long
@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_is_calibrated(family):
    assert calibration_p_value(family, **SMALL) > SMALL_LEVEL


@pytest.mark.long
@pytest.mark.parametrize(("family", "power"), [("bernoulli", 2.0), ("quasi_poisson", 0.5)])
def test_the_small_calibration_catches_a_likelihood_raised_to_a_power(family, power):
    def tempered(model):
        return replace(model, trial=replace(model.trial, weight=power * model.trial.weight))

    assert calibration_p_value(family, **SMALL, distort=tempered) < SMALL_LEVEL


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_is_calibrated_at_full_size(family):
    assert calibration_p_value(family, **FULL) > LEVEL
