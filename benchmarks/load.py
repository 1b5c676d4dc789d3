"""Time the load of a large, clean CSV file against DuckDB's own COPY.

    python -m benchmarks.load [--rows 10000000] [--runs 3] [--folder DIR] [--text-first]

Each run is a process of its own with a new database file, and the contenders take turns. A run is timed from opening
the file to closing it, so with its checkpoint, but without Python's start and imports.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

import duckdb

from rolap.quoting import literal

TABLE = """CREATE TABLE sales (
    id BIGINT, market_id INTEGER, product_id INTEGER, day DATE, channel VARCHAR, units INTEGER, amount DECIMAL(10,2)
)"""
ROWS = """
SELECT i AS id, hash(i) % 1000 AS market_id, hash(i, 1) % 50000 AS product_id,
    DATE '2024-01-01' + (hash(i, 2) % 900)::INTEGER AS day, ['web', 'store', 'phone'][1 + i % 3] AS channel,
    hash(i, 3) % 20 AS units, (hash(i, 4) % 100000 / 100)::DECIMAL(10,2) AS amount
FROM range({rows}) AS numbers(i)
"""
CONTENDERS = ("duckdb-copy", "rolap-existing", "duckdb-create", "rolap-new")


def run_once(contender: str, file: Path) -> dict[str, float]:
    import_module("rolap.loading")
    with file.open() as lines:
        header = next(lines)
    with tempfile.TemporaryDirectory(dir=file.parent) as folder:
        database, began = Path(folder, "sales.duckdb"), time.perf_counter()
        if contender.startswith("rolap"):
            with import_module("rolap").connect(database) as db:
                if contender == "rolap-existing":
                    db.sql(TABLE)
                db.load("sales", file, progress=lambda step, done: None)
        else:
            with duckdb.connect(database) as connection:
                connection.execute("SET enable_progress_bar_print = false")
                if contender == "duckdb-copy":
                    connection.execute(f"{TABLE}; COPY sales ({header}) FROM {literal(str(file))}")
                else:
                    connection.execute(f"CREATE TABLE sales AS FROM read_csv({literal(str(file))})")
        seconds = time.perf_counter() - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {"seconds": seconds, "megabytes": peak / (2**20 if sys.platform == "darwin" else 2**10)}


def compare(folder: Path, rows: int, runs: int, contenders: list[str], text_first: bool) -> None:
    file = folder / f"sales-{rows}{'-text-first' * text_first}.csv"
    if not file.exists():
        columns = "channel, * EXCLUDE channel" if text_first else "*"
        duckdb.execute(f"COPY (SELECT {columns} FROM ({ROWS.format(rows=rows)})) TO {literal(str(file))}")
    results: dict[str, list[dict[str, float]]] = {contender: [] for contender in contenders}
    for _ in range(runs):
        for contender in contenders:
            command = [sys.executable, "-m", "benchmarks.load", "--once", contender, str(file)]
            results[contender].append(json.loads(subprocess.check_output(command)))
    print(f"{rows:,} rows, {file.stat().st_size / 1e6:,.0f} MB, {runs} runs")
    for contender, measured in results.items():
        seconds = [run["seconds"] for run in measured]
        spread, peak = f"{min(seconds):.2f} to {max(seconds):.2f}", max(run["megabytes"] for run in measured)
        print(f"{contender:16} median {statistics.median(seconds):.2f} s ({spread}), peak {peak:,.0f} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--folder", type=Path, help="where to keep the CSV file between runs")
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--text-first", action="store_true", help="start rows with text, as a total's would")
    parser.add_argument("--once", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.once:
        print(json.dumps(run_once(arguments.once[0], Path(arguments.once[1]))))
        return
    with tempfile.TemporaryDirectory() as scratch:
        compare(arguments.folder or Path(scratch), arguments.rows, arguments.runs, arguments.only, arguments.text_first)


if __name__ == "__main__":
    main()
