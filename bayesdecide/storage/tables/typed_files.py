"""Reading the formats that store each cell's type: Parquet, Stata and workbooks."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow
import pyarrow.parquet
from python_calamine import CalamineSheet, CalamineWorkbook, CellError

from bayesdecide.errors import InputError
from bayesdecide.messages.text import listing
from bayesdecide.storage.tables.headers import header_key, header_row

_CODES = "codes of labels"  # the key in a table's attrs under which a Stata file's numbers are kept
_LARGEST_EXACT_INTEGER = 2**53  # in a float


def read_parquet(path: Path) -> pd.DataFrame:
    """Return a Parquet file's columns. Whole numbers stay whole where some are missing."""
    stored = pyarrow.parquet.ParquetFile(path).read()
    table = stored.to_pandas(types_mapper=_nullable, integer_object_nulls=True)
    is_row_numbers = table.index.name is None and isinstance(table.index, pd.RangeIndex)
    is_a_copy = set(table.index.names) <= set(table.columns)
    table = table.reset_index(drop=is_row_numbers or is_a_copy)
    return table.set_axis(table.index + 1)


def read_stata(path: Path) -> pd.DataFrame:
    """Return a Stata file's columns, as labels where each value has a distinct one, and else as numbers."""
    with pd.read_stata(path, convert_categoricals=False, iterator=True) as reader:
        table = reader.read().convert_dtypes()
        label_sets = reader.value_labels()
        # Variables may share a set of labels, and pandas says which set only here.
        set_names = dict(zip(table.columns, reader._lbllist, strict=True))
    codes = {}
    for name, set_name in set_names.items():
        if not label_sets.get(set_name):
            continue
        label_of = {code: label_sets[set_name].get(code) for code in table[name].dropna().unique()}
        labels = set(label_of.values())
        if labels and None not in labels and len(labels) == len(label_of):
            table[name] = table[name].astype(object).map(label_of)
            codes[name] = {label: float(code) for code, label in label_of.items()}
    table.attrs[_CODES] = codes
    return table.set_axis(table.index + 1)


def with_codes(cells: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Put a Stata file's numbers back in the place of their labels, in the named columns."""
    wanted = set(map(header_key, names))
    coded = {
        name: cells[name].map(code_of)
        for name, code_of in cells.attrs.get(_CODES, {}).items()
        if header_key(name) in wanted
    }
    return cells.assign(**coded)


def read_workbook(path: Path, named: Sequence[str]) -> pd.DataFrame:
    """Return the cells under the header, in the one sheet that has the named columns."""
    tables = {}
    errors = []
    has_merged_ranges = path.suffix.lower() != ".ods"
    with CalamineWorkbook.from_path(path) as book:
        for name in book.sheet_names:
            sheet = book.get_sheet_by_name(name, load_merged_cells=has_merged_ranges)
            cells = _cells_of(sheet, sheet.merged_cell_ranges if has_merged_ranges else [])
            try:
                header = header_row(map(_as_names, cells), named, path)
            except InputError as error:
                errors.append(error)
                continue
            row_numbers = range(header + 2, len(cells) + 1)
            tables[name] = pd.DataFrame(
                cells[header + 1 :],
                index=row_numbers,
                columns=_as_names(cells[header]),
                dtype=object,
            )
    if len(tables) > 1:
        raise InputError(
            f"The sheets {listing(tables)} of {path} all have these columns. Save the one you mean "
            "as a file of its own."
        )
    if not tables:
        raise errors[0]
    return tables.popitem()[1]


def _nullable(arrow_type: pyarrow.DataType) -> pd.ArrowDtype | None:
    """Keep Arrow's type for whole numbers and nanoseconds, which pandas' types would round."""
    is_exact = pyarrow.types.is_integer(arrow_type) or arrow_type == pyarrow.time64("ns")
    return pd.ArrowDtype(arrow_type) if is_exact else None


def _cells_of(
    sheet: CalamineSheet, merged: Sequence[tuple[tuple[int, int], ...]]
) -> list[list[object]]:
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
    cells = [[_as_shown(cell) for cell in row] for row in rows]
    # A cell that is merged down several rows is shown for each of them, but stored only in the first.
    for (top, left), (bottom, _) in merged:
        for row in cells[top + 1 : bottom + 1]:
            row[left : left + 1] = cells[top][left : left + 1]
    return cells


def _as_shown(cell: object) -> object:
    """Return an error as its text, and a whole number, which a workbook holds as a float, as whole."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) <= _LARGEST_EXACT_INTEGER:
        return int(cell)
    return cell.value if isinstance(cell, CellError) else cell


def _as_names(row: Sequence[object]) -> list[str]:
    return ["" if cell is None else str(cell) for cell in row]
