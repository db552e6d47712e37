"""Reading a table from a file, with every cell as the user wrote it."""

import csv
import gzip
import io
import re
import zipfile
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import charset_normalizer
import pandas as pd
import pyarrow
import pyarrow.csv

from bayesdecide.core.errors import InputError
from bayesdecide.core.tables import is_missing
from bayesdecide.core.text import folded, listing
from bayesdecide.storage.cells import ends_in_totals

_HEADER_WITHIN = 50  # rows
MOST_BYTES, MOST_CELLS = 500_000_000, 200_000_000  # unpacked; and in a Parquet file
_WORKBOOKS = {".xlsx", ".xlsm", ".xls", ".ods"}
_TYPED = {".parquet": pd.read_parquet, ".pq": pd.read_parquet, ".dta": pd.read_stata}


def plain(text: Any) -> str:
    """Return a header as `folded` does, with underscores as spaces."""
    return folded(str(text).replace("_", " "))


def read_table(path: Path, named: Sequence[str], optional: Sequence[str] = ()) -> pd.DataFrame:
    """Read a CSV, TSV, Parquet, Excel or Stata file that has the named columns.

    The header is the first row that holds those names, and they are spelled as in `named`. Blank
    rows and a last row of totals are dropped. The index is each row's number in the file, for
    messages to point at.
    """
    suffix = path.suffix.lower()
    if path.is_dir():
        raise InputError(
            f"{path} is a folder. Only apply, and evaluate with --policy, take a folder of Parquet files."
        )
    try:
        _refuse_too_large(path, suffix)
        if suffix in _TYPED:
            table = _TYPED[suffix](path)
            table = table.reset_index(drop=table.index.names == [None])
            table.index += 1
            _header_row([table.columns], named, path)
        else:
            table = _workbook(path, named) if suffix in _WORKBOOKS else _delimited(path, named)
    except InputError:
        raise
    except Exception as error:  # each reader has its own exceptions for a damaged file
        raise InputError(f"{path} cannot be read as a table: {error}") from error
    table = respelled(table, [*named, *optional])
    missing = pd.DataFrame({i: is_missing(table.iloc[:, i]) for i in range(table.shape[1])})
    unnamed = (table.columns == "") & missing.all().to_numpy()
    blank = missing.all(axis=1).to_numpy()
    table = table.loc[~blank if blank.any() else slice(None), ~unnamed]
    return table.iloc[:-1] if ends_in_totals(table) else table


def respelled(table: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Spell the headers as in `names`, where they differ only as people vary them."""
    spelling = {plain(name): name for name in names if name not in table.columns}
    return table.set_axis([spelling.get(plain(name), str(name)) for name in table.columns], axis=1)


def _refuse_too_large(path: Path, suffix: str) -> None:
    """Find a file's size when unpacked, without holding it."""
    if _TYPED.get(suffix) is pd.read_parquet:
        from pyarrow.parquet import read_metadata

        about = read_metadata(path)
        if (cells := about.num_rows * about.num_columns) > MOST_CELLS:
            raise InputError(
                f"{path} has {cells:,} cells, and the limit is {MOST_CELLS:,}. Keep only the "
                "columns that are used, or split the rows."
            )
        return
    size = path.stat().st_size
    if suffix == ".gz":
        with gzip.open(path) as file:
            size = file.seek(MOST_BYTES + 1)
    elif suffix in _WORKBOOKS - {".xls"}:
        with zipfile.ZipFile(path) as archive:
            size = sum(part.file_size for part in archive.infolist())
    if size > MOST_BYTES:
        raise InputError(
            f"{path} holds over {MOST_BYTES / 1e6:,.0f} MB when unpacked, which is the limit. "
            "Save the columns that are used as Parquet, or split the rows."
        )


def _header_row(rows: Iterable[Iterable[Any]], named: Sequence[str], path: Path) -> int:
    closest: tuple[int, list[Any]] = (-1, [])
    for position, row in enumerate(islice(rows, _HEADER_WITHIN)):
        cells = list(row)
        found = {plain(cell) for cell in cells}
        held = sum(plain(name) in found for name in named)
        if held == len(named) and any(found):
            return position
        if held > closest[0] and any(found):
            closest = (held, cells)
    if closest[0] < 0:
        raise InputError(f"{path} is empty.")
    absent = [name for name in named if plain(name) not in map(plain, closest[1])]
    raise InputError(
        f"{path} has no column {listing(absent)}. Its header seems to be {listing(closest[1], 30)}."
    )


def _workbook(path: Path, named: Sequence[str]) -> pd.DataFrame:
    sheets = pd.read_excel(
        path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="calamine"
    )
    found, errors = {}, []
    for name, cells in sheets.items():
        try:
            header = _header_row(cells.itertuples(index=False), named, path)
        except InputError as error:
            errors.append(error)
            continue
        table = cells.iloc[header + 1 :].set_axis(cells.iloc[header].astype(str), axis=1)
        found[name] = table.set_axis(table.index + 1).mask(lambda t: t == "").infer_objects()
    if len(found) > 1:
        raise InputError(
            f"The sheets {listing(found)} of {path} all have these columns. Save the one you mean "
            "as a file of its own."
        )
    if not found:
        raise errors[0]
    return found.popitem()[1]


def _delimited(path: Path, named: Sequence[str]) -> pd.DataFrame:
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    encoding = _encoding(data, path)
    text = io.TextIOWrapper(io.BytesIO(data), "utf_8_sig" if encoding == "utf_8" else encoding)
    lines = list(islice(text, _HEADER_WITHIN))
    delimiter = max("\t,;|", key=lambda mark: _header_cells(lines, mark, named))
    text.seek(0)
    rows = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
    seen: list[list[str]] = []
    _header_row((seen.append(row) or row for row in rows), named, path)  # type: ignore[func-returns-value]
    if not any(line.strip() for line in text):
        raise InputError(f"{path} has a header but no rows.")
    table = _body(data, encoding, delimiter, len(seen[-1]), rows.line_num, path)
    table.attrs["delimiter"] = delimiter
    return table.set_axis([name.strip() for name in seen[-1]], axis=1)


def _encoding(data: bytes, path: Path) -> str:
    matches = charset_normalizer.from_bytes(
        data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0
    )
    # Almost any bytes are valid Windows-1252, and hardly any are valid Unicode by accident.
    match = min(matches, key=lambda each: each.encoding == "cp1252", default=None)
    if match is None:
        raise InputError(f"{path} is not text in a known encoding. Save it as CSV in UTF-8.")
    return match.encoding


def _header_cells(lines: list[str], delimiter: str, named: Sequence[str]) -> tuple[int, int]:
    """Return the most named columns that a delimiter sets apart in a line, and that line's cells."""
    wanted = set(map(plain, named))
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    return max(((len(wanted & set(map(plain, row))), len(row)) for row in rows), default=(0, 0))


def _body(
    data: bytes, encoding: str, delimiter: str, width: int, skipped: int, path: Path
) -> pd.DataFrame:
    uneven = []

    def refuse_unless_blank(row: Any) -> str:
        if re.search(rf"[^\s{re.escape(delimiter)}]", row.text):
            uneven.append(row)
        return "skip"

    names = [str(index) for index in range(width)]
    table = pyarrow.csv.read_csv(
        pyarrow.BufferReader(data),
        pyarrow.csv.ReadOptions(
            column_names=names, use_threads=False, skip_rows=skipped, encoding=encoding
        ),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=refuse_unless_blank,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pyarrow.string())),
    ).to_pandas()
    if uneven:
        raise InputError(
            f"Row {uneven[0].number} of {path} has {uneven[0].actual_columns} cells "
            f"where the header has {width}: {uneven[0].text[:80]!r}. Quote cells that hold "
            f"{delimiter!r}, and remove notes and cut-off rows."
        )
    return table.set_axis(table.index + skipped + 1)
