"""Tables too large for one machine: a Dask DataFrame, or a folder of Parquet files.

The work runs on the current Dask client, or without one in this process, a partition at a time. Costs,
weights and groups are read from each row's own columns.
"""

from bayesdecide.partitioned.deciding import apply, decide
from bayesdecide.partitioned.evaluating import evaluate

__all__ = ["apply", "decide", "evaluate"]
