"""Times queries on the live day and on the history, beside Polars and DuckDB.

    ./dev bench queries [--quotes N] [--symbols N] [--only REGEX]

tickd reads its own files and chunks through `tickctl query`. Each peer holds the same rows in
memory twice, by time and by symbol, and is credited with whichever suits the query. All use every
CPU that this process may. A figure is the median of warm runs, and every answer of tickd's and of
Polars's is checked against DuckDB's.
"""

import argparse
import io
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
from query_shapes import Query, choices, queries

BUILD = Path(__file__).resolve().parent.parent / "build"
SESSION_SECONDS = 23400
DATE = "2026.07.13"
RUNS = 5
# Makes temporal columns, and chars, plain numbers.
PLAIN = 'plain:{flip{$[(t:type x)in 12 14 16 17h;"j"$x;t=10h;"h"$x;x]}each flip 0!x};'


def tickctl(*arguments: object, script: str = "") -> subprocess.CompletedProcess[bytes]:
    command = [str(word) for word in (BUILD / "tickctl", *arguments)]
    done = subprocess.run(command, input=script.encode(), capture_output=True, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed: {done.stderr.decode()}")
    return done


@dataclass
class Tickd:
    db: Path
    variables: str = ""

    def answer(self, q: str) -> pl.DataFrame:
        script = f"{self.variables}{PLAIN}plain {q}"
        parquet = tickctl("query", "--db", self.db, "--format", "parquet", script=script).stdout
        return pl.read_parquet(io.BytesIO(parquet))

    def microseconds(self, texts: list[str]) -> list[float]:
        lines = [self.variables, *(text for text in texts for _ in range(2 + RUNS))]
        arguments = ("query", "--db", self.db, "--format", "none", "--timing")
        log = tickctl(*arguments, script="\n".join(lines) + "\n").stderr.decode()
        times = np.array(re.findall(r"rows in (\d+) us", log), dtype=float)
        return [float(np.median(runs[2:])) for runs in times.reshape(len(texts), 2 + RUNS)]


def timed(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return (time.perf_counter() - start) * 1e6


def fastest(runs: list[Callable[[], object]]) -> float:
    """Of one peer's layouts. One that is far behind at its first run is not tried again."""
    firsts = [timed(run) for run in runs]
    return min(
        statistics.median(timed(run) for _ in range(RUNS if first < 1e5 else 1))
        for run, first in zip(runs, firsts)
        if first < max(2 * min(firsts), 1e4)
    )


class Peers:
    """A plan is given the tables in the order of `names`. Strings among `texts` are not symbols."""

    def __init__(self, tickd: Tickd, names: Sequence[str], texts: Sequence[str] = ()) -> None:
        tables = {name: tickd.answer(f"select from {name}") for name in names}
        symbols = sorted({symbol for table in tables.values() for symbol in table["sym"].unique()})
        self.duckdb = duckdb.connect()
        self.duckdb.execute(f"set threads = {len(os.sched_getaffinity(0))}")
        self.duckdb.execute(f"create type symbol as enum ({', '.join(map(repr, symbols))})")
        self.frames: dict[str, list[pl.LazyFrame]] = {"by_time": [], "by_sym": []}
        for name, table in tables.items():
            narrow = table.cast({"sym": pl.Enum(symbols)}).with_columns(
                pl.col(pl.Int16).cast(pl.UInt8), pl.col(pl.String).exclude(texts).cast(pl.Categorical)
            )
            for layout, order in ("by_time", ["date", "time"]), ("by_sym", ["sym"]):
                frame = narrow.sort(order, maintain_order=True).rechunk()
                self.frames[layout].append(frame.lazy())
                self.duckdb.register("frame", frame.to_arrow())
                self.duckdb.execute(
                    f"create schema if not exists {layout}; create table {layout}.{name} as "
                    "select * replace (sym::symbol as sym) from frame"
                )
                self.duckdb.unregister("frame")
        self.cursors = [self.duckdb.cursor().execute(f"use {layout}") for layout in self.frames]

    def answer(self, query: Query) -> pl.DataFrame:
        answer = self.cursors[1].execute(query.sql).pl()
        check(f"Polars, {query.name}", query.plan(*self.frames["by_time"]).collect(), answer)
        return answer

    def microseconds(self, query: Query) -> tuple[float, float]:
        def ask(cursor: duckdb.DuckDBPyConnection) -> object:
            return cursor.execute(query.sql).to_arrow_table()

        return (
            fastest([query.plan(*frames).collect for frames in self.frames.values()]),
            fastest([partial(ask, cursor) for cursor in self.cursors]),
        )


def comparable(frame: pl.DataFrame) -> pl.DataFrame:
    """Columns by position, and rows in an order that floats' last bits do not decide."""
    columns = [
        column.cast(pl.String if column.dtype in (pl.Enum, pl.Categorical) else column.dtype)
        .cast(pl.Int64 if column.dtype.is_decimal() else column.dtype, strict=False)
        .alias(str(place))
        for place, column in enumerate(frame)
    ]
    plain = pl.DataFrame(columns).cast({pl.Enum: pl.String, pl.Categorical: pl.String})
    exact = [column.name for column in plain if not column.dtype.is_float()]
    return plain.sort(exact[:6]) if exact else plain


def check(name: str, got: pl.DataFrame, wanted: pl.DataFrame) -> None:
    if got.shape != wanted.shape:
        sys.exit(f"{name}: the answer's shape is {got.shape}, but DuckDB's is {wanted.shape}")
    for one, other in zip(comparable(got), comparable(wanted)):
        if one.dtype == pl.String:
            same = one.fill_null("").equals(other.fill_null(""))
        else:
            x, y = (column.cast(pl.Float64).to_numpy() for column in (one, other))
            tolerance = 1e-7 if one.dtype.is_float() else 0
            same = np.allclose(x, y, rtol=tolerance, atol=tolerance, equal_nan=True)
        if not same:
            sys.exit(f"{name}: column {got.columns[int(one.name)]} differs from DuckDB's")


@dataclass
class Result:
    query: Query
    polars: float
    duckdb: float
    tickd: dict[str, float] = field(default_factory=dict)

    def lead(self, tier: str) -> float:
        return min(self.polars, self.duckdb) / self.tickd[tier]


def report(results: list[Result], tiers: list[str]) -> None:
    heads = "".join(f"{tier:>10}{'lead':>7}" for tier in tiers)
    print(f"\n{'Microseconds':<50}{'Polars':>10}{'DuckDB':>10}{heads}")
    for result in results:
        ours = "".join(f"{result.tickd[tier]:10.0f}{result.lead(tier):7.1f}" for tier in tiers)
        print(f"{result.query.name:<50}{result.polars:10.0f}{result.duckdb:10.0f}{ours}")

    everything = [result for result in results if result.query.is_of_all_symbols]
    join = [result for result in results if result.query.name == "as-of join, all trades"]
    mean = statistics.geometric_mean
    targets: list[tuple[str, int, list[Result], Callable[[list[float]], float]]] = [
        ("Geometric mean", 14, results, mean),
        ("Queries over all symbols", 2, everything, mean),
        ("As-of join of all trades", 6, join, mean),
        ("The worst query", 1, results, min),
    ]
    heads = "".join(f"{tier:>10}" for tier in tiers)
    print(f"\n{'Times as fast as the faster peer':<50}{'target':>10}{heads}")
    for name, target, some, combine in targets:
        if some:
            leads = "".join(f"{combine([one.lead(tier) for one in some]):10.1f}" for tier in tiers)
            print(f"{name:<50}{target:10}{leads}")


@contextmanager
def live_day(db: Path, quotes: int, symbols: int) -> Iterator[Tickd]:
    """A running plant with its default settings, which has been given one day's capture."""
    rate = max(20, round(quotes / SESSION_SECONDS))
    capture = db.with_suffix(".pcap")
    flags = f"--bbo {rate} --trades {round(rate / 20)} --seconds {SESSION_SECONDS} --date {DATE}"
    tickctl("gen", "--pcap", capture, "--symbols", symbols, *flags.split())
    command = [str(BUILD / "tickd"), "--db", str(db), *"--clock feed --port 0".split()]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as plant:
        try:
            if not (plant.stdout and any("ready" in line for line in plant.stdout)):
                sys.exit("tickd did not start")
            tickctl("load", "--db", db, capture)
            capture.unlink()
            yield Tickd(db)
        finally:
            plant.terminate()


def rank_symbols(tickd: Tickd) -> list[str]:
    ranked = tickd.answer("`n xdesc select n:count i by sym from bbo")["sym"].to_list()
    tickd.variables = "".join(
        f"{choice.name}:{''.join(f'`{symbol}' for symbol in choice.symbols)};"
        for choice in choices(ranked)
    )
    return ranked


def measure(tickd: Tickd, tier: str, results: list[Result], answers: list[pl.DataFrame]) -> None:
    print(f"Timing tickd, {tier}", file=sys.stderr)
    times = tickd.microseconds([result.query.q for result in results])
    for result, answer, microseconds in zip(results, answers, times):
        check(f"{tier}, {result.query.name}", tickd.answer(result.query.q), answer)
        result.tickd[tier] = microseconds


def compare(db: Path, options: argparse.Namespace) -> None:
    with live_day(db, options.quotes, options.symbols) as tickd:
        chosen = [q for q in queries(rank_symbols(tickd)) if re.search(options.only, q.name)]
        print("Timing Polars and DuckDB", file=sys.stderr)
        peers = Peers(tickd, ("bbo", "trade"))
        answers = [peers.answer(query) for query in chosen]
        results = [Result(query, *peers.microseconds(query)) for query in chosen]
        del peers
        measure(tickd, "live", results, answers)
        tickctl("eod", "--db", db)
        measure(tickd, "history", results, answers)
    report(results, ["live", "history"])


def rare_symbol(db: Path, quotes: int, symbols: int, rows: int) -> str:
    """All the columns of whichever symbol has about so many rows, on the live day and after it."""
    with live_day(db, quotes, symbols) as tickd:
        nearest = f"select[1;<abs n-{rows}] from select n:count i by sym from bbo"
        symbol, count = tickd.answer(nearest).row(0)
        query = [f"select from bbo where sym=`{symbol}"]
        live = tickd.microseconds(query)[0]
        tickctl("eod", "--db", db)
        name = f"One symbol's {count} rows of {quotes:,}, us"
        return f"{name:<50}{50:10}{live:10.0f}{tickd.microseconds(query)[0]:10.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quotes", type=int, default=20_000_000, help="a twentieth as many trades")
    parser.add_argument("--symbols", type=int, default=4000)
    parser.add_argument("--only", default="", help="the queries whose names match")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        compare(Path(scratch, "day"), options)
    for share in () if options.only else (10, 1):
        with tempfile.TemporaryDirectory() as scratch:
            quotes, rows = options.quotes // share, options.quotes // 20_000
            print(rare_symbol(Path(scratch, "day"), quotes, options.symbols, rows))


if __name__ == "__main__":
    main()
