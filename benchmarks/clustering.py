"""k-means beside scikit-learn's, PAM beside the kmedoids package's, and the memory that 10 million rows take.

    python -m benchmarks.clustering [--only kmeans|pam|memory ...] [--runs N]

Each side goes from a DuckDB table to a new table with a cluster for each row, with its default settings and a new seed
in each run. Times are medians, warm. The kmedoids package is not a dependency: pip install kmedoids.
"""

import argparse
import multiprocessing
import statistics
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

import rolap
from benchmarks.harness import timed

Peer = Callable[[np.ndarray, int, int], np.ndarray]


def main() -> None:
    steps = {"kmeans": kmeans, "pam": pam, "memory": memory}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=steps, default=list(steps))
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    for step in arguments.only:
        steps[step](arguments.runs)


def kmeans(runs: int) -> None:
    from sklearn.cluster import KMeans

    def peer(points: np.ndarray, k: int, seed: int) -> np.ndarray:
        return KMeans(k, random_state=seed).fit(points).labels_

    print("\n### k-means, 2 million rows\n")
    print("| Data | Columns | k | scikit-learn, s | rolap, s | Ratio | Inertia, rolap's over theirs |")
    print("|---|---:|---:|---:|---:|---:|---:|")
    cases = [("separate", 8, 8), ("separate", 2, 5), ("overlapping", 10, 10), ("uniform", 4, 8), ("skewed", 6, 12)]
    for shape, columns, k in [*cases, ("overlapping", 24, 40)]:
        compare(shape, 2_000_000, columns, k, "kmeans", peer, inertia, runs)


def pam(runs: int) -> None:
    import kmedoids
    from sklearn.metrics import pairwise_distances

    def peer(points: np.ndarray, k: int, seed: int) -> np.ndarray:
        return kmedoids.fasterpam(pairwise_distances(points), k, random_state=seed).labels

    def cost(points: np.ndarray, labels: np.ndarray) -> float:
        return sum(pairwise_distances(points[labels == label]).sum(axis=0).min() for label in np.unique(labels))

    print("\n### PAM, 10,000 rows\n")
    print("| Data | Columns | k | kmedoids' FasterPAM, s | rolap, s | Ratio | Total distance, rolap's over theirs |")
    print("|---|---:|---:|---:|---:|---:|---:|")
    for shape, columns, k in [("separate", 2, 5), ("overlapping", 10, 10), ("uniform", 4, 50), ("skewed", 50, 10)]:
        compare(shape, 10_000, columns, k, "kmedoids", peer, cost, runs)


def memory(_: int) -> None:
    print("\n### 10 million rows of 8 columns, k = 10\n")
    print("| Call | Seconds | Peak memory of the process, with both tables, GB |\n|---|---:|---:|")
    for call in ("kmeans(t, k := 10)", "kmedoids(t, k := 10, method := 'clara')"):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            seconds, peak = process.submit(in_own_process, call).result()
        print(f"| `{call}` | {seconds:.1f} | {peak / 1e9:.1f} |", flush=True)


def in_own_process(call: str) -> tuple[float, int]:
    with rolap.connect() as db:
        columns = ", ".join(f"hash(range % 10, {at}) % 5 + 4 * random() AS x{at}" for at in range(8))
        db.sql(f"CREATE TABLE t AS SELECT {columns} FROM range(10_000_000)")
        db.sql(f"FROM {call.replace('(t,', '((FROM t LIMIT 100),')}").fetchall()
        seconds, _ = timed(lambda: db.sql(f"CREATE TABLE clustered AS FROM {call}"))
    with Path("/proc/self/status").open() as status:  # getrusage would count the parent's peak too
        return seconds, next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))


def compare(
    shape: str, rows: int, columns: int, k: int, operator: str, peer: Peer, score: Callable[..., float], runs: int
) -> None:
    points = generate(shape, rows, columns, k)

    def ours(source: str, seed: int) -> None:
        db.sql(f"CREATE TABLE clustered AS FROM {operator}({source}, k := {k}, seed := {seed})")

    def theirs(source: str, seed: int) -> None:
        table = db.sql(f"FROM {source}").to_arrow_table()
        labels = peer(np.column_stack([column.to_numpy() for column in table.columns]), k, seed)
        db.register("labelled", table.append_column("cluster", pa.array(labels)))
        db.sql("CREATE TABLE clustered AS FROM labelled")

    def measured(side: Callable[[str, int], None], source: str, seed: int) -> tuple[float, np.ndarray]:
        db.sql("DROP TABLE IF EXISTS clustered")
        seconds, _ = timed(partial(side, source, seed))
        return seconds, db.sql("SELECT cluster FROM clustered").to_arrow_table()["cluster"].to_numpy()

    with rolap.connect() as db:
        db.register("generated", pa.table({f"x{at}": column for at, column in enumerate(points.T)}))
        db.sql("CREATE TABLE t AS FROM generated")
        for side in (theirs, ours):
            measured(side, "(FROM t LIMIT 1000)", 0)
        results = zip(*([measured(side, "t", seed) for side in (theirs, ours)] for seed in range(runs)), strict=True)
        (their_time, their_score), (our_time, our_score) = (
            (statistics.median(s for s, _ in side), statistics.median(score(points, labels) for _, labels in side))
            for side in results
        )
    times = f"{their_time:.2f} | {our_time:.2f} | {their_time / our_time:.1f}"
    print(f"| {shape} | {columns} | {k} | {times} | {our_score / their_score:.4f} |", flush=True)


def generate(shape: str, rows: int, columns: int, k: int) -> np.ndarray:
    random = np.random.default_rng(columns)
    if shape == "uniform":
        return random.random((columns, rows)).T
    if shape == "skewed":
        return random.lognormal(size=(columns, rows)).T
    centres = random.normal(size=(columns, k)) * (10 if shape == "separate" else 1)
    return (centres[:, random.integers(k, size=rows)] + random.normal(size=(columns, rows))).T


def inertia(points: np.ndarray, labels: np.ndarray) -> float:
    sizes = np.bincount(labels)
    return sum(((column - (np.bincount(labels, column) / sizes)[labels]) ** 2).sum() for column in points.T)


if __name__ == "__main__":
    main()
