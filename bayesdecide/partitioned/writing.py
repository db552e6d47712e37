"""Writing each row with its results, as a folder of Parquet files that share one schema."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from bayesdecide.data.tables import names_for_inputs
from bayesdecide.errors import InputError
from bayesdecide.partitioned.schemas import common_schema, conformed, renamed
from bayesdecide.partitioned.tasks import Parts, computed, for_each_partition


def frame_with_results(rows: pd.DataFrame, results: pd.DataFrame) -> pd.DataFrame:
    """Put a partition's results after its columns. Labels may repeat, so they play no part."""
    rows = rows.rename(columns=names_for_inputs(list(rows.columns), results.columns))
    return rows.assign(**{name: values.array for name, values in results.items()})


def write_parts(originals: Parts, results: Parts, folder: Path) -> None:
    """Write a file for each partition to a new or empty folder. A failure leaves none."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(
            f"{folder} is not empty, and its files would mix with these. Choose a new folder."
        )
    digits = len(str(len(results) - 1))  # so that the names sort in the rows' order
    with _staged(folder.absolute()) as staging:
        paths = [staging / f"part.{index:0{digits}}.parquet" for index in range(len(results))]
        schemas = computed(for_each_partition(_write, originals, results, paths))
        # Arrow infers the type of pandas' objects from each partition's own values.
        schema = common_schema(
            {f"partition {index}": written for index, written in enumerate(schemas)}
        )
        differing = [
            path for path, written in zip(paths, schemas, strict=True) if not written.equals(schema)
        ]
        computed(for_each_partition(partial(_rewrite, schema), differing))


def refuse_inside(output: Path, source: Path | None) -> None:
    """Refuse to write into a folder that is read, where the results would become rows of the table."""
    if source is not None and output.resolve().is_relative_to(source.resolve()):
        raise InputError(
            f"The results in {output} would join the table in {source}. Write them outside it."
        )


@contextmanager
def _staged(folder: Path) -> Iterator[Path]:
    """Yield a place to write, whose files move into `folder` once all are complete."""
    is_new = not folder.exists()
    # If the process is killed, the underscore keeps readers from taking the files for a table.
    staging = folder / f"_incomplete.{uuid.uuid4().hex[:8]}"
    staging.mkdir(parents=True)
    try:
        yield staging
    except BaseException:
        with suppress(OSError):
            # Other tasks may still be writing, and the new name is unknown to them.
            shutil.rmtree(staging.rename(staging.with_suffix(".failed")))
            if is_new:
                folder.rmdir()
        raise
    for path in sorted(staging.iterdir()):
        path.rename(folder / path.name)
    staging.rmdir()


def _write(rows: pa.Table | pd.DataFrame, results: pd.DataFrame, path: Path) -> pa.Schema:
    table = rows if isinstance(rows, pa.Table) else _as_arrow(rows)
    table = renamed(table, names_for_inputs(table.column_names, results.columns))
    added = _as_arrow(results)
    for name in added.column_names:
        table = table.append_column(name, added[name])
    pq.write_table(table, path)
    return table.schema


def _as_arrow(frame: pd.DataFrame) -> pa.Table:
    has_row_numbers_only = frame.index.name is None and frame.index.dtype.kind in "iu"
    # Parquet has no type for the bands that `pd.cut` makes, so they are written as they print.
    for name in frame.select_dtypes("category"):
        if isinstance(frame[name].cat.categories, pd.IntervalIndex):
            frame = frame.assign(**{name: frame[name].cat.rename_categories(str)})
    try:
        return pa.Table.from_pandas(frame, preserve_index=not has_row_numbers_only, nthreads=1)
    except (pa.ArrowException, ValueError, OverflowError) as error:
        raise InputError(
            f"The table cannot be written as Parquet: {error}. Give each column one name and one "
            "type, or use to_frame()."
        ) from error


def _rewrite(schema: pa.Schema, path: Path) -> None:
    with pq.ParquetFile(path) as file:
        table = file.read()
    pq.write_table(conformed(table, schema, path.name), path)
