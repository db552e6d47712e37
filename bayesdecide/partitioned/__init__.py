"""Tables too large for one machine: a Dask DataFrame, or a folder of Parquet files.

The work runs on the current Dask client, or without one in this process, a partition at a time. Costs,
weights and groups are read from each row's own columns.
"""

from bayesdecide.errors import InputError

try:
    from bayesdecide.partitioned.applying import apply
    from bayesdecide.partitioned.deciding import decide
    from bayesdecide.partitioned.evaluating import evaluate
except ModuleNotFoundError as error:
    if str(error.name).partition(".")[0] not in ("dask", "fsspec"):
        raise
    raise InputError("Tables in partitions need Dask: pip install 'bayesdecide[dask]'.") from None

__all__ = ["apply", "decide", "evaluate"]
