"""Times `tickctl query` printing 1M rows in each format, beside Polars and DuckDB.

Ours is the whole command, start-up and query included. The peers already hold the rows in memory.
All write to /dev/null.
"""

import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import duckdb
import polars

TICKCTL = str(Path(__file__).parent.parent / "build" / "tickctl")
RUNS = 3


def median_ms(work: Callable[[], object]) -> float:
    times = []
    for _ in range(RUNS):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return statistics.median(times) * 1000


def tickctl(*arguments: str, out: str = "/dev/null") -> None:
    with open(out, "wb") as file:
        subprocess.run([TICKCTL, *arguments], stdout=file, check=True)


def compare(scratch: str, table: str) -> None:
    query = ["query", "--db", f"{scratch}/db", f"select from {table}", "--format"]
    tickctl(*query, "parquet", out=f"{scratch}/rows.parquet")
    rows = polars.read_parquet(f"{scratch}/rows.parquet")
    # Polars cannot write a duration as CSV; a time of day is as long.
    rows = rows.with_columns(
        polars.col(name).cast(polars.Int64).cast(polars.Time)
        for name in rows.columns
        if name == "time" or name.endswith("Timestamp")
    )
    duck = duckdb.connect()
    duck.execute("create table t as from rows")
    for form, write in (("csv", rows.write_csv), ("json", rows.write_ndjson)):
        ours = median_ms(lambda: tickctl(*query, form))
        by_polars = median_ms(lambda: write("/dev/null"))
        copy = f"copy t to '/dev/null' (format {form}, use_tmp_file false)"
        by_duckdb = median_ms(lambda: duck.execute(copy))
        ratio = min(by_polars, by_duckdb) / ours
        print(f"{table:6} {form:5} {ours:8.0f} {by_polars:8.0f} {by_duckdb:8.0f} {ratio:8.2f}")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        market = "--bbo 100000 --trades 100000 --seconds 10 --symbols 1000 --date 2026-07-13"
        tickctl("gen", "--pcap", f"{scratch}/day.pcap", "--speedup", "0", *market.split())
        tickctl("load", "--db", f"{scratch}/db", f"{scratch}/day.pcap")
        tickctl("eod", "--db", f"{scratch}/db")
        print(f"{'1M rows, ms':12} {'tickctl':>8} {'Polars':>8} {'DuckDB':>8} {'speed':>8}")
        for table in ("bbo", "trade"):
            compare(scratch, table)


if __name__ == "__main__":
    main()
