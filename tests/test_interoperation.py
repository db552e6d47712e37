"""Results and files among the user's other tools: pickle, scikit-learn and the file system."""

import ast
import pickle
import re
import subprocess
import sys
import tomllib
from copy import copy
from importlib.metadata import packages_distributions
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from simulations import FEATURES, LOSS
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayesdecide as bd

ROLES = {"outcome": "y", "action": "arm", "features": FEATURES}
ROOT = Path(__file__).parents[1]


def test_results_survive_pickling_and_still_work(posterior, data):
    posterior, logs = posterior.thinned(50), bd.Logs(data, **ROLES)
    limit = bd.constraints.Budget(per_unit=0.1)
    decisions = [
        bd.decide(posterior, lambda outcome, action, units: (action == "treated") - outcome),
        bd.decide(posterior, LOSS, constraints=limit),
        bd.decide(logs, LOSS, rule=bd.rules.Threshold()),
    ]
    for decision in decisions:
        again = pickle.loads(pickle.dumps(decision))
        assert str(again) == str(decision)
        assert again.policy.predict(data).equals(decision.actions)
    others = [logs, posterior, bd.evaluate("treated", logs, LOSS), bd.gain_curve(decisions[1])]
    for result in (*others, decisions[1].policy):
        assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


def test_a_shallow_copy_shares_its_contents(posterior):
    assert copy(posterior).model is posterior.model


def test_weights_reach_the_last_step_of_a_pipeline(data):
    weighted = data.assign(weight=np.where(data["score"] > 0, 20.0, 1.0))

    def gain(model, **more):
        logs = bd.Logs(weighted, **ROLES, weights="weight", outcome_model=model, **more)
        return bd.evaluate("treated", logs, LOSS, estimator="direct").gain

    plain = gain(LinearRegression())
    pipeline = make_pipeline(StandardScaler(), LinearRegression())
    assert gain(pipeline) == pytest.approx(plain, abs=1e-8)
    search = GridSearchCV(make_pipeline(StandardScaler(), Ridge()), {"ridge__alpha": [1e-9]}, cv=2)
    classifier = make_pipeline(StandardScaler(), LogisticRegression())
    assert gain(search, propensity_model=classifier) == pytest.approx(plain, abs=1e-6)
    with pytest.raises(bd.InputError, match="KNeighborsRegressor takes no sample_weight"):
        gain(KNeighborsRegressor())


def test_saving_again_keeps_permissions_and_links(tmp_path):
    rule = bd.solve(pd.DataFrame({"a": [0.0], "b": 1.0}), rule=bd.rules.Constant())
    private, link = tmp_path / "rule.json", tmp_path / "latest.json"
    private.write_text("old")
    private.chmod(0o600)
    link.symlink_to(private)
    bd.save(rule, link)
    assert link.is_symlink() and private.stat().st_mode & 0o777 == 0o600
    assert str(bd.load(private)) == str(rule)


@pytest.mark.long
def test_a_failed_write_is_one_error_and_leaves_the_old_file(posterior, tmp_path):
    path = tmp_path / "fit.nc"
    bd.save(posterior, path)
    before = path.read_bytes()
    program = (
        "import resource, sys, bayesdecide as bd\n"
        "posterior = bd.load(sys.argv[1])\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, resource.RLIM_INFINITY))\n"
        "bd.save(posterior, sys.argv[1])"
    )
    done = subprocess.run([sys.executable, "-c", program, path], capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.count("Traceback") == 1 and "OSError" in done.stderr
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


@pytest.mark.long
def test_every_imported_package_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    required = project["dependencies"] + project["optional-dependencies"]["dask"]
    declared = set(re.findall(r"[a-z][\w-]+", " ".join(required)))
    imported = set()
    for source in (ROOT / "bayesdecide").rglob("*.py"):
        for node in ast.walk(ast.parse(source.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.partition(".")[0])
    providers = packages_distributions()
    for module in imported - sys.stdlib_module_names - {"bayesdecide"}:
        assert declared & {name.lower().replace("_", "-") for name in providers[module]}, module
