"""Times ingest with writedown on, the plant's memory meanwhile, and a restart at the end of it.

Usage: ./dev bench store [MILLIONS_OF_ROWS [DIRECTORY]]

`tickctl gen` sends 23-column quotes over memif as fast as a plant with the default settings takes
them, and shares its cores. The clock stops when every row is durable and a query has counted them.
"""

import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

import duckdb

BUILD = Path(__file__).parent.parent / "build"
MARKET = "--bbo 1000000 --trades 0 --symbols 8000 --date 2026.07.13"
PEER_BATCHES = 5
RESTARTS = 3


def tickctl(words: str, check: bool = True) -> str:
    command = [str(BUILD / "tickctl"), *words.split()]
    return subprocess.run(command, check=check, capture_output=True, text=True).stdout


def status() -> Any:
    return json.loads(tickctl("status --db db --json", check=False))


class Plant:
    def __init__(self) -> None:
        flags = "--db db --port 0 --clock feed --protocol native --memif feed.sock"
        self.process = subprocess.Popen(
            [BUILD / "tickd", *flags.split()],
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            start_new_session=True,
        )
        assert self.process.stdout
        self.port = int(self.process.stdout.readline().split("port=")[1].split()[0])

    def count(self) -> int:
        return int(tickctl(f"query --connect {self.port} --format csv count[bbo]").split()[1])

    def end(self, how: signal.Signals) -> None:
        (os.killpg if how == signal.SIGKILL else os.kill)(self.process.pid, how)
        self.process.wait()


def memory_mb(pids: list[int]) -> float:
    """Private and shared memory, each page once, without the page cache."""
    lines = [x for pid in pids for x in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()]
    return sum(int(x.split()[1]) for x in lines if x.startswith(("Pss_Anon", "Pss_Shmem"))) / 1024


def ingest(plant: Plant, millions: int) -> tuple[float, list[float]]:
    pids = [process["pid"] for process in status()["processes"]]
    samples = [memory_mb(pids)]
    is_done = threading.Event()

    def sample() -> None:
        while not is_done.wait(0.7):
            samples.append(memory_mb(pids))

    sampler = threading.Thread(target=sample, daemon=True)
    sampler.start()
    began = time.perf_counter()
    tickctl(f"gen --memif feed.sock {MARKET} --speedup 0 --seconds {millions}")
    while (now := status())["durablePosition"] < now["position"]:
        time.sleep(0.01)
    assert plant.count() == millions * 10**6, "rows were lost"
    seconds = time.perf_counter() - began
    is_done.set()
    sampler.join()
    return seconds, samples


def disk_bytes_per_second() -> float:
    began = time.perf_counter()
    words = "dd if=/dev/zero of=probe bs=8M count=256 oflag=direct conv=fdatasync status=none"
    subprocess.run(words.split(), check=True)
    seconds = time.perf_counter() - began
    os.remove("probe")
    os.sync()
    return 2**31 / seconds


def duckdb_rows_per_second() -> float:
    """Its best case: a million rows to a commit, already in Arrow's columns."""
    tickctl(f"gen --pcap sample.pcap --record sample {MARKET} --seconds 1")
    batch = duckdb.sql("""select * replace (
        epoch_us(time[3:]::time) * 1000 as time,
        epoch_us(participantTimestamp[3:]::time) * 1000 as participantTimestamp,
        epoch_us((FINRAADFTimestamp::varchar)[3:]::time) * 1000 as FINRAADFTimestamp)
        from read_csv('sample/bbo.csv')""").to_arrow_table()
    with duckdb.connect("peer.duckdb") as peer:
        peer.register("batch", batch)
        peer.execute("create table bbo as from batch limit 0")
        began = time.perf_counter()
        for _ in range(PEER_BATCHES):
            peer.execute("insert into bbo from batch")
        return PEER_BATCHES * len(batch) / (time.perf_counter() - began)


def measure(millions: int) -> None:
    rows, peer, disk = millions * 10**6, duckdb_rows_per_second(), disk_bytes_per_second()
    plant = Plant()
    try:
        seconds, memory = ingest(plant, millions)
        state = status()
        restarts = []
        for _ in range(RESTARTS):
            behind = rows - status()["storage"]["partRows"]
            plant.end(signal.SIGKILL)
            began = time.perf_counter()
            plant = Plant()
            assert plant.count() == rows, "rows were lost"
            restarts.append(f"{time.perf_counter() - began:.2f} s ({behind / 1e6:.1f}M to replay)")
    finally:
        plant.end(signal.SIGTERM)

    journal = sum(path.stat().st_blocks * 512 for path in Path("db/journal").iterdir())
    parts = state["storage"]["partBytes"]
    rate, half = rows / seconds, len(memory) // 2
    print(f"Ingest of {millions}M quotes  {rate / 1e6:.2f}M rows/s, {rate / peer:.1f} times DuckDB")
    print(f"DuckDB {duckdb.__version__:16} {peer / 1e6:.2f}M rows/s")
    print(f"Journal and parts       {(journal + parts) / seconds / 1e6:.0f} MB/s")
    print(f"Bytes a row             {journal / rows:.0f} and {parts / state['storage']['partRows']:.0f}")
    print(f"The disk, by dd         {disk / 1e6:.0f} MB/s")
    print(
        f"Memory                  {max(memory):.0f} MB at most; medians of the two halves "
        f"{statistics.median(memory[:half]):.0f} and {statistics.median(memory[half:]):.0f} MB"
    )
    print(f"Kill to first answer    {', '.join(restarts)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=sys.argv[2] if len(sys.argv) > 2 else BUILD) as scratch:
        os.chdir(scratch)
        measure(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
