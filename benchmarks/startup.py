"""How long `rolap shell -c` takes as a whole process, beside a bare script that runs the same query.

python -m benchmarks.startup
"""

import argparse
import compileall
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import rolap

ROLAP = str(Path(sys.executable).with_name("rolap"))
BARE = "import sys, duckdb, sqlglot; print(duckdb.connect(sys.argv[1]).execute(sys.argv[2]).fetchall())"
QUERIES = {
    "no table": "SELECT 42",
    "a dimension": "SELECT * FROM market LIMIT 5",
    "from an aggregate": "SELECT region, sum(sales_amt) FROM sales JOIN market USING (market_id) GROUP BY region",
    "a CUBE": """SELECT region, category, sum(sales_amt)
                 FROM sales JOIN market USING (market_id) JOIN product USING (product_id)
                 GROUP BY CUBE (region, category)""",
}


def seconds(*command: str) -> float:
    began = time.perf_counter()
    subprocess.run(command, check=True, stdin=subprocess.DEVNULL, capture_output=True)
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=9)
    parser.add_argument("--rows", type=int, default=100_000, help="of sales")
    options = parser.parse_args()
    compileall.compile_dir(Path(rolap.__file__).parent, quiet=1)  # as installing it does
    with TemporaryDirectory() as folder:
        db = str(Path(folder, "grocery.duckdb"))
        seconds(ROLAP, "demo", db, "--rows", str(options.rows))
        print("| Query | Bare script, ms | rolap shell, ms | Ratio |\n|---|--:|--:|--:|")
        for name, sql in QUERIES.items():
            # They take turns, so that a busy moment slows both.
            pairs = [
                (seconds(sys.executable, "-c", BARE, db, sql), seconds(ROLAP, "shell", db, "-c", sql))
                for _ in range(options.runs)
            ]
            bare, shell = map(median, zip(*pairs, strict=True))
            print(f"| {name} | {bare * 1000:.0f} | {shell * 1000:.0f} | {shell / bare:.2f} |")


if __name__ == "__main__":
    main()
