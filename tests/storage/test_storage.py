"""Saving a fit and loading it, and refusing files that are damaged."""

import json
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from simulations import LOSS, fit

import bayesdecide as bd

TABLES = {
    "plain": lambda t: t,
    "hurdle": lambda t: t.assign(y=np.exp(t["y"]) * (t.index % 3 > 0)),
    "binary, with missing values": lambda t: t.assign(
        y=t["y"] > 3, age=t["age"].mask(t.index % 9 == 0)
    ),
    "dates and categories": lambda t: t.assign(
        age=pd.to_datetime(t["age"], unit="D", utc=True), site=pd.Categorical(t["age"] % 3)
    ),
    "two-level index": lambda t: t.set_index(
        [t.index % 5, pd.Index([f"00{i}" for i in t.index], name="é")]
    ),
    "mixed labels": lambda t: t.set_axis([i if i % 2 else f"p{i}" for i in t.index]).assign(
        arm=lambda t: t["arm"].astype(object).replace("control", 0)
    ),
}


@pytest.mark.parametrize("change", TABLES.values(), ids=TABLES)
def test_a_loaded_fit_gives_identical_results(data, tmp_path, change):
    posterior = fit(change(data))
    bd.save(posterior, tmp_path / "fit.nc")
    loaded = bd.load(tmp_path / "fit.nc")
    before, after = bd.decide(posterior, LOSS), bd.decide(loaded, LOSS)
    pd.testing.assert_frame_equal(after.to_frame(), before.to_frame(), check_exact=True)
    assert after.regret.equals(before.regret)
    assert repr(loaded) == repr(posterior)
    assert loaded.priors == posterior.priors


@pytest.fixture
def saved(posterior, tmp_path):
    bd.save(posterior, tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


def test_the_file_opens_in_xarray_and_holds_no_unused_column(data, tmp_path):
    bd.save(fit(data.assign(name="Secretname")), tmp_path / "fit.nc")
    assert b"Secretname" not in (tmp_path / "fit.nc").read_bytes()
    with xr.open_datatree(tmp_path / "fit.nc") as tree:
        assert tree["posterior"].sizes["draw"] == 500


def test_a_truncated_damaged_foreign_or_absent_file_is_refused(saved, tmp_path):
    whole = saved.read_bytes()
    with h5py.File(saved) as file:
        start = file["bayesdecide/0/samples/mean_coefficient"].id.get_chunk_info(0).byte_offset
    xr.Dataset({"x": ("i", [1])}).to_netcdf(tmp_path / "foreign.nc", engine="h5netcdf")
    for content in (
        whole[: len(whole) // 2],
        whole[:start] + b"damaged!" + whole[start + 8 :],
        b"",
        b"a,b\n1,2",
        (tmp_path / "foreign.nc").read_bytes(),
    ):
        saved.write_bytes(content)
        with pytest.raises(bd.InputError, match="not a fit saved by bayesdecide"):
            bd.load(saved)
    with pytest.raises(bd.InputError, match="no file"):
        bd.load(tmp_path / "absent.nc")


def test_draws_that_point_outside_the_model_are_refused(saved):
    with h5py.File(saved, "r+") as file:
        file["bayesdecide/0/samples/mean_term_factors"][0, 0, 0] = 10**9
    with pytest.raises(bd.InputError, match="do not match"):
        bd.load(saved)


def test_a_newer_file_is_refused(saved):
    with h5py.File(saved, "r+") as file:
        file.attrs["bayesdecide"] = json.dumps({"format": 99, "version": "9.0"})
    with pytest.raises(bd.InputError, match=r"newer bayesdecide \(9.0\)"):
        bd.load(saved)


def test_a_failed_save_leaves_the_old_file(saved, posterior, monkeypatch):
    def interrupted(path, contents):
        path.write_text("half")
        raise KeyboardInterrupt

    before = saved.read_bytes()
    monkeypatch.setattr(Path, "write_bytes", interrupted)
    with pytest.raises(KeyboardInterrupt):
        bd.save(posterior, saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


@pytest.mark.filterwarnings("ignore::bayesdecide.ConvergenceWarning")
def test_a_users_own_kernel_is_refused_since_it_could_not_be_loaded(data, tmp_path):
    class Own(bd.kernels.Linear):
        pass

    posterior = fit(data.head(40), features=["age"], kernel=Own(["age", "arm"]), draws=20)
    with pytest.raises(bd.InputError, match="your own kernel"):
        bd.save(posterior, tmp_path / "fit.nc")


@pytest.mark.filterwarnings("ignore::bayesdecide.ConvergenceWarning")
def test_a_kernel_keeps_the_length_of_a_numbered_column(data, tmp_path):
    kernel = bd.kernels.SquaredExponential([0, "arm"], length={0: 3.0})
    table = data.head(40).rename(columns={"age": 0})
    posterior = fit(table, features=[0], kernel=kernel, draws=20)
    bd.save(posterior, tmp_path / "fit.nc")
    assert bd.load(tmp_path / "fit.nc").expected_outcome().equals(posterior.expected_outcome())
