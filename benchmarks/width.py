"""Every public feature through Python, SQL and the CLI, at three sizes, with peak memory and the peer's time.

    python -m benchmarks.width [--scales 0.03 0.3 3] [--only warehouse|files|mining|spark] [--folder DIR]

Python, SQL and the peers are timed warm, in one process for each size. A CLI run is a whole process. Memory is the
highest resident size during the step, so it includes what DuckDB has cached by then. It needs Linux.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import tpcds

PARTS = ("warehouse", "files", "mining", "spark")
WAYS = ("Peer", "Python", "SQL", "CLI")

Step = tuple[str, str, Callable[[], object] | tuple[Callable[[], object], ...] | list[str]]
"""A feature, one of the ways to it, and the work: a function, several for a median, or a command's arguments."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scales", type=float, nargs="+", default=[0.03, 0.3, 3], help="TPC-DS's scale factors")
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument("--folder", type=Path, help="where to keep the generated data between runs")
    parser.add_argument("--worker", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.worker:
        return work(*arguments.worker)
    with TemporaryDirectory() as scratch:
        for part in arguments.only or PARTS:
            cells: dict[str, dict[tuple[float, str], str]] = {}
            for scale in arguments.scales:
                data = (arguments.folder or Path(scratch)) / f"tpcds-{scale:g}"
                if not data.exists():
                    tpcds.generate(data, scale)
                for feature, way, cell in measure(part, data):
                    cells.setdefault(feature, {})[scale, way] = cell
            show(part, cells, arguments.scales)
    return None


def measure(part: str, data: Path) -> Iterator[tuple[str, str, str]]:
    """This process starts the commands itself, because a child's peak memory counts its parent's."""
    with TemporaryDirectory() as folder:
        worker = [sys.executable, "-m", "benchmarks.width", "--worker", part, str(data), folder]
        for line in subprocess.run(worker, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines():
            feature, way, outcome = json.loads(line)
            yield feature, way, run_command(outcome) if way == "CLI" else outcome


def work(part: str, data: str, folder: str) -> None:
    import rolap
    from benchmarks.harness import timed

    for feature, way, step in import_module(f"benchmarks.width_{part}").steps(Path(data), Path(folder)):
        if way == "CLI":
            outcome = step
        else:
            Path("/proc/self/clear_refs").write_text("5")  # resets the peak
            try:
                seconds = statistics.median(timed(run)[0] for run in (step if isinstance(step, tuple) else [step]))
                peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
                outcome = cell(seconds, int(peak))
            except rolap.MiningError:
                outcome = "refused"
        print(json.dumps([feature, way, outcome]), flush=True)


def run_command(arguments: list[str]) -> str:
    began = time.perf_counter()
    command = [shutil.which("rolap", path=Path(sys.executable).parent), *arguments]
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    return "refused" if status else cell(time.perf_counter() - began, usage.ru_maxrss)


def cell(seconds: float, kilobytes: int) -> str:
    return f"{seconds * 1000:,.{int(seconds < 0.01)}f} ({kilobytes / 2**20:.1f})"


def show(part: str, cells: dict[str, dict[tuple[float, str], str]], scales: list[float]) -> None:
    print(f"\n{part.capitalize()}: milliseconds (peak GB)\n")
    print(f"| Feature | Scale | {' | '.join(WAYS)} |\n|---|{'---:|' * (len(WAYS) + 1)}")
    for feature, found in cells.items():
        for scale in scales:
            row = " | ".join(found.get((scale, way), "") for way in WAYS)
            print(f"| {feature if scale == scales[0] else ''} | {scale:g} | {row} |", flush=True)


if __name__ == "__main__":
    main()
