"""The two kinds of plain data that a saved fit is made of."""

from typing import Any

import numpy as np

type Record = dict[str, Any]  # goes into JSON
type Arrays = dict[str, np.ndarray]  # one netCDF group
type Groups = dict[str, Arrays]
