import numpy as np
import pandas as pd
import pytest
from simulations import LOSS, codes, effects, fit, trial

import bayesdecide as bd
from bayesdecide.data.trial import read_trial
from bayesdecide.identification.support import Support, supported_actions


def supported(table, features=("age", "score", "site")):
    read = read_trial(table, "y", "arm", features)
    lacks = Support.of(read).lacks_of_overlap(read.x, read.actions)
    is_supported = supported_actions(lacks, len(read.x), len(read.actions))
    return is_supported[:, np.argsort(read.rows)]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"age": np.nan}, "age is missing"),
        ({"site": None}, "site is missing"),
        ({"site": "south"}, "never saw"),
        ({"age": 200}, "fitted range of 18 to 69"),
    ],
)
def test_a_strange_unit_is_flagged_counted_described_and_keeps_its_bayes_action(
    posterior, data, change, words
):
    units = pd.concat(
        [data.head(5), data.head(2).assign(score=[2, -2], **change)], ignore_index=True
    )
    decision = bd.decide(posterior, LOSS, units)
    frame = decision.to_frame()
    assert frame["supported"].tolist() == [True] * 5 + [False] * 2
    assert frame["action"].tolist()[5:] == ["treated", "control"]
    assert words in frame["support_note"][6]
    assert "2 units: " in str(decision)


def test_an_unseen_level_is_pooled_with_wider_uncertainty(posterior, data):
    units = data.iloc[[0] * 4].assign(site=["east", "north", "west", "south"])
    means = posterior.expected_outcome(units).sel(action="control").values.reshape(-1, 4)
    assert means[:, :3].mean(axis=0).min() < means[:, 3].mean() < means[:, 0].mean()
    assert means[:, 3].std() > 2 * means[:, :3].std(axis=0).max()


def test_an_arm_with_two_rows_is_chosen_only_on_request(data):
    table = data.copy()
    table.loc[[0, 1], ["arm", "y"]] = "new", 30.0
    posterior = fit(table, family="normal")
    careful, bold = (
        bd.decide(posterior, LOSS, baseline="control", extrapolate=e) for e in (False, True)
    )
    assert careful.counts["new"] == 0
    assert bold.counts["new"] > 300
    assert all("'new' has only 2 rows" in str(decision) for decision in (careful, bold))
    assert careful.regret.loc[["bayes", "plug_in", "new"], "share_unsupported"].tolist() == [
        0,
        0,
        1,
    ]


def test_an_action_is_not_chosen_where_it_was_never_taken():
    table = trial(1500)
    table = table[(table["arm"] == "control") | (table["age"] <= 55)]
    posterior = fit(table)
    old = table["age"] > 55
    decision = bd.decide(posterior, LOSS)
    assert (decision.actions[old] == "control").all()
    assert (effects(posterior).mean(axis=(0, 1))[old] > 0.5).any()
    assert decision.to_frame()["supported"].equals(~old)
    assert "'treated' was never taken where age > 55" in str(decision)
    assert "unsupported" in codes(bd.decide(posterior, LOSS, extrapolate=True))


HOLES = {
    "level": lambda t: t["site"] == "west",
    "band": lambda t: t["age"].between(35, 45),
    "corner": lambda t: (t["age"] > 50) & (t["score"] < 0),
    "level and tail": lambda t: (t["site"] == "east") & (t["score"] > 0),
    "slant": lambda t: t["score"] + (t["age"] - 44) / 15 > 1,
}


@pytest.mark.parametrize("hole", HOLES.values(), ids=HOLES)
def test_holes_of_any_shape_are_found(hole):
    table = trial(4000)
    inside = hole(table).to_numpy()
    control, treated = supported(table.assign(arm=table["arm"].mask(inside, "control")))
    assert control.all()
    # Boxes cover a slanted hole as a staircase, which leaves a rim along its edge.
    assert (~treated[inside]).mean() > (0.6 if hole is HOLES["slant"] else 0.9)
    assert (~treated[~inside]).mean() < 0.01


@pytest.mark.parametrize("shares", [[0.5, 0.5], [0.95, 0.05], [0.25] * 4, [0.6, 0.3, 0.1]])
@pytest.mark.parametrize("rows", [150, 3000])
def test_a_randomised_trial_loses_no_action(rows, shares):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        arms = rng.permutation(
            np.repeat(np.arange(len(shares)), np.ceil(np.multiply(shares, rows)).astype(int))
        )
        table = trial(rows, seed).assign(arm=arms[:rows], town=rng.integers(40, size=rows))
        table = table.astype({"town": "category"})
        assert supported(table, ["age", "score", "site", "town"]).all()


def test_an_action_that_is_merely_rare_stays_supported():
    table = trial(3000)
    chance = 1 / (1 + np.exp(-1.5 * table["score"]))
    assert supported(table.assign(arm=np.random.default_rng(0).random(3000) < chance)).all()
