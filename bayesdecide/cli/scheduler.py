"""The Dask scheduler that a command names."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from bayesdecide.errors import InputError

if TYPE_CHECKING:
    from distributed import Client


def connected(address: str | None) -> AbstractContextManager["Client | None"]:
    """Return a client of the scheduler at an address, or nothing if there is no address."""
    if not address:
        return nullcontext()
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--dask needs Dask: pip install 'bayesdecide[dask]'.") from None
    return Client(address)


def require_folder_for(address: str | None, table: Path) -> None:
    """Refuse a scheduler that would stay idle."""
    if address and not table.is_dir():
        raise InputError(f"--dask works on a folder of Parquet files, and {table} is one file.")
