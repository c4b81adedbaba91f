"""Loads rows of every type, exports them, and has DuckDB, Polars and pyarrow read the Parquet with
their default settings. Spark joins them where pyspark is installed.

Usage: python parquet_readers.py TICKCTL
"""

import csv
import datetime as dt
import importlib.util
import random
import subprocess
import sys
import tempfile
import uuid

ROWS = 70_000  # A date has more than one page.
DATES = [dt.date(2026, 7, 13), dt.date(2026, 7, 14)]
EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.timezone.utc)
rng = random.Random(1)


def clock(ns, digits):
    seconds = ns // 10**9
    text = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{ns % 10**9:09}"
    return text[:digits]


def stamp(ns):
    return f"{EPOCH + dt.timedelta(days=ns // (86400 * 10**9)):%F}T{clock(ns % (86400 * 10**9), 18)}"


def maybe(make):
    return lambda row: None if rng.random() < 0.1 else make(row)


def several(make):
    return lambda row: [maybe(make)(row) for _ in range(rng.randrange(4))]


def items(spell):
    return lambda values: " ".join("0N" if v is None else spell(v) for v in values)


def any_day(row):
    return dt.date(1950, 1, 1) + dt.timedelta(days=rng.randrange(40000))


# Name: the type, the value that readers should see, and how that is written in CSV.
COLUMNS = {
    "time": ("`timespan$()", lambda row: row * 10**9 + 1, lambda v: clock(v, 18)),
    "sym": ("`symbol$()", lambda row: rng.choice(["A", "a", "../é", "BRK B", None]), str),
    "b": ("`boolean$()", lambda row: rng.random() < 0.5, str),
    "g": ("`guid$()", maybe(lambda row: str(uuid.UUID(int=rng.getrandbits(128)))), str),
    "x": ("`byte$()", lambda row: rng.randrange(256), "{:02x}".format),
    "h": ("`short$()", maybe(lambda row: rng.randint(-32767, 32767)), str),
    "int": ("`int$()", maybe(lambda row: rng.randint(1 - 2**31, 2**31 - 1)), str),
    "j": ("`long$()", maybe(lambda row: rng.randint(1 - 2**63, 2**63 - 1) >> row // 999), str),
    "runs": ("`long$()", lambda row: row // 1000, str),
    "late": ("`long$()", lambda row: row if row > 40000 else 7, str),
    "e": ("`real$()", maybe(lambda row: rng.randrange(-9999, 9999) / 8), repr),
    "f": ("`float$()", maybe(lambda row: rng.uniform(-1e9, 1e9)), repr),
    "price": ("`float$()", lambda row: rng.choice([float("inf"), 0.0, 1.01, 2.5]), repr),
    "c": ("`char$()", maybe(lambda row: rng.choice("ABC")), str),
    "same": ("`char$()", lambda row: "N", str),
    "none": ("`float$()", lambda row: None, str),
    "p": ("`timestamp$()", maybe(lambda row: rng.randrange(4 * 10**18)), stamp),
    "m": ("`month$()", maybe(lambda row: any_day(row).replace(day=1)), "{:%Y-%m}".format),
    "d": ("`date$()", maybe(any_day), str),
    "z": (
        "`datetime$()",
        maybe(lambda row: EPOCH + dt.timedelta(milliseconds=rng.randrange(10**12))),
        "{:%FT%T.%f}".format,
    ),
    "u": ("`minute$()", maybe(lambda row: row % 1440), lambda v: clock(v * 60 * 10**9, 5)),
    "v": ("`second$()", maybe(lambda row: row), lambda v: clock(v * 10**9, 8)),
    "ms": ("`time$()", maybe(lambda row: row * 1001), lambda v: clock(v * 10**6, 12)),
    "text": ("()", lambda row: rng.choice(["", 'a,"b"\n', "née", str(row)]), str),
    "levels[float]": ("()", several(lambda row: rng.randrange(999) / 100), items(repr)),
    "ids[long]": ("()", several(lambda row: rng.getrandbits(62)), items(str)),
    "tags[symbol]": ("()", lambda row: rng.sample(["x", "y", "z"], row % 3), " ".join),
}
NAMES = [heading.split("[")[0] for heading in COLUMNS]


def export(tickctl, folder):
    types = "; ".join(f"{name}:{column[0]}" for name, column in zip(NAMES, COLUMNS.values()))
    with open(f"{folder}/sym.q", "w") as file:
        file.write(f"every:([] {types})\n")
    rows = []
    with open(f"{folder}/every.csv", "w", newline="") as file:
        out = csv.writer(file)
        out.writerow(["date", *COLUMNS])
        for row in range(ROWS):
            date = DATES[row >= ROWS - 50]
            values = [make(row) for _, make, _ in COLUMNS.values()]
            spellings = [spell for _, _, spell in COLUMNS.values()]
            out.writerow([date, *("" if v is None else s(v) for s, v in zip(spellings, values))])
            rows.append({"date": date, **dict(zip(NAMES, values))})
    for command in ("load --schema sym.q every.csv", "export --format parquet --out out"):
        subprocess.run([tickctl, *command.split(), "--db", "db"], cwd=folder, check=True)
    return rows


# Each gives all rows, and how many pass a filter that it answers with the file's statistics.


def by_duckdb(path):
    import duckdb

    source = f"from '{path}/*/*.parquet'"
    return (
        duckdb.sql(source).to_arrow_table().to_pylist(),
        duckdb.sql(f"select count(*) {source} where sym >= 'a' and e < -1").fetchone()[0],
    )


def by_polars(path):
    import polars as pl

    some = pl.scan_parquet(path).filter(pl.col("sym") >= "a", pl.col("e") < -1)
    return pl.read_parquet(path).to_dicts(), len(some.collect())


def by_pyarrow(path):
    import pyarrow.parquet as pq

    rows = pq.read_table(path).to_pylist()
    for row in rows:
        row["date"] = dt.date.fromisoformat(row["date"])
    return rows, len(pq.read_table(path, filters=[("sym", ">=", "a"), ("e", "<", -1)]))


def by_pyspark(path):
    from pyspark.sql import SparkSession

    local = SparkSession.builder.master("local[1]").config("spark.ui.enabled", False)
    for setting in ("spark.driver.host", "spark.driver.bindAddress"):
        local = local.config(setting, "127.0.0.1")
    table = local.getOrCreate().read.parquet(path)
    rows = [row.asDict() for row in table.collect()]
    for row in rows:
        row["z"] = row["z"] and row["z"].astimezone(dt.timezone.utc)
    return rows, table.filter("sym >= 'a' and e < -1").count()


def check_edges(tickctl, folder):
    """Statistics with NaNs, zeros and infinities, text that is not UTF-8, and no rows."""
    import duckdb
    import polars as pl
    import pyarrow.parquet as pq

    def result(query):
        command = [tickctl, "query", "--db", f"{folder}/db", "--format", "parquet", query]
        with open(path := f"{folder}/result.parquet", "wb") as file:
            subprocess.run(command, stdout=file, stderr=subprocess.DEVNULL, check=True)
        rows = pq.read_table(path).to_pylist()
        assert rows == pl.read_parquet(path).to_dicts()
        assert rows == duckdb.sql(f"from '{path}'").to_arrow_table().to_pylist()
        return rows, pq.read_metadata(path)

    rows, footer = result('([] zero:0 0n; wide:-0w 0w; none:2#0n; s:("caf\\351"; "a\\000b"))')
    assert [row["s"] for row in rows] == ["café", "a\0b"]
    zero, wide, none = (footer.row_group(0).column(i).statistics for i in range(3))
    assert repr((zero.min, zero.max, zero.null_count, wide.min, wide.max)) == "(-0.0, 0.0, 1, -inf, inf)"
    assert not none.has_min_max and none.null_count == 2
    rows, footer = result("select time, sym from every where i < 0")
    assert rows == [] and footer.num_columns == 2


def main(tickctl):
    readers = [by_duckdb, by_polars, by_pyarrow]
    if importlib.util.find_spec("pyspark"):
        readers = [r for r in [*readers, by_pyspark] if importlib.util.find_spec(r.__name__[3:])]
    with tempfile.TemporaryDirectory() as folder:
        wanted = export(tickctl, folder)
        if importlib.util.find_spec("pyarrow") and by_polars in readers and by_duckdb in readers:
            check_edges(tickctl, folder)
        passing = sum((row["sym"] or "") >= "a" and (row["e"] or 0) < -1 for row in wanted)
        for reader in readers:
            rows, filtered = reader(f"{folder}/out/every")
            rows.sort(key=lambda row: row["time"])
            for got, want in zip(rows, wanted, strict=True):
                assert got == want, (reader, {k: (got[k], v) for k, v in want.items() if got[k] != v})
            assert filtered == passing
            print(f"{reader.__name__[3:]}: {len(rows)} rows match in {len(NAMES) + 1} columns")


main(sys.argv[1])
