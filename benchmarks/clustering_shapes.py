"""Hierarchical, density and library clusterers: python -m benchmarks.clustering_shapes [--only STEP]

Both sides start from a DuckDB table and end with a new one that has the clusters beside the rows.
"""

import argparse
import resource
import statistics
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pyarrow as pa
from scipy.cluster import hierarchy
from sklearn import cluster, mixture
from sklearn.metrics import adjusted_rand_score

import rolap
from benchmarks.harness import timed
from rolap.mining.threads import thread_count

Labeller = Callable[[np.ndarray], np.ndarray]

GROUPS = 8
SPREAD = 30  # of their centres


def main() -> None:
    steps = {"libraries": libraries, "linkage": linkage, "scale": scale}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=steps)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    for name in [arguments.only] if arguments.only else steps:
        steps[name](arguments.runs)


def libraries(runs: int) -> None:
    def dbscan(eps: float, rows: int, features: int = 2) -> tuple[str, int, int, Labeller]:
        library = cluster.DBSCAN(eps, min_samples=10, n_jobs=thread_count() if rows > 20_000 else None)
        return f"dbscan(points, eps := {eps}, min_points := 10)", rows, features, library.fit_predict

    optics = cluster.OPTICS(min_samples=20, xi=0.1, min_cluster_size=0.05).fit_predict
    birch = cluster.Birch(threshold=1, n_clusters=GROUPS).fit_predict
    gaussians = mixture.GaussianMixture(GROUPS, random_state=0).fit_predict
    cases = [
        dbscan(0.4, 10_000),
        dbscan(0.1, 300_000),
        ("optics(points, min_points := 20)", 2000, 2, optics),
        *((f"birch(points, k := {GROUPS}, threshold := 1)", rows, 4, birch) for rows in (10_000, 100_000)),
        *((f"gaussian_mixture(points, k := {GROUPS})", rows, 4, gaussians) for rows in (10_000, 500_000)),
    ]
    beside("scikit-learn", cases, runs)
    beside("scikit-learn, no groups", [dbscan(2.7, 15_000, 16), dbscan(6.8, 15_000, 50)], runs, spread=0)


def linkage(runs: int) -> None:
    def scipy(method: str, points: np.ndarray) -> np.ndarray:
        return hierarchy.fcluster(hierarchy.linkage(points, method), GROUPS, "maxclust")

    cases = [
        (f"agnes(points, k := {GROUPS}, linkage := '{method}')", 8000, 4, partial(scipy, method))
        for method in ("single", "complete", "average", "centroid", "ward")
    ]
    beside("SciPy", cases, runs)


def scale(_: int) -> None:
    """Each in a process of its own, whose peak memory includes the table and the result."""
    print("\n| Call | Rows | Features | Seconds | Peak, GB | Agreement |\n|---|--:|--:|--:|--:|--:|")
    for call, rows, features in [
        ("density_clusters(points)", 10_000_000, 2),
        ("density_clusters(points)", 10_000_000, 8),
        ("grid_clusters(points)", 10_000_000, 2),
        ("agnes(points)", 25_000, 4),
        ("diana(points)", 25_000, 4),
    ]:
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            seconds, peak, agreement = process.submit(alone, call, rows, features).result()
        print(f"| `{call}` | {rows:,} | {features} | {seconds:.1f} | {peak:.2f} | {agreement:.2f} |", flush=True)


def beside(peer: str, cases: list[tuple[str, int, int, Labeller]], runs: int, spread: float = SPREAD) -> None:
    """Medians of alternating runs. Agreement is the adjusted Rand index of the two sides' clusters."""
    print(f"\n| Call | Rows | {peer}, ms | rolap, ms | Time ratio | Agreement |\n|---|--:|--:|--:|--:|--:|")
    for call, rows, features, labeller in cases:
        with rolap.connect() as db:
            generate(db, 500, features)
            mine(db, call), by_hand(db, labeller)
            generate(db, rows, features, spread)
            sides = partial(by_hand, db, labeller), partial(mine, db, call)
            times = [[timed(side)[0] for side in sides] for _ in range(runs)]
            agreement = adjusted_rand_score(clusters(db, "theirs"), clusters(db, "ours"))
        theirs, ours = (statistics.median(side) * 1000 for side in zip(*times, strict=True))
        print(
            f"| `{call}` | {rows:,} | {theirs:,.0f} | {ours:,.0f} | {ours / theirs:.2f} | {agreement:.2f} |", flush=True
        )


def alone(call: str, rows: int, features: int) -> tuple[float, float, float]:
    """Seconds, gigabytes, and the agreement with the groups that were generated."""
    with rolap.connect() as db:
        generate(db, 500, features)
        mine(db, call)
        generate(db, rows, features)
        seconds, _ = timed(lambda: mine(db, call))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        found = clusters(db, "(FROM ours LIMIT 100000)")
        return seconds, peak, adjusted_rand_score(np.arange(len(found)) % GROUPS, found)


def generate(db: rolap.Warehouse, rows: int, features: int, spread: float = SPREAD) -> None:
    """Gaussian groups with a standard deviation of 1, whose rows take turns."""
    centres = np.random.default_rng(0).uniform(-spread, spread, (features, GROUPS)).round(1).tolist()
    uniform = "((hash(range * 100 + {}) >> 11) + 1) / 2 ** 53"
    columns = [
        f"{centre}[range % {GROUPS} + 1]::DOUBLE"
        f" + sqrt(-2 * ln({uniform.format(2 * at)})) * cos(2 * pi() * {uniform.format(2 * at + 1)}) AS x{at}"
        for at, centre in enumerate(centres)
    ]
    db.sql(f"CREATE OR REPLACE TABLE points AS SELECT {', '.join(columns)} FROM range({rows})")


def mine(db: rolap.Warehouse, call: str) -> None:
    db.sql(f"CREATE OR REPLACE TABLE ours AS FROM {call}")


def by_hand(db: rolap.Warehouse, labeller: Labeller) -> None:
    table = db.sql("FROM points").to_arrow_table()
    db.register("labelled", table.append_column("cluster", pa.array(labeller(np.column_stack(table.columns)))))
    db.sql("CREATE OR REPLACE TABLE theirs AS FROM labelled")


def clusters(db: rolap.Warehouse, table: str) -> np.ndarray:
    return db.sql(f"SELECT coalesce(cluster, -1) FROM {table}").to_arrow_table().column(0).to_numpy()


if __name__ == "__main__":
    main()
