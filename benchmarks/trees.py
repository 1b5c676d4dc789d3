"""A decision tree on a million rows beside scikit-learn's, and `predict` on ten million.

    python -m benchmarks.trees [--only numbers | mixed | exact | predict] [--rows N]

rolap's time runs from a table in DuckDB to the model's row. scikit-learn's is that of `fit` alone, on a ready matrix.
"""

import argparse
import resource
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import rolap
from benchmarks.harness import timed

HELD_OUT = 100_000


def numbers(rows: int) -> pd.DataFrame:
    """Twenty numbers, of which half matter, and one label in twenty drawn at random."""
    from sklearn.datasets import make_classification

    matrix, labels = make_classification(rows, 20, n_informative=8, flip_y=0.05, random_state=0)
    return pd.DataFrame(matrix).add_prefix("x").assign(label=labels)


def mixed(rows: int) -> pd.DataFrame:
    """Borrowers, with five numbers and three categories, who default by chance at rates that depend on them."""
    draw = np.random.default_rng(0)
    age, income = draw.integers(18, 80, rows), draw.lognormal(10.8, 0.6, rows).round(-2)
    loan, job, state = draw.lognormal(9.5, 0.8, rows).round(2), draw.integers(0, 12, rows), draw.integers(0, 50, rows)
    late, home = draw.poisson(0.5, rows), draw.integers(0, 3, rows)
    odds = 2 * np.log(loan / income) + late + (age < 30) * (home == 0) * 2 + np.sin(job) + np.cos(state) / 2
    amounts = {"age": age, "income": income, "loan": loan, "late": late, "years": draw.integers(0, 30, rows)}
    categories = {name: codes.astype(str) for name, codes in {"job": job, "state": state, "home": home}.items()}
    return pd.DataFrame(amounts | categories | {"label": odds + draw.logistic(size=rows) > 0})


def exact(rows: int) -> pd.DataFrame:
    """Ten numbers, and whether they lie inside a sphere. With no noise, pruning has the least to offer."""
    matrix = np.random.default_rng(0).normal(size=(rows, 10))
    return pd.DataFrame(matrix).add_prefix("x").assign(label=np.square(matrix).sum(axis=1) < 9.34)


TABLES = {table.__name__: table for table in (numbers, mixed, exact)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=[*TABLES, "predict"], default=[*TABLES, "predict"])
    parser.add_argument("--rows", type=int, default=1_000_000, help="to train on; predict gets up to ten times as many")
    arguments = parser.parse_args()
    if names := [name for name in arguments.only if name in TABLES]:
        print("| Table | scikit-learn, s | rolap, s | Ratio | scikit-learn's error | rolap's error |")
        print("|---|---:|---:|---:|---:|---:|")
        for name in names:
            compare_training(name, arguments.rows)
    if "predict" in arguments.only:
        stream_predictions(arguments.rows)


def compare_training(name: str, rows: int) -> None:
    from sklearn.tree import DecisionTreeClassifier

    table = TABLES[name](rows + HELD_OUT)
    matrix, labels = pd.get_dummies(table.drop(columns="label")).to_numpy(np.float32), table.label.to_numpy()
    theirs, peer = timed(lambda: DecisionTreeClassifier(random_state=0).fit(matrix[:rows], labels[:rows]))
    their_error = 1 - peer.score(matrix[rows:], labels[rows:])
    with rolap.connect() as db:
        db.register("frame", table[:rows])
        db.sql("CREATE TABLE training AS FROM frame")
        db.mine.decision_tree(table[:1000], target="label").fetchall()  # loads the compiled code
        ours, _ = timed(lambda: db.sql("CREATE TABLE model AS FROM decision_tree(training, target := 'label')"))
        error = 1 - db.mine.evaluate("model", table[rows:]).fetchone()[2]
    print(f"| {name} | {theirs:.1f} | {ours:.1f} | {theirs / ours:.1f} | {their_error:.2%} | {error:.2%} |", flush=True)


def stream_predictions(rows: int) -> None:
    print("\n| Rows predicted, Parquet to Parquet | Seconds | Peak memory, MB |\n|---:|---:|---:|")
    with TemporaryDirectory() as folder, rolap.connect() as db:
        db.register("frame", mixed(rows))
        db.sql("COPY (FROM decision_tree(frame, target := 'label')) TO ?", [str(Path(folder, "model.parquet"))])
        db.sql("COPY frame TO ?", [str(Path(folder, "rows.parquet"))])
        for copies in (1, 10):
            with ProcessPoolExecutor(1, get_context("forkserver")) as fresh:  # whose peak is its own
                seconds, megabytes = fresh.submit(predict_copies, Path(folder), copies).result()
            print(f"| {rows * copies:,} | {seconds:.1f} | {megabytes:,.0f} |", flush=True)


def predict_copies(folder: Path, copies: int) -> tuple[float, float]:
    model, rows, output = (str(folder / f"{name}.parquet") for name in ("model", "rows", "predicted"))
    predictions = "FROM predict((FROM read_parquet($1)), (FROM read_parquet($2)))"
    with rolap.connect() as db:
        db.sql("SET preserve_insertion_order = false")  # or DuckDB's Parquet writer holds rows back, to order them
        db.sql(f"{predictions} LIMIT 1", [model, rows]).fetchall()
        seconds, _ = timed(lambda: db.sql(f"COPY ({predictions}) TO $3", [model, [rows] * copies, output]))
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


if __name__ == "__main__":
    main()
