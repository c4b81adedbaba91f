"""Times the operator's commands on a tiny day, a usual one and one ten times that.

Usage: ./dev bench commands [MILLIONS_OF_ROWS_IN_THE_USUAL_DAY]

Each runs whole, beside a running plant that kept its raw packets. The last column sets the largest
day's time against its baseline: the least that the machine needs for the same bytes.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BUILD = Path(__file__).parent.parent / "build"
SECONDS = 100
RUNS = 3

BASELINES = {
    "start": "tickctl --version",
    "read the journal": "cat db/journal/*",
    "read the rows": "cat db/parts/*.part",
    "copy the plant": "rm -rf out && mkdir out && cp -r db/journal db/parts out && sync -f out",
}
COMMANDS = {
    "status": ("status --db db", "start"),
    "gaps": ("gaps --db db", "start"),
    "clients": ("clients --db db", "start"),
    "top --once": ("top --db db --once", "start"),
    "doctor": ("doctor --db db || true", "start"),
    "query, a count": ("query --db db 'count bbo'", "start"),
    "journal check": ("journal check --db db", "read the journal"),
    "journal find": ("journal find --db db --table bbo --sym IBM --at 09:31:00", "read the journal"),
    "journal pcap, a second": ("journal pcap --db db --at 09:31:00 --out one.pcap", "read the journal"),
    "load, held already": ("load --db db day.pcap", "read the journal"),
    "load --preview": ("load --db db --preview day.pcap", "read the journal"),
    "verify": ("verify --db db", "read the journal"),
    "backup": ("backup --db db $(rm -rf copy; echo copy)", "copy the plant"),
    "diff with the backup": ("diff db copy", "read the rows"),
    "replay --db": ("replay --db db --pcap /dev/null", "read the rows"),
    "sub, as CSV": ("sub --connect $PORT bbo --from 0 --count $ROWS --format csv", "read the journal"),
}


def shell(command: str) -> float:
    began = time.perf_counter()
    done = subprocess.run(command, shell=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(f"{command}: {done.stderr}")
    return time.perf_counter() - began


def median_ms(command: str) -> float:
    return statistics.median(shell(command) for _ in range(RUNS)) * 1000


def measure(rows: int) -> dict[str, float]:
    market = f"--bbo {rows // SECONDS} --trades 0 --seconds {SECONDS} --symbols 2000 --date 2026-07-13"
    shell(f"tickctl gen --pcap day.pcap {market}")
    tickd = ["tickd", "--db", "db", "--port", "0"]
    with subprocess.Popen(tickd, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as plant:
        try:
            assert plant.stdout
            os.environ.update(PORT=plant.stdout.readline().split("port=")[1].split()[0], ROWS=str(rows))
            shell("tickctl load --db db --raw day.pcap && tickctl writedown --db db")
            times = {name: median_ms(command) for name, command in BASELINES.items()}
            return times | {name: median_ms(f"tickctl {words}") for name, (words, _) in COMMANDS.items()}
        finally:
            plant.terminate()


def main() -> None:
    usual = int(float(sys.argv[1] if len(sys.argv) > 1 else 0.2) * 1e6)
    os.environ["PATH"] = f"{BUILD}:{os.environ['PATH']}"
    sizes, days = (1000, usual, 10 * usual), []
    for rows in sizes:
        with tempfile.TemporaryDirectory() as scratch:
            os.chdir(scratch)
            days.append(measure(rows))
    print(f"{'Milliseconds, for rows':24}" + "".join(f"{rows:11,}" for rows in sizes))
    for name in days[0]:
        line = f"{name:24}" + "".join(f"{day[name]:11.0f}" for day in days)
        if name in COMMANDS:
            baseline = COMMANDS[name][1]
            line += f"{days[-1][name] / days[-1][baseline]:8.1f} times '{baseline}'"
        print(line)


if __name__ == "__main__":
    main()
