"""Random numbers that belong to a unit, so that they are the same in any batch.

The generator is counter-based (Salmon et al. 2011): a value is a hash of a unit's key and a draw's number.
"""

import numpy as np
import pandas as pd

_FRACTION_BITS = 52  # of a float, so that each value, and the half that is added to it, is exact


def unit_keys(index: pd.Index, seed: int) -> np.ndarray:
    """Return a key for each label. Repeats of a label are different units, with different keys."""
    hashes = pd.util.hash_pandas_object(index.to_frame(index=False), index=False)
    occurrence = hashes.groupby(hashes).cumcount().to_numpy(dtype=np.uint64)
    seed_bits = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    return _mix(_mix(hashes.to_numpy() + occurrence) + seed_bits)


def keyed_normals(keys: np.ndarray, draws: int) -> np.ndarray:
    """Return (draw, key) standard normal values."""
    from scipy.special import ndtri

    return ndtri(keyed_uniforms(keys, draws))


def keyed_uniforms(keys: np.ndarray, draws: int) -> np.ndarray:
    """Return (draw, key) values strictly between zero and one."""
    counters = _mix(np.arange(1, draws + 1, dtype=np.uint64))
    bits = _mix(counters[:, None] + keys)
    integers = bits >> np.uint64(64 - _FRACTION_BITS)
    return (integers + 0.5) / 2**_FRACTION_BITS


def _mix(values: np.ndarray) -> np.ndarray:
    """Scramble 64-bit integers."""
    return pd.util.hash_array(values.ravel()).reshape(values.shape)
