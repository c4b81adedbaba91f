"""The queries of queries.py, each written three times: in q, for Polars and for DuckDB.

For the peers a time is a count of nanoseconds, a char is a byte and a symbol is an enum.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import polars as pl
from polars import LazyFrame, col

MINUTE = 60 * 10**9
Plan = Callable[..., LazyFrame]  # From each table: here, quotes and trades.


@dataclass(frozen=True)
class Query:
    name: str
    q: str
    sql: str
    plan: Plan
    is_of_all_symbols: bool = False


@dataclass(frozen=True)
class Choice:
    """Some symbols, which q knows by the variable `name`."""

    name: str
    symbols: list[str]

    @property
    def q(self) -> str:
        return f"sym{'=' if len(self.symbols) == 1 else ' in '}{self.name}"

    @property
    def sql(self) -> str:
        listed = ",".join(f"'{symbol}'" for symbol in self.symbols)
        if len(self.symbols) == 1:
            return f"sym = {listed}::symbol"
        return f"sym in (select unnest([{listed}]::symbol[]))"

    @property
    def test(self) -> pl.Expr:
        one = len(self.symbols) == 1
        return col("sym") == self.symbols[0] if one else col("sym").is_in(self.symbols)


def between(start: int, end: int) -> tuple[str, str, pl.Expr]:
    """From minutes of the day."""
    q = "time within " + " ".join(f"0D{m // 60:02}:{m % 60:02}" for m in (start, end))
    low, high = start * MINUTE, end * MINUTE
    return q, f"time between {low} and {high}", col("time").is_between(low, high)


def bar(minutes: int) -> pl.Expr:
    return (col("time") // (minutes * MINUTE) * minutes).alias("minute")


def bar_sql(minutes: int) -> str:
    return f"time // {minutes * MINUTE} * {minutes} as minute"


DEPTH = col("bsize") + col("asize")
SPREAD = col("ask") - col("bid")
MICRO = (col("bid") * col("asize") + col("ask") * col("bsize")) / DEPTH
MICRO_Q = "((bid*asize)+ask*bsize)%bsize+asize"
MICRO_SQL = "(bid*asize + ask*bsize) / (bsize+asize)"
STATS = {
    "mean": (DEPTH * SPREAD).sum() / DEPTH.sum(),
    "noise": SPREAD.std(ddof=0),
    "widest": SPREAD.max(),
    "tightest": SPREAD.min(),
}
STATS_Q = "mean:(bsize+asize)wavg ask-bid,noise:dev ask-bid,widest:max ask-bid,tightest:min ask-bid"
STATS_SQL = (
    "sum((bsize+asize)*(ask-bid))/sum(bsize+asize), stddev_pop(ask-bid), max(ask-bid), min(ask-bid)"
)
BOOK = "sym,time,ex,bid,bsize,ask,asize"
PRINTS = "sym,time,seq,price,size"
PREVAILING = "bid,bsize,ask,asize"


def as_of(name: str, left: tuple[str, str, pl.Expr], keys: list[str], everything: bool) -> Query:
    extra = "".join(f",{key}" for key in keys[1:])
    on = " and ".join(f"t.{key} = q.{key}" for key in keys)
    names = "".join(f"`{key}" for key in keys)
    return Query(
        name,
        f"aj[{names}`time;select {PRINTS}{extra} from trade{left[0] and ' where '}{left[0]};"
        f"select sym{extra},time,{PREVAILING} from bbo]",
        f"select t.*, {PREVAILING} from (select {PRINTS}{extra} from trade where {left[1]}) t "
        f"asof left join (select * from bbo where {'true' if everything else left[1]}) q "
        f"on {on} and t.time >= q.time",
        lambda q, t: t.filter(left[2])
        .select((PRINTS + extra).split(","))
        .join_asof(
            (q if everything else q.filter(left[2])).select(*keys, "time", *PREVAILING.split(",")),
            on="time",
            by=keys,
            check_sortedness=False,
        ),
        everything,
    )


def of_one_symbol(one: Choice) -> Iterator[Query]:
    where, sql, test, name = f"where {one.q}", f"where {one.sql}", one.test, one.name
    day = between(9 * 60, 17 * 60)
    mid = ((col("bid") + col("ask")) / 2).alias("mid")
    yield Query(
        f"all columns, {name}",
        f"select from bbo {where},{day[0]}",
        f"select * from bbo {sql} and {day[1]}",
        lambda q, _: q.filter(test, day[2]),
    )
    yield Query(
        f"book columns, {name}",
        f"select {BOOK} from bbo {where}",
        f"select {BOOK} from bbo {sql}",
        lambda q, _: q.filter(test).select(BOOK.split(",")),
    )
    yield Query(
        f"mid, {name}",
        f"select time,mid:.5*bid+ask from bbo {where}",
        f"select time, (bid+ask)/2 from bbo {sql}",
        lambda q, _: q.filter(test).select("time", mid),
    )
    yield Query(
        f"mid sorted, nested, {name}",
        f"`mid xdesc select time,mid:.5*bid+ask from select from bbo {where}",
        f"select time, (bid+ask)/2 as mid from bbo {sql} order by mid desc",
        lambda q, _: q.filter(test).select("time", mid).sort("mid", descending=True),
    )
    yield Query(
        f"microprice, {name}",
        f"select micro:avg {MICRO_Q} from bbo {where}",
        f"select avg({MICRO_SQL}) from bbo {sql}",
        lambda q, _: q.filter(test).select(MICRO.mean()),
    )
    yield Query(
        f"microprice by bar and venue, {name}",
        f"select micro:avg {MICRO_Q} by 10 xbar time.minute,ex from bbo {where}",
        f"select {bar_sql(10)}, ex, avg({MICRO_SQL}) from bbo {sql} group by 1, 2 order by 1, 2",
        lambda q, _: q.filter(test).group_by(bar(10), "ex").agg(MICRO.mean()).sort("minute", "ex"),
    )
    yield Query(
        f"spread by bar, {name}",
        f"select spread:avg ask-bid by 10 xbar time.minute from bbo {where}",
        f"select {bar_sql(10)}, avg(ask-bid) from bbo {sql} group by 1 order by 1",
        lambda q, _: q.filter(test).group_by(bar(10)).agg(SPREAD.mean()).sort("minute"),
    )
    yield Query(
        f"spread statistics by venue, {name}",
        f"select {STATS_Q} by ex from bbo {where}",
        f"select ex, {STATS_SQL} from bbo {sql} group by 1 order by 1",
        lambda q, _: q.filter(test).group_by("ex").agg(**STATS).sort("ex"),
    )
    yield Query(
        f"opening sizes by minute, {name}",
        f"update lean:bsize-asize from select first bsize,first asize by time.minute from bbo {where}",
        f"select *, b - a from (select {bar_sql(1)}, arg_min(bsize, time) b, arg_min(asize, time) a "
        f"from bbo {sql} group by 1) order by 1",
        lambda q, _: q.filter(test)
        .group_by(bar(1))
        .agg(col("bsize", "asize").first())
        .with_columns(lean=col("bsize") - col("asize"))
        .sort("minute"),
    )
    yield Query(
        f"best bid of each venue, {name}",
        f"select {BOOK} from bbo {where},bid=(max;bid)fby ex",
        f"select {BOOK} from bbo {sql} qualify bid = max(bid) over (partition by ex)",
        lambda q, _: q.filter(test)
        .filter(col("bid") == col("bid").max().over("ex"))
        .select(BOOK.split(",")),
    )
    yield Query(
        f"median depth, {name}",
        f"select depth:med bsize+asize from bbo {where}",
        f"select median(bsize+asize) from bbo {sql}",
        lambda q, _: q.filter(test).select(DEPTH.median()),
    )
    yield Query(
        f"moving price and volume, {name}",
        f"select time,20 mavg price,sums size from trade {where}",
        "select time, avg(price) over (order by time rows 19 preceding), "
        f"sum(size) over (order by time rows unbounded preceding) from trade {sql}",
        lambda _, t: t.filter(test).select(
            "time", col("price").rolling_mean(20, min_samples=1), col("size").cum_sum()
        ),
    )
    yield Query(
        f"runs of one price, {name}",
        f"select first time,n:count i,sum size by run:sums differ price from trade {where}",
        "select run, min(time), count(*), sum(size) from (select *, sum(new::int) over "
        "(order by time rows unbounded preceding) run from (select *, price is distinct from "
        f"lag(price) over (order by time) as new from trade {sql})) group by 1 order by 1",
        lambda _, t: t.filter(test)
        .group_by(run=col("price").rle_id() + 1, maintain_order=True)
        .agg(col("time").first(), pl.len(), col("size").sum()),
    )
    yield Query(
        f"as-of join, {name}",
        f"aj[`time;select {PRINTS} from trade {where};select time,{PREVAILING} from bbo {where}]",
        f"select t.*, {PREVAILING} from (select {PRINTS} from trade {sql}) t "
        f"asof left join (select * from bbo {sql}) q on t.time >= q.time",
        lambda q, t: t.filter(test)
        .select(PRINTS.split(","))
        .join_asof(q.filter(test).select("time", *PREVAILING.split(",")), on="time"),
    )


def of_several_symbols(some: Choice) -> Iterator[Query]:
    where, sql, test, name = f"where {some.q}", f"where {some.sql}", some.test, some.name
    window = between(10 * 60, 10 * 60 + 5)
    yield Query(
        f"five minutes, {name}",
        f"select from bbo {where},{window[0]}",
        f"select * from bbo {sql} and {window[1]}",
        lambda q, _: q.filter(test, window[2]),
    )
    yield Query(
        f"deep quotes, {name}",
        f"select {BOOK} from bbo {where},150<bsize+asize",
        f"select {BOOK} from bbo {sql} and 150 < bsize+asize",
        lambda q, _: q.filter(test, DEPTH > 150).select(BOOK.split(",")),
    )
    yield Query(
        f"microprice by symbol and bar, {name}",
        f"select micro:avg {MICRO_Q} by sym,10 xbar time.minute from bbo {where}",
        f"select sym, {bar_sql(10)}, avg({MICRO_SQL}) from bbo {sql} group by 1, 2 order by 1, 2",
        lambda q, _: q.filter(test).group_by("sym", bar(10)).agg(MICRO.mean()).sort("sym", "minute"),
    )
    yield Query(
        f"spread statistics by symbol and venue, {name}",
        f"select {STATS_Q} by sym,ex from bbo {where}",
        f"select sym, ex, {STATS_SQL} from bbo {sql} group by 1, 2 order by 1, 2",
        lambda q, _: q.filter(test).group_by("sym", "ex").agg(**STATS).sort("sym", "ex"),
    )
    yield Query(
        f"weighted prices, {name}",
        f"select bsize wavg bid,asize wavg ask by sym from bbo {where}",
        "select sym, sum(bsize*bid)/sum(bsize), sum(asize*ask)/sum(asize) "
        f"from bbo {sql} group by 1 order by 1",
        lambda q, _: q.filter(test)
        .group_by("sym")
        .agg(
            (col("bid") * col("bsize")).sum() / col("bsize").sum(),
            (col("ask") * col("asize")).sum() / col("asize").sum(),
        )
        .sort("sym"),
    )
    yield Query(
        f"deviations and correlations, {name}",
        f"select sdev bid,p:bid cor ask,s:bsize cor asize by sym from bbo {where}",
        "select sym, stddev_samp(bid), corr(bid, ask), corr(bsize, asize) "
        f"from bbo {sql} group by 1 order by 1",
        lambda q, _: q.filter(test)
        .group_by("sym")
        .agg(col("bid").std(), p=pl.corr("bid", "ask"), s=pl.corr("bsize", "asize"))
        .sort("sym"),
    )
    yield Query(
        f"moving microprice, {name}",
        f"ungroup select time,micro:5 mavg {MICRO_Q} by sym from bbo {where}",
        f"select sym, time, avg({MICRO_SQL}) over (partition by sym order by time rows 4 preceding) "
        f"from bbo {sql}",
        lambda q, _: q.filter(test).select(
            "sym", "time", MICRO.rolling_mean(5, min_samples=1).over("sym")
        ),
    )
    yield Query(
        f"five-minute bars, {name}",
        "select o:first price,h:max price,l:min price,c:last price,v:sum size "
        f"by sym,5 xbar time.minute from trade {where}",
        f"select sym, {bar_sql(5)}, arg_min(price, time), max(price), min(price), "
        f"arg_max(price, time), sum(size) from trade {sql} group by 1, 2 order by 1, 2",
        lambda _, t: t.filter(test)
        .group_by("sym", bar(5))
        .agg(
            o=col("price").first(),
            h=col("price").max(),
            l=col("price").min(),
            c=col("price").last(),
            v=col("size").sum(),
        )
        .sort("sym", "minute"),
    )
    yield as_of(f"as-of join, {name}", (some.q, some.sql, test), ["sym"], False)


def of_all_symbols() -> Iterator[Query]:
    window, close = between(10 * 60, 10 * 60 + 5), between(15 * 60 + 50, 16 * 60)
    plans: list[tuple[str, str, str, Plan]] = [
        (
            "five minutes of trades",
            f"select from trade where {window[0]}",
            f"select * from trade where {window[1]}",
            lambda _, t: t.filter(window[2]),
        ),
        (
            "one trade by number",
            "select from trade where tradeId=1000",
            "select * from trade where tradeId = 1000",
            lambda _, t: t.filter(col("tradeId") == 1000),
        ),
        (
            "half of the trades",
            f'select {PRINTS},ex from trade where source="N"',
            f"select {PRINTS}, ex from trade where source = {ord('N')}",
            lambda _, t: t.filter(col("source") == ord("N")).select(*PRINTS.split(","), "ex"),
        ),
        (
            "last quote by symbol",
            "select last time,last bid,last ask by sym from bbo",
            "select sym, max(time), arg_max(bid, time), arg_max(ask, time) from bbo "
            "group by 1 order by 1",
            lambda q, _: q.group_by("sym").agg(col("time", "bid", "ask").last()).sort("sym"),
        ),
        (
            "VWAP by symbol",
            "select size wavg price by sym from trade",
            "select sym, sum(size*price)/sum(size) from trade group by 1 order by 1",
            lambda _, t: t.group_by("sym")
            .agg((col("price") * col("size")).sum() / col("size").sum())
            .sort("sym"),
        ),
        (
            "spread statistics by symbol",
            f"select {STATS_Q} by sym from bbo",
            f"select sym, {STATS_SQL} from bbo group by 1 order by 1",
            lambda q, _: q.group_by("sym").agg(**STATS).sort("sym"),
        ),
        (
            "spread statistics of five minutes",
            f"select {STATS_Q} from bbo where {window[0]}",
            f"select {STATS_SQL} from bbo where {window[1]}",
            lambda q, _: q.filter(window[2]).select(**STATS),
        ),
        (
            "spread statistics by venue, filtered",
            f'select {STATS_Q} by ex from bbo where shortSaleRestrictionIndicator="0"',
            f"select ex, {STATS_SQL} from bbo where shortSaleRestrictionIndicator = {ord('0')} "
            "group by 1 order by 1",
            lambda q, _: q.filter(col("shortSaleRestrictionIndicator") == ord("0"))
            .group_by("ex")
            .agg(**STATS)
            .sort("ex"),
        ),
        (
            "volume by symbol and hour",
            "select n:count i,sum size by sym,60 xbar time.minute from trade where corr=0h",
            f'select sym, {bar_sql(60)}, count(*), sum(size) from trade where "corr" = 0 '
            "group by 1, 2 order by 1, 2",
            lambda _, t: t.filter(col("corr") == 0)
            .group_by("sym", bar(60))
            .agg(pl.len(), col("size").sum())
            .sort("sym", "minute"),
        ),
        (
            "who printed blocks where",
            "select distinct sym,ex from trade where size>9000",
            "select distinct sym, ex from trade where size > 9000",
            lambda _, t: t.filter(col("size") > 9000).select("sym", "ex").unique(),
        ),
        (
            "lowest prints of each symbol",
            f"select {PRINTS} from trade where price=(min;price)fby sym",
            f"select {PRINTS} from trade qualify price = min(price) over (partition by sym)",
            lambda _, t: t.filter(col("price") == col("price").min().over("sym")).select(
                PRINTS.split(",")
            ),
        ),
        (
            "median size by venue",
            "select med size by ex from trade",
            "select ex, median(size) from trade group by 1 order by 1",
            lambda _, t: t.group_by("ex").agg(col("size").median()).sort("ex"),
        ),
        (
            "running VWAP of ten minutes",
            "update vwap:(sums price*size)%sums size by sym from "
            f"select {PRINTS} from trade where {close[0]}",
            f"select {PRINTS}, sum(price*size) over w / sum(size) over w from trade "
            f"where {close[1]} window w as (partition by sym order by time rows unbounded preceding)",
            lambda _, t: t.filter(close[2]).select(
                *PRINTS.split(","),
                vwap=((col("price") * col("size")).cum_sum() / col("size").cum_sum()).over("sym"),
            ),
        ),
    ]
    for name, q_text, sql, plan in plans:
        yield Query(name, q_text, sql, plan, is_of_all_symbols=True)
    yield as_of("as-of join, all trades", ("", "true", pl.lit(True)), ["sym"], True)
    yield as_of("as-of join, the close", close, ["sym"], True)
    blocks = ("size>9000", "size > 9000", col("size") > 9000)
    yield as_of("as-of join by venue, blocks", blocks, ["sym", "ex"], True)


def choices(ranked: list[str]) -> list[Choice]:
    """From the symbols, the busiest first."""
    return [
        Choice("rare", [ranked[len(ranked) * 4 // 5]]),
        Choice("busy", ranked[:1]),
        Choice("fifty", ranked[20:70]),
        Choice("thousand", ranked[-1000:]),
    ]


def queries(ranked: list[str]) -> Iterator[Query]:
    for choice in choices(ranked):
        yield from (of_one_symbol if len(choice.symbols) == 1 else of_several_symbols)(choice)
    yield from of_all_symbols()
