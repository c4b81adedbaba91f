"""Times queries on databases of unusual shapes, beside Polars and DuckDB.

    ./dev bench query_extremes [--only REGEX] [--keep DIR]

Each shape is one table, loaded from CSV and merged into history. The method is that of queries.py.
`first` is a query's time in a new process, and `cold` the same once the database's files have been
dropped from the page cache; the peers have no counterpart, as they hold their rows in memory.
"""

import argparse
import os
import re
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from polars import col
from queries import Peers, Tickd, check, tickctl
from query_shapes import MINUTE, Query

SCHEMA = "t:([]time:`timespan$();sym:`symbol$();price:`float$();size:`long$();account:`long$(){})"
TEXTS = ("user", "ref", "note")
WORDS = "bought sold crossed the block after a late call from desk one two for client hedge".split()
HEADS = ("Polars", "DuckDB", "tickd", "lead", "first", "cold")
DAY = date(2026, 7, 13)
SECOND = MINUTE // 60


@dataclass(frozen=True)
class Shape:
    name: str
    rows: int  # Of each date.
    symbols: int
    queries: Callable[[], Iterator[Query]]
    dates: int = 1
    has_texts: bool = False

    def frame(self) -> pl.DataFrame:
        random = np.random.default_rng(1)
        step = 390 * MINUTE // self.rows
        frame = pl.DataFrame(
            {
                "time": pl.Series(570 * MINUTE + np.arange(self.rows) * step).cast(pl.Time),
                "sym": "S" + pl.Series(random.integers(self.symbols, size=self.rows)).cast(pl.String),
                "price": random.permutation(self.rows) / 100 + 1,
                "size": random.integers(1, 1000, size=self.rows),
                "account": random.integers(self.rows // 2, size=self.rows) * 7919,
            }
        )
        if not self.has_texts:
            return frame
        words = (pl.Series(WORDS).gather(random.integers(len(WORDS), size=self.rows)) for _ in range(8))
        return frame.with_columns(
            user=pl.format("trader.{}@example.com", col("size")),
            ref=pl.format("ORDER-{}", pl.Series(random.permutation(self.rows))),
            note=pl.concat_str([pl.lit(word) for word in words], separator=" "),
        )

    def store(self, db: Path) -> None:
        schema, text = db.with_suffix(".q"), db.with_suffix(".csv")
        schema.write_text(SCHEMA.format("".join(f";{name}:()" for name in TEXTS if self.has_texts)))
        self.frame().write_csv(text)
        tickctl("load", "--db", db, "--schema", schema, "--table", "t", "--date", DAY, text)
        tickctl("eod", "--db", db)
        text.unlink()
        for back in range(1, self.dates):  # Copies are far quicker to make than days.
            for tree in db / "hdb", db / "hdb.tickd" / "index":
                shutil.copytree(tree / f"{DAY:%Y.%m.%d}", tree / f"{DAY - timedelta(back):%Y.%m.%d}")


def grouped(name: str, keys: str) -> Query:
    columns = keys.split(",")
    return Query(
        name,
        f"select n:count i,volume:sum size,max price by {keys} from t",
        f"select {keys}, count(*), sum(size), max(price) from t group by all order by {keys}",
        lambda t: t.group_by(columns)
        .agg(pl.len(), volume=col("size").sum(), high=col("price").max())
        .sort(columns),
    )


def sorted_by(name: str, keys: str) -> Query:
    return Query(
        name,
        f"`{keys.replace(',', '`')} xasc select {keys},time from t",
        f"select {keys}, time from t order by {keys}",
        lambda t: t.select(*keys.split(","), "time").sort(keys.split(",")),
    )


def distinct(column: str) -> Query:
    return Query(
        f"distinct {column}",
        f"select distinct {column} from t",
        f"select distinct {column} from t",
        lambda t: t.select(column).unique(),
    )


def of_symbols() -> Iterator[Query]:
    yield Query(
        "one symbol",
        "select time,price from t where sym=`S0",
        "select time, price from t where sym = 'S0'::symbol",
        lambda t: t.filter(col("sym") == "S0").select("time", "price"),
    )
    yield grouped("totals by symbol", "sym")
    yield Query(
        "last by symbol",
        "select last price by sym from t",
        "select sym, arg_max(price, (date, time)) from t group by 1 order by 1",
        lambda t: t.group_by("sym").agg(col("price").last()).sort("sym"),
    )
    yield Query(
        "the ten dearest",
        "select[10;>price] sym,time,price from t",
        "select sym, time, price from t order by price desc limit 10",
        lambda t: t.select("sym", "time", "price").top_k(10, by="price"),
    )


def of_a_day() -> Iterator[Query]:
    yield from of_symbols()
    yield Query(
        "running volume by symbol",
        "update sums size by sym from select sym,time,size from t",
        "select sym, time, sum(size) over (partition by sym order by time) from t",
        lambda t: t.select("sym", "time", col("size").cum_sum().over("sym")),
    )
    yield Query(
        "median by symbol",
        "select med price by sym from t",
        "select sym, median(price) from t group by 1 order by 1",
        lambda t: t.group_by("sym").agg(col("price").median()).sort("sym"),
    )
    yield Query(
        "window join",
        "wj1[-0D00:00:01 0D00:00:00+\\:x`time;`sym`time;x:select sym,time from t;(t;(max;`price))]",
        "select sym, time, max(price) over (partition by sym order by time "
        f"range {SECOND} preceding) from t",
        lambda t: t.select(
            "sym", "time", col("price").rolling_max_by("time", f"{SECOND}i", closed="both").over("sym")
        ),
    )


def of_keys() -> Iterator[Query]:
    yield grouped("totals by account", "account")
    yield grouped("totals by symbol and size", "sym,size")
    yield grouped("totals by size", "size")
    yield distinct("account")
    yield Query(
        "accounts by symbol",
        "select n:count distinct account by sym from t",
        "select sym, count(distinct account) from t group by 1 order by 1",
        lambda t: t.group_by("sym").agg(col("account").n_unique()).sort("sym"),
    )
    yield sorted_by("sort by price", "price")
    yield sorted_by("sort by size and account", "size,account")
    yield Query(
        "look-up join",
        "(select account,time from t)lj select sum size by account from t",
        "select account, time, total from t left join "
        "(select account, sum(size) total from t group by 1) using (account)",
        lambda t: t.select("account", "time").join(
            t.group_by("account").agg(col("size").sum()), on="account", how="left"
        ),
    )
    yield Query(
        "symbols like a pattern",
        'select sum size from t where sym like "S1*"',
        "select sum(size) from t where sym like 'S1%'",
        lambda t: t.filter(col("sym").cast(pl.String).str.starts_with("S1")).select(col("size").sum()),
    )


def of_texts() -> Iterator[Query]:
    yield Query(
        "a prefix",
        'select time,note from t where ref like "ORDER-123*"',
        "select time, note from t where ref like 'ORDER-123%'",
        lambda t: t.filter(col("ref").str.starts_with("ORDER-123")).select("time", "note"),
    )
    yield Query(
        "a phrase",
        'select n:count i from t where note like "*late call*"',
        "select count(*) from t where note like '%late call%'",
        lambda t: t.filter(col("note").str.contains("late call", literal=True)).select(pl.len()),
    )
    yield Query(
        "among strings",
        'select time from t where ref in("ORDER-12";"ORDER-77")',
        "select time from t where ref in ('ORDER-12', 'ORDER-77')",
        lambda t: t.filter(col("ref").is_in(["ORDER-12", "ORDER-77"])).select("time"),
    )
    yield grouped("totals by user", "user")
    yield distinct("user")
    yield sorted_by("sort by reference", "ref")


def of_dates() -> Iterator[Query]:
    yield from of_symbols()
    yield Query(
        "count by date",
        "select n:count i by date from t",
        "select date, count(*) from t group by 1 order by 1",
        lambda t: t.group_by("date").len().sort("date"),
    )
    yield grouped("totals by date and symbol", "date,sym")


SHAPES = (
    Shape("200,000 symbols", 600_000, 200_000, of_a_day),
    Shape("one symbol", 500_000, 1, of_a_day),
    Shape("keys", 1_000_000, 1000, of_keys),
    Shape("strings", 300_000, 1000, of_texts, has_texts=True),
    Shape("2,500 dates", 400, 50, of_dates, dates=2500),
    Shape("100 rows", 100, 5, of_a_day),
)


def evict(db: Path) -> None:
    for path in filter(Path.is_file, db.rglob("*")):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def first_microseconds(db: Path, query: Query) -> int:
    log = tickctl("query", "--db", db, "--format", "none", "--timing", query.q).stderr.decode()
    return int(re.findall(r"rows in (\d+) us", log)[0])


def compare(shape: Shape, db: Path, queries: list[Query]) -> Iterator[float]:
    if not db.exists():
        shape.store(db)
    tickd = Tickd(db)
    peers = Peers(tickd, ["t"], TEXTS)
    print(f"\n{shape.name + ', us':<30}", *(f"{head:>9}" for head in HEADS))
    for place, (query, ours) in enumerate(zip(queries, tickd.microseconds([q.q for q in queries]))):
        check(f"{shape.name}, {query.name}", tickd.answer(query.q), peers.answer(query))
        polars, duckdb = peers.microseconds(query)
        firsts = [first_microseconds(db, query)]
        if place == 0:
            evict(db)
            firsts.append(first_microseconds(db, query))
        lead = min(polars, duckdb) / ours
        times = (f"{time:9.0f}" for time in (polars, duckdb, ours))
        print(f"{query.name:<30}", *times, f"{lead:9.1f}", *(f"{time:9}" for time in firsts))
        yield lead


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the queries whose 'shape: name' matches")
    parser.add_argument("--keep", type=Path, help="keeps the databases here, for the next run")
    options = parser.parse_args()
    leads: list[float] = []
    with tempfile.TemporaryDirectory() as scratch:
        for shape in SHAPES:
            db = Path(options.keep or scratch, re.sub(r"\W", "", shape.name))
            chosen = [q for q in shape.queries() if re.search(options.only, f"{shape.name}: {q.name}")]
            leads += compare(shape, db, chosen) if chosen else ()
    if not leads:
        sys.exit("no query matches")
    print(f"\nGeometric mean {statistics.geometric_mean(leads):.1f}, worst {min(leads):.2f}")


if __name__ == "__main__":
    main()
