"""Times Daily TAQ quotes from text to the HDB, and from the HDB to Parquet, beside Polars. Then times
CSV of other shapes, with two fifths of the rows; with WORDS, only the shapes whose names hold them.

Usage: ./dev bench text [MILLIONS_OF_ROWS [WORDS]]

Ours are whole commands, which start a plant where they need one and sync what they write. Polars is
timed inside this process and syncs nothing; for the export, it already holds the sorted rows.
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import polars as pl
from text_shapes import time_shapes

TICKCTL = Path(__file__).parent.parent / "build" / "tickctl"
RUNS = 3
TIMES = ["Time", "Participant_Timestamp", "FINRA_ADF_Timestamp"]
# Polars is fastest with the one-letter fields as an Enum: faster than String or Categorical.
LETTER = pl.Enum([chr(code) for code in range(32, 127)])
TYPES: dict[str, pl.DataType] = {
    "Symbol": pl.String(),
    "Bid_Price": pl.Float64(),
    "Offer_Price": pl.Float64(),
    "Bid_Size": pl.Int32(),
    "Offer_Size": pl.Int32(),
    **dict.fromkeys(["Sequence_Number", *TIMES], pl.Int64()),
}


def tickctl(command: str, *paths: Path) -> None:
    subprocess.run([TICKCTL, *command.split(), *paths], stdout=subprocess.DEVNULL, check=True)


def seconds(work: Callable[[], object]) -> float:
    os.sync()  # Nobody pays for another's writing.
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def nanoseconds(name: str) -> pl.Expr:
    clock, fraction = pl.col(name) // 10**9, pl.col(name) % 10**9
    return (clock // 10000 * 3600 + clock // 100 % 100 * 60 + clock % 100) * 10**9 + fraction


def sorted_by_polars(text: Path) -> pl.DataFrame:
    with text.open() as file:
        schema = {name: TYPES.get(name, LETTER) for name in file.readline().strip().split("|")}
    rows = pl.read_csv(text, separator="|", schema=schema, quote_char=None, comment_prefix="END")
    return rows.with_columns(map(nanoseconds, TIMES)).sort("Symbol", "Time", maintain_order=True)


def sort_like_nyse(text: Path) -> None:
    """NYSE's own files come by symbol, then time."""
    rows = pl.read_csv(text, separator="|", infer_schema=False, comment_prefix="END")
    rows.sort("Symbol", maintain_order=True).write_csv(text, separator="|", quote_style="never")


def report(name: str, rows: int, ours: list[float], theirs: list[float]) -> None:
    mine, peer = statistics.median(ours), statistics.median(theirs)
    print(f"{name:28} {mine:9.2f} {peer:9.2f} {peer / mine:7.2f} {rows / mine / 1e6:9.1f}")


def compare_loads(name: str, text: Path, db: Path, rows: int) -> None:
    loads: list[float] = []
    ours: list[float] = []
    theirs: list[float] = []
    for _ in range(RUNS):
        shutil.rmtree(db, ignore_errors=True)
        loads.append(seconds(lambda: tickctl("load --db", db, text)))
        began = time.perf_counter()
        tickctl("eod --db", db)
        ours.append(loads[-1] + time.perf_counter() - began)
        theirs.append(seconds(lambda: sorted_by_polars(text).write_parquet(db.parent / "peer")))
    report(f"Text {name} to HDB", rows, ours, theirs)
    report("  load alone", rows, loads, theirs)


def compare_exports(text: Path, db: Path) -> None:
    rows, out, peer = sorted_by_polars(text), db.parent / "out", db.parent / "peer"
    ours: list[float] = []
    theirs: list[float] = []
    for _ in range(RUNS):
        shutil.rmtree(out, ignore_errors=True)
        peer.unlink()
        ours.append(seconds(lambda: tickctl(f"export --format parquet --out {out} --db", db)))
        theirs.append(seconds(lambda: rows.write_parquet(peer)))
    report("HDB to Parquet", len(rows), ours, theirs)
    [file] = out.rglob("*.parquet")
    mine, other = (path.stat().st_size / len(rows) for path in (file, peer))
    print(f"{'  bytes a row':28} {mine:9.2f} {other:9.2f} {other / mine:7.2f}")
    exported = pl.read_parquet(file, columns=["time", "bid", "seq"])
    for column, heading in zip(exported, ("Time", "Bid_Price", "Sequence_Number")):
        assert column.equals(rows[heading]), heading


def time_taq(rows: int, scratch: Path) -> None:
    market = f"--bbo {rows // 10**4} --trades 0 --seconds 10000 --symbols 1000 --date 2026-07-13"
    tickctl(f"gen {market} --speedup 0 --taq", scratch)
    [text] = scratch.glob("*BBO*")
    print(f"{rows} quotes, {text.stat().st_size / 1e6:.0f} MB of text")
    print(f"{'Median seconds':28} {'tickctl':>9} {'Polars':>9} {'ratio':>7} {'M rows/s':>9}")
    compare_loads("by time", text, scratch / "db", rows)
    sort_like_nyse(text)
    compare_loads("by symbol", text, scratch / "db", rows)
    compare_exports(text, scratch / "db")


def main() -> None:
    rows = int(sys.argv[1] if len(sys.argv) > 1 else 5) * 10**6
    words = " ".join(sys.argv[2:])
    if not words:
        with tempfile.TemporaryDirectory() as folder:
            time_taq(rows, Path(folder))
    with tempfile.TemporaryDirectory() as folder:
        time_shapes(rows * 2 // 5, words, Path(folder))


if __name__ == "__main__":
    main()
