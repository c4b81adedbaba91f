"""Usage: python q_python.py PORT RECORD_DIRECTORY"""

import sys

import numpy
import pandas
from qpython.qconnection import QConnection
from qpython.qtype import QException


def check_table(q, name, record):
    sent = pandas.read_csv(f"{record}/{name}.csv", dtype=str, keep_default_na=False)
    rows = q(f"select from {name} where date=2026.07.13")
    assert len(rows) == len(sent)
    for column in sent:
        got, text = rows[column], sent[column]
        if got.dtype.kind == "m":
            assert (got == pandas.to_timedelta(text.str.replace("D", " days "))).all(), column
        elif got.dtype.kind == "O":
            assert [v.decode() if isinstance(v, bytes) else v for v in got] == list(text), column
        else:
            assert (got == text.map(float)).all(), column
    print(f"qpython: {len(rows)} rows of {name} match the record in {sent.shape[1]} columns")
    return sent


def main(port, record):
    with QConnection("127.0.0.1", port, pandas=True) as q:
        check_table(q, "bbo", record)
        trades = check_table(q, "trade", record).astype({"price": float, "size": float})

        vwaps = q("select vwap:size wavg price by sym from trade where date=2026.07.13")
        for sym, rows in trades.groupby("sym"):
            expected = numpy.average(rows["price"], weights=rows["size"])
            assert numpy.isclose(vwaps.loc[sym.encode(), "vwap"], expected, rtol=1e-12)

        assert q("{x+y}", numpy.int64(1), numpy.int64(2)) == 3
        assert q("{exec sum a*b from x}", pandas.DataFrame({"a": [1, 2], "b": [0.5, 2]})) == 4.5
        q.sendAsync("kept:42")
        assert q("kept") == 42
        try:
            q("1+`a")
        except QException as error:
            assert "type" in str(error)
        else:
            raise AssertionError("a type error was expected")


main(int(sys.argv[1]), sys.argv[2])
