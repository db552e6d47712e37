"""Reading a table from a file, with every cell as the user wrote it."""

import gzip
import zipfile
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow.parquet

from bayesdecide.errors import InputError
from bayesdecide.storage.tables.delimited import read_delimited
from bayesdecide.storage.tables.headers import header_row
from bayesdecide.storage.tables.layout import without_layout
from bayesdecide.storage.tables.typed_files import read_parquet, read_stata, read_workbook

# A file is read whole, so these limits keep a small compressed one from exhausting the memory.
MOST_BYTES = 500_000_000  # when unpacked
MOST_CELLS = 200_000_000  # in a Parquet file
_WORKBOOKS = {".xlsx", ".xlsm", ".xls", ".ods"}
_PARQUET = {".parquet", ".pq"}
_STATA = ".dta"


def read_table(path: Path, named: Sequence[str]) -> tuple[pd.DataFrame, list[str]]:
    """Read a CSV, TSV, Parquet, Excel or Stata file that has the named columns.

    The header is the first row that holds those names. The index is each row's number in the file,
    for messages to point at. The sentences that come with the table say which rows were left out.
    """
    suffix = path.suffix.lower()
    if path.is_dir():
        raise InputError(
            f"{path} is a folder. Only apply, and evaluate with --policy, take a folder of Parquet files."
        )
    try:
        _refuse_too_large(path, suffix)
        table = _read_by_suffix(path, suffix, named)
    except InputError:
        raise
    except Exception as error:  # each reader has different exceptions for a damaged file
        raise InputError(f"{path} cannot be read as a table: {error}") from error
    return without_layout(table, is_sheet=suffix not in (*_PARQUET, _STATA))


def _read_by_suffix(path: Path, suffix: str, named: Sequence[str]) -> pd.DataFrame:
    if suffix in _WORKBOOKS:
        return read_workbook(path, named)
    if suffix in _PARQUET:
        table = read_parquet(path)
    elif suffix == _STATA:
        table = read_stata(path)
    else:
        return read_delimited(path, named)
    header_row([table.columns], named, path)  # refuses a table that lacks one of the columns
    return table


def _refuse_too_large(path: Path, suffix: str) -> None:
    """Find a file's size when unpacked, without holding it."""
    if suffix in _PARQUET:
        metadata = pyarrow.parquet.read_metadata(path)
        n_cells = metadata.num_rows * metadata.num_columns
        if n_cells > MOST_CELLS:
            raise InputError(
                f"{path} has {n_cells:,} cells, and the limit is {MOST_CELLS:,}. Keep only the "
                "columns that are used, or split the rows."
            )
        return
    size = path.stat().st_size
    if suffix == ".gz":
        with gzip.open(path) as file:
            size = file.seek(MOST_BYTES + 1)  # stops at the end of a shorter file
    elif suffix in _WORKBOOKS - {".xls"}:  # the others are ZIP archives
        with zipfile.ZipFile(path) as archive:
            size = sum(part.file_size for part in archive.infolist())
    if size > MOST_BYTES:
        raise InputError(
            f"{path} holds over {MOST_BYTES / 1e6:,.0f} MB when unpacked, which is the limit. "
            "Save the columns that are used as Parquet, or split the rows."
        )
