"""Runs docs/python.md against two weeks of history and an open day that has gaps and corrections,
and checks each answer with pandas on the generator's own record."""

import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
from plant import ROOT, SMALL_MEMORY, check, running, scratch, tickctl

HISTORY, TODAY = pd.bdate_range("2026-06-29", "2026-07-10"), pd.Timestamp("2026-07-13")
DAY, SYMS = HISTORY[-1], ["AAPL", "F", "IBM"]
SECOND = pd.Timedelta(seconds=1)


def make_database():
    market = ("gen", "--bbo", "1", "--trades", "1", "--speedup", "0")
    tickctl(*market, "--pcap", "old.pcap", "--record", "old", "--date", "2026-06-29",
            "--seconds", str(23400 * len(HISTORY)), check=True)
    tickctl(*market, "--pcap", "new.pcap", "--record", "new", "--date", "2026-07-13",
            "--seconds", "9000", "--shared-loss", "0.0003", "--seed", "2", check=True)
    tickctl("load", "--db", "db", "--tables", "correction", "old.pcap", check=True)
    tickctl("eod", "--db", "db", check=True)
    tickctl("load", "--db", "db", "new.pcap", check=True)


def recorded(folder, table, dates):
    rows = pd.read_csv(f"{folder}/{table}.csv", keep_default_na=False, float_precision="round_trip")
    for column in ("time", "participantTimestamp"):
        rows[column] = pd.to_timedelta(rows[column].str[2:])
    return rows.assign(date=dates[(rows.time.diff() < pd.Timedelta(0)).cumsum()])


def raw_rows(q, table):
    """What was sent less what was lost, and how much that is."""
    sent = recorded("new", table, pd.DatetimeIndex([TODAY]))
    kept = sent[sent.time.isin(q(f"select time from {table}").time)]
    return pd.concat([recorded("old", table, HISTORY), kept], ignore_index=True), len(sent) - len(kept)


def same(what, got, wanted):
    got, wanted = (frame.reset_index(drop=frame.index.names == [None]) for frame in (got, wanted))
    got = got.applymap(lambda cell: cell.decode() if isinstance(cell, bytes) else cell)
    pd.testing.assert_frame_equal(got[wanted.columns], wanted, check_dtype=False, rtol=1e-9)
    check(f"{what}: {len(wanted)} rows", len(wanted) > 0)


def bars(rows, width):
    rows = rows.assign(time=rows.time.dt.floor(width), worth=rows.price * rows["size"])
    result = rows.groupby(["sym", "time"]).agg(
        open=("price", "first"), high=("price", "max"), low=("price", "min"), close=("price", "last"),
        volume=("size", "sum"), vwap=("worth", "sum"))
    return result.assign(vwap=result.vwap / result.volume)


def last_of(trade, bbo):
    trade, bbo = (rows[rows.sym.isin(SYMS)].groupby("sym").last() for rows in (trade, bbo))
    return trade[["price"]].join(bbo[["bid", "ask"]])


def check_joins(page, trade, bbo):
    trade, bbo = trade[trade.date == DAY], bbo[bbo.date == DAY]
    close = pd.Timedelta("15:59:00")
    same("as of 15:59", page.then, last_of(trade[trade.time <= close], bbo[bbo.time <= close]))

    window = trade[trade.sym.isin(SYMS) & trade.time.between(36000 * SECOND, 39600 * SECOND)]
    window = window.assign(time=window.participantTimestamp)[["sym", "time", "price"]]
    quotes = bbo.assign(time=bbo.participantTimestamp)[["sym", "time", "bid", "ask"]]
    joined = pd.merge_asof(window, quotes, on="time", by="sym", tolerance=30 * SECOND)
    check("the tolerance matters", 0 < joined.bid.isna().sum() < len(joined))
    same("prevailing quotes", page.joined, joined.sort_values(["sym", "time"]))

    def mid(seconds):
        later = page.fills.assign(time=page.fills.time + seconds * SECOND)
        quote = pd.merge_asof(later, bbo, on="time", by="sym")
        return (quote.bid + quote.ask) / 2

    side, price = page.fills.side, page.fills.price
    marks = {f"m{seconds}": side * (mid(seconds) - price) for seconds in (1, 10, 60)}
    same("markouts", page.marks, pd.DataFrame({"spread": 2 * side * (price - mid(0)), **marks}))


def check_stream(page, sent):
    got = next(page.batches)
    while len(got) < len(sent):
        got = pd.concat([got, next(page.batches)])
    same("the stream's history", got, sent[["sym", "time", "price"]])
    page.q(".u.upd[`trade;`date`time`sym`price!(.z.D;0D12:00:01;`IBM;123.25)]")
    check("then live rows", list(next(page.batches).price) == [123.25])
    page.batches.close()


def check_day(page):
    q = page.q
    (trade, trades_lost), (bbo, quotes_lost) = raw_rows(q, "trade"), raw_rows(q, "bbo")
    today = trade[trade.date == TODAY]
    listed = q("exec sum 1+toSeq-fromSeq from gaps")
    check("gaps lists what was lost", 0 < trades_lost + quotes_lost == listed)
    check("the clock is the feed's", q("(.z.D=2026.07.13)and .z.N within 11:59 12:00"))

    check("tables and columns", b"trade" in list(page.tables) and page.columns.t[b"price"] == "f")
    same("dates", page.days, trade.groupby("date").agg(rows=("sym", "size"), symbols=("sym", "nunique")))
    check("history is whole, today is not", page.no_gaps and not q(".gw.complete[`trade;.z.D;.z.D]"))
    same("absent", page.absent, pd.DataFrame({"date": HISTORY[2:], "sym": "NEW"}))
    ibm = trade[(trade.sym == "IBM") & (trade.date >= "2026-07-07")]
    same("one symbol", page.ibm, ibm.assign(time=ibm.date + ibm.time)[["time", "price", "size"]])
    same("the latest", page.now, last_of(trade, bbo))
    check("strings do for .gw", list(q(".gw.lastTrade", ["IBM", "F"]).sym) == [b"IBM", b"F"])
    check_joins(page, trade, bbo)

    first, second = today.index[today.sym == "IBM"][:2]
    corrected = today.drop(first)
    corrected.loc[second, "price"] = 999
    same("second bars", page.seconds, bars(today, "S"))
    same("corrected minute bars", page.minutes, bars(corrected, "T"))
    same("corrected daily bars", page.daily, bars(corrected, "D"))

    july = bbo[bbo.date.dt.month == 7].assign(spread=bbo.ask - bbo.bid)
    same("a month", page.month, july.groupby("sym").agg(n=("spread", "size"), spread=("spread", "mean")))
    volumes = trade[trade.date.dt.month == 7].groupby("sym")["size"].sum()
    check("Parquet", {sym: size for sym, size in page.volumes.rows()} == volumes.to_dict())
    with page.post("select from trade where date=2026.07.10", "parquet") as reply:
        check("a rerun is the same", reply.read() == Path("trade-2026-07-10.parquet").read_bytes())

    check("a mistake is explained", page.mistake.endswith(b"did you mean price?"))
    check("gaps are announced", len(page.touched) == q("count gaps") and "gap" in page.warning)
    check("CSV", np.allclose(page.vwaps.price, bars(today, "D").vwap, rtol=1e-12))
    check_stream(page, today[today.sym == "IBM"])


def main():
    make_database()
    Path("tickd.yaml").write_text(SMALL_MEMORY + "clock: feed\n")
    command = "tickd -c tickd.yaml --db db --port 0 --http-port 0".split()
    with running(*command, stdout=subprocess.PIPE) as plant:
        port, http_port = re.search(r"port=(\d+) http=(\d+)", plant.stdout.readline()).groups()
        tickctl("query", "--connect", port,
                ".u.upd[`correction;select date,time,sym,tradeId,action:`cancel`correct,price:0n 999 "
                "from 2#select from trade where sym=`IBM]", check=True)
        names = {"PORT": int(port), "HTTP_PORT": int(http_port)}
        for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.S):
            exec(block, names)
        check_day(SimpleNamespace(**names))


with scratch():
    main()
