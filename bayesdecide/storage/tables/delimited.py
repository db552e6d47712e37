"""Reading CSV and TSV files."""

import csv
import gzip
import io
import re
from collections.abc import Sequence
from itertools import islice, tee
from pathlib import Path
from typing import NamedTuple

import charset_normalizer
import pandas as pd
import pyarrow
import pyarrow.csv

from bayesdecide.errors import InputError
from bayesdecide.storage.tables.headers import HEADER_WITHIN, header_key, header_row
from bayesdecide.storage.tables.quotes import refuse_stray_quotes

_DELIMITERS = "\t,;|"


class _Header(NamedTuple):
    """A file's column names, what separates them, and how many lines come before the first row."""

    names: list[str]
    delimiter: str
    end: int


def read_delimited(path: Path, named: Sequence[str]) -> pd.DataFrame:
    """Return the text of every cell under the header."""
    data = path.read_bytes()
    if path.suffix == ".gz":
        data = gzip.decompress(data)
    encoding = _encoding(data, path)
    # The codec utf_8_sig drops the byte order mark that Excel writes.
    text = io.TextIOWrapper(io.BytesIO(data), "utf_8_sig" if encoding == "utf_8" else encoding)
    header = _read_header(text, named, path)
    if not any(line.strip() for line in text):
        raise InputError(f"{path} has a header but no rows.")
    if b'"' in data:
        text.seek(0)
        refuse_stray_quotes(
            text.readlines(),
            path,
            delimiter=header.delimiter,
            width=len(header.names),
            first_row=header.end,
        )
    table = _read_body(data, header, encoding=encoding, path=path)
    table.attrs["delimiter"] = header.delimiter
    return table.set_axis(header.names, axis=1)


def _read_header(text: io.TextIOWrapper, named: Sequence[str], path: Path) -> _Header:
    """Find the header, and leave the stream just after it."""
    lines = list(islice(text, HEADER_WITHIN))
    delimiter = max(_DELIMITERS, key=lambda mark: _header_cells(lines, mark, named))
    text.seek(0)
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
    # Both copies are lazy, so the reader goes no further than the header.
    searched, replayed = tee(reader)
    position = header_row(searched, named, path)
    names = next(islice(replayed, position, None))
    return _Header(names=[name.strip() for name in names], delimiter=delimiter, end=reader.line_num)


def _encoding(data: bytes, path: Path) -> str:
    matches = charset_normalizer.from_bytes(
        data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0
    )
    # Almost any bytes are valid Windows-1252, and hardly any are valid Unicode by accident.
    match = min(matches, key=lambda candidate: candidate.encoding == "cp1252", default=None)
    if match is None:
        raise InputError(f"{path} is not text in a known encoding. Save it as CSV in UTF-8.")
    return match.encoding


def _header_cells(lines: list[str], delimiter: str, named: Sequence[str]) -> tuple[int, int]:
    """Return the most named columns that a delimiter sets apart in a line, and that line's cells."""
    wanted = set(map(header_key, named))
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    return max(
        ((len(wanted & set(map(header_key, row))), len(row)) for row in rows), default=(0, 0)
    )


def _read_body(data: bytes, header: _Header, *, encoding: str, path: Path) -> pd.DataFrame:
    """Return the rows as text, labelled by their numbers in the file."""
    delimiter = header.delimiter
    width = len(header.names)
    uneven = []

    def note_unless_blank(row: pyarrow.csv.InvalidRow) -> str:
        if re.search(rf"[^\s{re.escape(delimiter)}]", row.text):
            uneven.append(row)
        return "skip"

    names = [str(index) for index in range(width)]
    table = pyarrow.csv.read_csv(
        pyarrow.BufferReader(data),
        pyarrow.csv.ReadOptions(
            column_names=names, use_threads=False, skip_rows=header.end, encoding=encoding
        ),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=note_unless_blank,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pyarrow.string())),
    ).to_pandas()
    if uneven:
        raise InputError(
            f"Row {uneven[0].number} of {path} has {uneven[0].actual_columns} cells "
            f"where the header has {width}: {uneven[0].text[:80]!r}. Quote cells that hold "
            f"{delimiter!r}, and remove notes and cut-off rows."
        )
    return table.set_axis(table.index + header.end + 1)
