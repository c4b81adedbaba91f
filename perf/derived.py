"""Times one-minute OHLCV and VWAP bars in a real plant: rate, latency and the engine's memory.

Usage: ./dev bench derived [rate] [latency] [memory] [shapes | SHAPE...] [live] [revisions] [replica]

Rate. The engine is stopped while `tickctl gen` journals the trades, and is then let go on one core.
Its time is the processor's, from then until every bar is published. Polars gets the same trades as
a frame in memory, on one thread, and the two sets of bars are compared.

Shapes. Other queries and markets are timed in the same way, and each is checked against its query.
"""

import json
import os
import signal
import socket
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

os.environ["POLARS_MAX_THREADS"] = "1"
import polars as pl  # noqa: E402

BUILD = Path(__file__).parent.parent / "build"
SYMBOLS = 10_000
QUERY = ("select open:first price, high:max price, low:min price, close:last price, volume:sum size, "
         "vwap:size wavg price by sym, time:1 xbar time.minute from trade")
TRADES = 4_500_000
DAY_RATE = 400
MINUTE_NS = 60 * 10**9
ROUNDS = 3


def tickctl(*words: str) -> str:
    command = [str(BUILD / "tickctl"), *" ".join(words).split()]
    return subprocess.run(command, check=words[0] != "status", capture_output=True, text=True).stdout


class Plant:
    """In a directory of its own, which goes with it."""

    def __init__(self, ring: str, quiet: str, queries: tuple[str, ...] = (QUERY,), more: str = "") -> None:
        self.directory = tempfile.TemporaryDirectory(prefix="derived-")
        self.db = f"{self.directory.name}/db"
        self.config = Path(self.directory.name, "tickd.yaml")
        self.config.write_text(
            f"clock: feed\nmemory: {{ring: {ring}, rdb: 1536M}}\ntables: [correction]\n{more}"
            + "derived:\n" * bool(queries)
            + "".join(f"- {{name: bar{n or ''}, query: '{query}', quiet: {quiet}}}\n"
                      for n, query in enumerate(queries)))
        command = [str(BUILD / "tickd"), "-c", str(self.config), "--db", self.db, "--port", "0",
                   "--protocol", "native", "--memif", f"{self.db}.sock"]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        assert self.process.stdout
        self.port = int(self.process.stdout.readline().split("port=")[1].split()[0])

    def __enter__(self) -> "Plant":
        return self

    def __exit__(self, *_: object) -> None:
        if self.status().get("derived"):
            self.signal_engine(signal.SIGCONT)
        self.process.terminate()
        self.process.wait()
        self.directory.cleanup()

    def status(self) -> Any:
        return json.loads(tickctl("status", f"--db {self.db} --json"))

    def engine(self) -> int:
        return int(next(p["pid"] for p in self.status()["processes"] if p["role"] == "engine"))

    def signal_engine(self, how: signal.Signals) -> None:
        os.kill(self.engine(), how)

    def settle(self) -> None:
        deadline = time.monotonic() + 120
        while not all(table["settled"] for table in self.status().get("derived", ())):
            assert time.monotonic() < deadline, "the engine does not settle"
            time.sleep(0.1)

    def generate(self, date: str, per_second: int, seconds: int, symbols: int = SYMBOLS,
                 quotes: int = 0) -> None:
        tickctl(f"gen --memif {self.db}.sock --bbo {quotes} --trades {per_second} --seconds {seconds}",
                f"--symbols {symbols} --speedup 0 --date {date}")
        deadline = time.monotonic() + 30
        while self.count(date) != per_second * seconds + 1:
            assert time.monotonic() < deadline, "the plant lacks some of the trades"

    def count(self, date: str) -> int:
        return int(self.query(f"exec count i from trade where date={date}", "csv").split()[1])

    def begin_day(self, date: str) -> None:
        """A date's first rows are read from a snapshot, and it is the journal that is to be timed."""
        self.query(f".u.upd[`trade;([]date:1#{date};time:0D04;sym:`FIRST;price:1f;size:1f)];")
        self.settle()

    def query(self, text: str, form: str = "none") -> bytes:
        command = [str(BUILD / "tickctl"), "query", "--connect", str(self.port), "--format", form, text]
        return subprocess.run(command, check=True, capture_output=True).stdout

    def frame(self, text: str) -> pl.DataFrame:
        return pl.read_parquet(self.query(text, "parquet")).rechunk()


def processor_seconds(pid: int) -> float:
    tasks = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e9


def peak_mb(plant: Plant) -> float:
    """The engine's, until it has settled."""
    engine, peak = plant.engine(), 0.0
    while not all(table["settled"] for table in plant.status()["derived"]):
        for _ in range(10):
            peak = max(peak, private_mb(engine))
            time.sleep(0.01)
    return max(peak, private_mb(engine))


def private_mb(pid: int) -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("RssAnon")) / 1024


def polars_bars(trades: pl.DataFrame) -> pl.DataFrame:
    price, size = pl.col("price"), pl.col("size")
    return trades.lazy().group_by("sym", pl.col("time") // MINUTE_NS * MINUTE_NS).agg(
        open=price.first(), high=price.max(), low=price.min(), close=price.last(), volume=size.sum(),
        vwap=(price * size).sum() / size.sum()).collect()


def time_polars(plant: Plant, date: str) -> float:
    """The best of symbols as text and as categories, which are made beforehand."""
    trades = plant.frame(f"select `long$time, sym, price, size from trade where date={date}")
    seconds = []
    for kind in pl.String, pl.Categorical, pl.Categorical:
        typed = trades.with_columns(pl.col("sym").cast(kind))
        began = time.process_time()
        theirs = polars_bars(typed)
        seconds.append(time.process_time() - began)
    ours = plant.frame(f"update `long$time from select from bar where date={date}").select(theirs.columns)
    ours, theirs = (bars.cast({"sym": pl.String}).sort("sym", "time") for bars in (ours, theirs))
    assert ours.drop("vwap").equals(theirs.drop("vwap")), "the bars differ from Polars'"
    assert ((ours["vwap"] / theirs["vwap"] - 1).abs() < 1e-12).all(), "the VWAPs differ from Polars'"
    return min(seconds)


def rate() -> None:
    ours, theirs = [], []
    with Plant("1G", "100ms") as plant:
        for day in range(ROUNDS):
            date = f"2026.07.{13 + day}"
            plant.begin_day(date)
            engine = plant.engine()
            for task in Path(f"/proc/{engine}/task").iterdir():
                os.sched_setaffinity(int(task.name), {max(os.sched_getaffinity(0))})
            plant.signal_engine(signal.SIGSTOP)
            plant.generate(date, TRADES // 300, 300)
            tickctl(f"writedown --db {plant.db}")
            repairs, began = plant.status()["derived"][0]["repairs"], processor_seconds(engine)
            plant.signal_engine(signal.SIGCONT)
            plant.settle()
            ours.append(processor_seconds(engine) - began)
            assert plant.status()["derived"][0]["repairs"] == repairs, "the rows did not come by the journal"
            theirs.append(time_polars(plant, date))
    ratio = statistics.median(b / a for a, b in zip(ours, theirs))
    print(f"Bars of {SYMBOLS:,} symbols: {TRADES / statistics.median(ours) / 1e6:.1f}M trades/s (target 20M)")
    print(f"Polars: {TRADES / statistics.median(theirs) / 1e6:.1f}M trades/s, "
          f"so {ratio:.2f} times that (target 2)", flush=True)


class Peer:
    """Enough of kdb+'s protocol to send text and to count the rows of an `upd`."""

    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.input = self.socket.makefile("rb")
        self.socket.sendall(b"\3\0")
        self.input.read(1)

    def send(self, text: str, is_sync: bool = False) -> None:
        header = struct.pack("<BBxxIBxI", 1, is_sync, 14 + len(text), 10, len(text))
        self.socket.sendall(header + text.encode())

    def receive(self) -> bytes:
        return self.input.read(struct.unpack("<4xI", self.input.read(8))[0] - 8)

    def ask(self, text: str) -> None:
        self.send(text, True)
        reply = self.receive()
        assert reply[0] != 128, reply

    def receive_rows(self) -> int:
        message = self.receive()
        return int(struct.unpack_from("<I", message, message.index(b"rev\0") + 12)[0])


def latency(symbols: int, bars: int) -> None:
    first, last = [], []
    with Plant("64M", "1h") as plant:
        feed, subscriber = Peer(plant.port), Peer(plant.port)
        feed.ask(f"s:`$\"S\",/:string til {symbols}; "
                 "put:{[t;s].u.upd[`trade;([]date:2026.07.13;time:t;sym:s;price:1f;size:1f)];}")
        subscriber.ask(".u.sub[`bar;`]")
        for minute in range(bars):
            feed.ask(f"put[0D09:00:30+{minute}*0D00:01;s]")
            time.sleep(0.02 if minute else 0.5)
            began = time.perf_counter()
            feed.send(f"put[0D09:01:01+{minute}*0D00:01;1#s]")
            rows = subscriber.receive_rows()
            first.append(time.perf_counter() - began)
            while rows < symbols:
                rows += subscriber.receive_rows()
            last.append(time.perf_counter() - began)
            assert rows == symbols
    print(f"From the tick that closes {symbols:,} bars to a subscriber: median "
          f"{statistics.median(first) * 1e3:.2f} ms to the first (target 1 ms), "
          f"{statistics.median(last) * 1e3:.2f} ms to the last", flush=True)


def memory() -> None:
    with Plant("256M", "100ms") as plant:
        for day, minutes in enumerate((10, 60, 390)):
            date = f"2026.07.{13 + day}"
            plant.begin_day(date)
            plant.generate(date, DAY_RATE, minutes * 60)
            plant.settle()
            table = plant.status()["derived"][0]
            print(f"After a day of {minutes} minutes, {table['rows']:,} bars in all: the engine has "
                  f"{private_mb(plant.engine()):.0f} MB, and {table['held']:,} groups", flush=True)
        with plant.config.open("a") as config:
            config.write(f"- {{name: added, query: '{QUERY}', quiet: 100ms}}\n")
        old, began = plant.engine(), time.monotonic()
        tickctl(f"reload --db {plant.db}")
        while Path(f"/proc/{old}").exists() or not plant.status()["healthy"]:
            time.sleep(0.01)
        peak = peak_mb(plant)
        print(f"A table added after those {390 * 60 * DAY_RATE:,} trades fills in "
              f"{time.monotonic() - began:.1f} s, with {peak:.0f} MB at most")
        plant.query(f"if[not(~/){{`time`sym xasc select from x where date={date}}}each`bar`added;'differ]")


class Shape(NamedTuple):
    queries: tuple[str, ...]
    symbols: int = SYMBOLS
    quotes: int = 0  # For each trade.


DATE = "2026.07.13"
SHAPE_RATE, SHAPE_SECONDS = 2000, 600
EVERY_AGGREGATE = ", ".join(
    [f"a{n}:{name} price" for n, name in enumerate("count first last sum min max avg var dev sdev".split())]
    + [f"b{n}:size {name} price" for n, name in enumerate("cov cor wavg wsum".split())]
    + ["c:all price>1", "d:last price where size>=100"])
SHAPES = {
    "usual": Shape((QUERY,)),
    "many-symbols": Shape((QUERY,), 200_000),
    "one-symbol": Shape((QUERY,), 1),
    "seconds": Shape((QUERY.replace("time.minute", "time.second"),)),
    "aggregates": Shape((f"select {EVERY_AGGREGATE} by sym, 0D00:01 xbar time from trade",)),
    "fifty-tables": Shape(tuple(QUERY.replace("1 xbar", f"{1 + n % 5} xbar") for n in range(50))),
    "filter": Shape(("select time, sym, worth:price*size from trade where size>=100",)),
    "aj": Shape(("select time, sym, price, bid, ask from aj[`sym`time; trade; select time, sym, bid, ask "
                 "from bbo]",), quotes=2),
    "running": Shape(("select vwap:size wavg price, last price by sym from trade",)),
    "last-quotes": Shape(("select max bid, min ask by sym from select by sym, ex from bbo",), quotes=2),
}


def check(plant: Plant, query: str) -> None:
    """By the count of rows, and the total of the last column."""
    plant.query(f"a:0!{query.replace(' trade', ' corrected trade')}; c:last cols a; b:select from bar;"
                "if[not(count[a]=count b)and 1e-9>abs 1-sum[a c]%sum b c;'differ]")


def time_engine(plant: Plant, what: str, rows: int) -> None:
    """Lets a stopped engine go."""
    engine, before = plant.engine(), sum(table["rows"] for table in plant.status()["derived"])
    began = processor_seconds(engine)
    plant.signal_engine(signal.SIGCONT)
    peak = peak_mb(plant)
    seconds = processor_seconds(engine) - began
    made = sum(table["rows"] for table in plant.status()["derived"]) - before
    print(f"{what:14} {rows:9,} rows in, {made:9,} out: {seconds:6.3f} s, {peak:4.0f} MB", flush=True)


def shape(name: str) -> None:
    queries, symbols, quotes = SHAPES[name]
    with Plant("512M", "100ms", queries) as plant:
        plant.begin_day(DATE)
        plant.signal_engine(signal.SIGSTOP)
        plant.generate(DATE, SHAPE_RATE, SHAPE_SECONDS, symbols, quotes * SHAPE_RATE)
        time_engine(plant, name, (1 + quotes) * SHAPE_RATE * SHAPE_SECONDS)
        check(plant, queries[0])


def live(name: str) -> None:
    """What a trickle costs, as each row is then a batch."""
    with Plant("64M", "2s", SHAPES[name].queries) as plant:
        plant.begin_day(DATE)
        engine = plant.engine()
        began, spent = time.monotonic(), processor_seconds(engine)
        tickctl(f"gen --memif {plant.db}.sock --bbo 0 --trades {SHAPE_RATE} --seconds 3 --date {DATE}")
        share = (processor_seconds(engine) - spent) / (time.monotonic() - began)
        print(f"{name}, at {SHAPE_RATE:,} trades a second: {share:.0%} of a core", flush=True)


def time_queries(plant: Plant, feed: Peer, what: str) -> None:
    """Each follows a late trade, and so a revision."""
    for query in "select from bar where sym=s", "select sum volume by sym from bar":
        seconds = []
        for turn in range(9):
            feed.ask(f"s:first exec sym from late 1; put late 1; {turn}")
            plant.settle()
            began = time.perf_counter()
            feed.ask(f"count {query}")
            seconds.append(time.perf_counter() - began)
        print(f"  {what}, {query}: {statistics.median(seconds) * 1e3:.2f} ms", flush=True)


def revisions() -> None:
    """Late trades and cancellations all over a whole day, and then a crash."""
    with Plant("256M", "100ms") as plant:
        plant.begin_day(DATE)
        plant.generate(DATE, DAY_RATE, 390 * 60)
        tickctl(f"writedown --db {plant.db}")
        plant.settle()
        print(f"A day of {plant.count(DATE):,} trades and {plant.status()['derived'][0]['rows']:,} bars")
        feed = Peer(plant.port)
        feed.ask("some:select date, time, sym, price, size, tradeId from trade where 0=i mod 37; at:0;"
                 "late:{some(7919*(at::at+x)+til x)mod count some};"
                 "put:{.u.upd[`trade;delete tradeId from x]}")
        time_queries(plant, feed, "After a revision")
        cancel = ".u.upd[`correction;select date, time:0D16, sym, action:`cancel, tradeId from late {}]"
        for what, text, count in [("late", "put late {}", 10), ("late", "put late {}", 10_000),
                                  ("cancelled", cancel, 10), ("cancelled", cancel, 10_000)]:
            plant.signal_engine(signal.SIGSTOP)
            feed.ask(text.format(count))
            time_engine(plant, what, count)
        time_queries(plant, feed, "After 20,000")
        old = plant.engine()
        feed.ask("put update time:0D16:00:30 from late 1")
        plant.signal_engine(signal.SIGKILL)
        while Path(f"/proc/{old}").exists() or not plant.status()["healthy"]:
            time.sleep(0.01)
        feed.ask("put update time:0D16:00:31 from late 1")
        peak = peak_mb(plant)
        print(f"After a crash the engine takes {processor_seconds(plant.engine()):.3f} s and {peak:.0f} MB")
        check(plant, QUERY)


def replica() -> None:
    trades = DAY_RATE * 390 * 60
    with Plant("256M", "100ms", ()) as plant:
        plant.begin_day(DATE)
        plant.generate(DATE, DAY_RATE, 390 * 60)
        began = time.monotonic()
        upstream = f"upstreams: [{{name: up, connect: '127.0.0.1:{plant.port}'}}]\n"
        with Plant("256M", "100ms", (), upstream) as copy:
            while copy.count(DATE) <= trades:
                time.sleep(0.1)
            print(f"A new replica starts and has {trades:,} trades in {time.monotonic() - began:.1f} s")
            engine = copy.engine()
            print(f"Its engine takes {processor_seconds(engine):.2f} s and {private_mb(engine):.0f} MB")


if __name__ == "__main__":
    parts = sys.argv[1:] or ["rate", "latency", "memory", "shapes", "live", "revisions", "replica"]
    if "rate" in parts:
        rate()
    if "latency" in parts:
        latency(10, 100)
        latency(SYMBOLS, 50)
    if "memory" in parts:
        memory()
    for name in SHAPES:
        if "shapes" in parts or name in parts:
            shape(name)
    if "live" in parts:
        live("usual")
        live("fifty-tables")
    if "revisions" in parts:
        revisions()
    if "replica" in parts:
        replica()
