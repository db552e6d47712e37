"""Random numbers that belong to a unit, so that they are the same in any batch."""

import numpy as np
import pandas as pd


def unit_keys(index: pd.Index, seed: int) -> np.ndarray:
    """Return a key for each label. Repeats of a label are different units, with different keys."""
    hashes = pd.util.hash_pandas_object(index.to_frame(index=False), index=False)
    repeat = hashes.groupby(hashes).cumcount().to_numpy(dtype=np.uint64)
    return _mix(
        _mix(hashes.to_numpy() + repeat) + np.random.SeedSequence(seed).generate_state(1, np.uint64)
    )


def keyed_scores(keys: np.ndarray, draws: int) -> np.ndarray:
    """Return (draw, key) standard normal values."""
    from scipy.special import ndtri

    return ndtri(keyed_uniforms(keys, draws))


def keyed_uniforms(keys: np.ndarray, draws: int) -> np.ndarray:
    """Return (draw, key) values between zero and one."""
    bits = _mix(_mix(np.arange(1, draws + 1, dtype=np.uint64))[:, None] + keys)
    return ((bits >> np.uint64(12)) + 0.5) / 2**52


def _mix(values: np.ndarray) -> np.ndarray:
    return pd.util.hash_array(values.ravel()).reshape(values.shape)
