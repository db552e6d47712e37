"""Reading CSV and TSV files."""

import csv
import gzip
import io
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import charset_normalizer
import pandas as pd
import pyarrow
import pyarrow.csv

from bayesdecide.errors import InputError
from bayesdecide.storage.tables.headers import HEADER_WITHIN, header_row, plain
from bayesdecide.storage.tables.quotes import refuse_stray_quotes


def read_delimited(path: Path, named: Sequence[str]) -> pd.DataFrame:
    """Return the text of every cell under the header."""
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    encoding = _encoding(data, path)
    text = io.TextIOWrapper(io.BytesIO(data), "utf_8_sig" if encoding == "utf_8" else encoding)
    lines = list(islice(text, HEADER_WITHIN))
    delimiter = max("\t,;|", key=lambda mark: _header_cells(lines, mark, named))
    text.seek(0)
    rows = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
    seen: list[list[str]] = []
    header_row((seen.append(row) or row for row in rows), named, path)  # type: ignore[func-returns-value]
    if not any(line.strip() for line in text):
        raise InputError(f"{path} has a header but no rows.")
    if b'"' in data:
        text.seek(0)
        refuse_stray_quotes(
            text.readlines(),
            path,
            delimiter=delimiter,
            width=len(seen[-1]),
            first_row=rows.line_num,
        )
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
