"""Times the store on shapes that it was not tuned to, each at two sizes, to show how costs grow.

Usage: ./dev bench store_shapes [--programs DIRECTORY] [--in DIRECTORY] [--dates N] [SHAPE...]

Each cell is a whole command: seconds, then the peak resident megabytes of its largest process,
which include the files that it has mapped. `--programs` times another build.
"""

import argparse
import datetime
import os
import random
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

BUILD = Path(__file__).parent.parent / "build"
WIDE_COLUMNS = [f"text{n}" for n in range(20)]
Timings = dict[str, str]


def timed(*words: str) -> str:
    began = time.perf_counter()
    process = subprocess.Popen(["tickctl", *words, "--db", "db"], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"tickctl {words[0]} failed"
    return f"{time.perf_counter() - began:.3f} s {usage.ru_maxrss // 1024:5} MB"


@contextmanager
def running_plant(timings: Timings) -> Iterator[int]:
    began = time.perf_counter()
    words = "tickd --db db --port 0 --clock feed".split()
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as plant:
        try:
            assert plant.stdout
            port = plant.stdout.readline().split("port=")[1].split()[0]
            timings["start"] = f"{time.perf_counter() - began:.3f} s"
            yield int(port)
        finally:
            plant.terminate()


def evict() -> None:
    for folder, _, names in os.walk("db"):
        for name in names if folder != "db/run" else []:
            with Path(folder, name).open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def close_and_read(timings: Timings, query: str) -> Timings:
    timings["eod"] = timed("eod")
    timings["query"] = timed("query", query)
    evict()
    timings["query, cold"] = timed("query", query)
    timings["verify"] = timed("verify")
    return timings


def quotes(symbols: int) -> Callable[[int], Timings]:
    def measure(rows: int) -> Timings:
        words = f"gen --pcap day.pcap --bbo {rows // 10} --trades 0 --seconds 10 --symbols {symbols}"
        subprocess.run(["tickctl", *words.split(), "--date", "2026.07.13"], check=True, capture_output=True)
        timings = {"load and writedown": timed("load", "day.pcap")}
        evict()
        timings["open day, cold"] = timed("query", "select last bid from bbo where sym=`AAPL")
        return close_and_read(timings, "select last bid by sym from bbo")

    return measure


def wide_strings(rows: int) -> Timings:
    draw = random.Random(1)
    texts = [draw.randbytes(draw.randrange(60)).hex() for _ in range(1000)]
    lists = ";".join(f"{name}:()" for name in WIDE_COLUMNS)
    Path("wide.q").write_text(f"wide:([]time:`timespan$();sym:`$();{lists})")
    with open("wide.csv", "w") as out:
        print("date,time,sym", *WIDE_COLUMNS, sep=",", file=out)
        for row in range(rows):
            cells = draw.choices(texts, k=len(WIDE_COLUMNS))
            print(f"2026-07-13,10:00:00.{row:09},S{row % 5000}", *cells, sep=",", file=out)
    timings = {"load": timed("load", "--schema", "wide.q", "wide.csv")}
    return close_and_read(timings, "select text7 from wide where sym=`S7")


def load_dates(numbers: range) -> str:
    with open("trade.csv", "w") as out:
        print("date,time,sym,price,size", file=out)
        for number in numbers:
            date = datetime.date(2015, 1, 1) + datetime.timedelta(number)
            out.writelines(f"{date},10:00:{n:02},S{n},{n}.5,{n}\n" for n in range(20))
    return timed("load", "trade.csv")


def dates(count: int) -> Timings:
    timings = {"load": load_dates(range(count))}
    close_and_read(timings, "select from trade where date=2015.01.01")
    timings["query of all dates"] = timed("query", "select sum size from trade")
    timings["hdb list"] = timed("hdb", "list")
    timings["backup"] = timed("backup", "copy")
    load_dates(range(count, count + 1))
    with running_plant(timings) as port:
        timings["status"] = timed("status")
        began = time.perf_counter()
        words = ["tickctl", "query", "--connect", str(port), "select from trade where date=2015.01.01"]
        subprocess.run(words, check=True, capture_output=True)
        timings["first query of a client"] = f"{time.perf_counter() - began:.3f} s"
        timings["eod of one more date"] = timed("eod")
    timings["manifest"] = f"{Path('db/manifest').stat().st_size // 1024} KB"
    return timings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=Path, default=BUILD)
    parser.add_argument("--in", dest="place", type=Path, default=BUILD)
    parser.add_argument("--dates", type=int, default=2500)
    parser.add_argument("shapes", nargs="*")
    arguments = parser.parse_args()
    os.environ["PATH"] = f"{arguments.programs.resolve()}:{os.environ['PATH']}"
    shapes = {
        "symbols": ("Quotes of 200,000 symbols", quotes(200_000), [1_000_000, 8_000_000]),
        "symbol": ("Quotes of one symbol", quotes(1), [1_000_000, 8_000_000]),
        "strings": ("Rows of 20 strings", wide_strings, [50_000, 400_000]),
        "dates": ("Dates", dates, [1, arguments.dates // 10, arguments.dates]),
    }
    place = arguments.place.resolve()
    for title, measure, sizes in [shapes[name] for name in arguments.shapes or shapes]:
        results = []
        for size in sizes:
            os.chdir(scratch := tempfile.mkdtemp(dir=place))
            try:
                results.append(measure(size))
            finally:
                shutil.rmtree(scratch)
        print(f"{title:26}", *(f"{size:>20,}" for size in sizes))
        for step in results[0]:
            print(f"  {step:24}", *(f"{result[step]:>20}" for result in results), flush=True)


if __name__ == "__main__":
    main()
