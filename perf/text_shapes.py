"""Times `tickctl load` and `export` on files of many shapes, beside Polars and DuckDB.

The peers read the same files and write Parquet, partitioned by date where there are several, or write
rows that they already hold. They run inside this process and sync nothing.
"""

import shutil
import statistics
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa

TICKCTL = Path(__file__).parent.parent / "build" / "tickctl"
RUNS = 3
DATES = 2500
Q_TYPES = {"Datetime": "`timestamp$()", "Float64": "`float$()", "Int64": "`long$()", "String": "()"}


@dataclass
class Shape:
    name: str
    rows: pl.DataFrame
    codec: str = ""
    file_per_date: bool = False
    is_exported: bool = False


def trades(count: int, symbols: int, dates: int = 1) -> pl.DataFrame:
    """Times are UTC, within New York's day. One column has floats of 17 digits."""
    random = np.random.default_rng(1)
    row, each = np.arange(count), count // dates
    nanoseconds = row // each * 86400 * 10**9 + row % each * (23400 * 10**9 // each)
    return pl.DataFrame(
        {
            "time": np.datetime64("2016-01-04T14:30", "ns") + nanoseconds // 1000 * 1000,
            "sym": "S" + pl.Series(random.integers(symbols, size=count)).cast(pl.String),
            "price": random.integers(100, 99999, count) / 100,
            "size": random.integers(1, 5000, count),
            "change": random.normal(size=count),
        }
    )


def with_strings(rows: pl.DataFrame) -> pl.DataFrame:
    texts = ('order {}, "filled" at the close', "desk {}", "a note of some length, number {}")
    notes = {f"note{n}": pl.format(texts[n % 3], pl.col("size") * (n + 1)) for n in range(20)}
    return rows.with_columns(**notes)


def shapes(count: int) -> Iterator[Shape]:
    yield Shape("100 rows", trades(100, 10), is_exported=True)
    yield Shape("usual", trades(count, 1000), is_exported=True)
    yield Shape("gzip", trades(count, 1000), codec="gzip")
    yield Shape("zstd", trades(count, 1000), codec="zstd")
    yield Shape("one symbol", trades(count, 1))
    yield Shape("200,000 symbols", trades(count, 200_000), is_exported=True)
    yield Shape("20 strings", with_strings(trades(count // 10, 1000)), is_exported=True)
    daily = trades(DATES * 100, 100, DATES)
    yield Shape("2,500 dates", daily.sort("sym", maintain_order=True), is_exported=True)
    yield Shape("2,500 files", daily, file_per_date=True)


def write_files(shape: Shape, folder: Path) -> list[Path]:
    types = {name: Q_TYPES[str(kind.base_type())] for name, kind in shape.rows.schema.items()}
    columns = ";".join(f"{name}:{kind}" for name, kind in (types | {"sym": "`$()"}).items())
    (folder / "sym.q").write_text(f"t:([]{columns})\n")
    suffix = {"": "", "gzip": ".gz", "zstd": ".zst"}[shape.codec]
    pieces = list(shape.rows.iter_slices(len(shape.rows) // (DATES if shape.file_per_date else 1)))
    files = [folder / f"{number}.csv{suffix}" for number in range(len(pieces))]
    for piece, file in zip(pieces, files):
        with pa.output_stream(str(file), compression=shape.codec or None) as out:
            out.write(piece.write_csv().encode())
    return files


def tickctl(*words: object) -> None:
    subprocess.run([TICKCTL, *map(str, words)], stdout=subprocess.DEVNULL, check=True)


def compare(name: str, out: Path, *rivals: Callable[[], object]) -> None:
    """Each rival writes in `out`. Ours is the first. A peer that is far behind the other runs once."""
    times: list[list[float]] = [[] for _ in rivals]
    for _ in range(RUNS):
        for rival, seconds in zip(rivals, times):
            if seconds and rival is not rivals[0] and seconds[0] > 3 * min(peer[0] for peer in times[1:]):
                continue
            shutil.rmtree(out, ignore_errors=True)
            out.mkdir()
            began = perf_counter()
            rival()
            seconds.append(perf_counter() - began)
    ours, *peers = (statistics.median(seconds) for seconds in times)
    rest = "".join(f"{peer:9.3f}" for peer in peers) + f"{min(peers) / ours:7.2f}" if peers else ""
    print(f"{name:36}{ours:9.3f}{rest}", flush=True)


def by_polars(rows: pl.DataFrame, out: Path, kind: str, is_dated: bool) -> None:
    if is_dated:
        for number, day in enumerate(rows.with_columns(date=pl.col("time").dt.date()).partition_by("date")):
            by_polars(day, out / str(number), kind, False)
    else:
        out.mkdir(exist_ok=True)
        (rows.write_csv if kind == "csv" else rows.write_parquet)(out / "t")


def by_duckdb(session: duckdb.DuckDBPyConnection, source: str, out: Path, kind: str, is_dated: bool) -> None:
    date, options = (", time::date as date", ", partition_by date") if is_dated else ("", "")
    session.sql(f"copy (select *{date} from {source}) to '{out}/t' (format {kind}{options})")


def time_shape(shape: Shape, folder: Path) -> None:
    files, db, out = write_files(shape, folder), folder / "db", folder / "out"
    is_dated = shape.rows["time"].dt.date().n_unique() > 1
    session, source = duckdb.connect(), f"read_csv('{folder}/*.csv*')"
    load = ["load", "--schema", folder / "sym.q", *files, "--db"]
    compare(
        f"{shape.name}: load",
        out,
        lambda: tickctl(*load, out / "db"),
        lambda: by_polars(pl.scan_csv(files, schema=shape.rows.schema).collect(), out, "parquet", is_dated),
        lambda: by_duckdb(session, source, out, "parquet", is_dated),
    )
    if not shape.is_exported:
        return
    tickctl(*load, db)
    session.sql(f"create table t as from {source}")
    export = ["export", "--db", db, "--out", out, "--format"]
    for kind in ("parquet", "csv"):
        compare(
            f"{shape.name}: to {kind}",
            out,
            lambda: tickctl(*export, kind),
            lambda: by_polars(shape.rows, out, kind, is_dated),
            lambda: by_duckdb(session, "t", out, kind, is_dated),
        )
    compare(f"{shape.name}: to tplog", out, lambda: tickctl(*export, "tplog"))


def time_shapes(count: int, words: str, scratch: Path) -> None:
    print(f"{'Median seconds':36}{'tickctl':>9}{'Polars':>9}{'DuckDB':>9}{'ratio':>7}")
    for shape in shapes(count):
        if words in shape.name:
            folder = scratch / "shape"
            folder.mkdir()
            time_shape(shape, folder)
            shutil.rmtree(folder)
