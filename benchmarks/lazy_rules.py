"""How long the P-tree classifiers take, beside scikit-learn's kNN.

    ROLAP_TEST_DATA=... python -m benchmarks.lazy_rules [--only adult|sizes]

`adult` classifies the official test set. rolap's time is that of `predict` in SQL, from the stored model and the raw
table. scikit-learn's is that of `predict` alone, on a matrix that is ready. `sizes` trains on generated tables of 200
rows to a million, and classifies 2,000 more.
"""

import argparse
import os
import statistics
from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import rolap
from benchmarks.classifiers import read
from benchmarks.harness import timed

CLASSIFIERS = ["lazy_rules", "knn", "kernel_density", "semi_naive_bayes"]

Classify = Callable[[], np.ndarray]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=["adult", "sizes"])
    parser.add_argument("--rows", type=int, nargs="+", default=[200, 20_000, 1_000_000], help="for sizes")
    parser.add_argument("--classifiers", nargs="+", choices=CLASSIFIERS, default=CLASSIFIERS)
    arguments = parser.parse_args()
    if arguments.only != "sizes" and "ROLAP_TEST_DATA" not in os.environ:
        parser.error("ROLAP_TEST_DATA must name the folder of public test data")
    if arguments.only != "sizes":
        compare("adult", read("adult_train"), read("adult_test"), arguments.classifiers, runs=3)
    if arguments.only != "adult":
        for rows in arguments.rows:
            compare("Generated", generated(rows, seed=1), generated(2000, seed=2), arguments.classifiers, runs=1)


def compare(title: str, training: pa.Table, test: pa.Table, classifiers: list[str], runs: int) -> None:
    print(f"\n### {title}: {len(training):,} rows to learn from, {len(test):,} to classify\n")
    print("| Classifier | Error | Train, s | Classify, s |\n|---|---:|---:|---:|")

    def row(name: str, training_time: float, classify: Classify) -> None:
        times, predictions = zip(*(timed(classify) for _ in range(runs)), strict=True)
        error = np.mean(predictions[0] != test["class"].to_numpy())
        print(f"| {name} | {error:.2%} | {training_time:.2f} | {statistics.median(times):.2f} |", flush=True)

    with rolap.connect() as db:
        db.register("given", training)
        db.register("held_out", test)
        db.sql("CREATE TABLE training AS FROM given; CREATE TABLE test AS SELECT * EXCLUDE (class) FROM held_out")
        for name in classifiers:
            warm_up = f"FROM predict({name}((FROM training LIMIT 100), target := 'class'), (FROM test LIMIT 1))"
            db.sql(warm_up).fetchall()
            train = f"CREATE OR REPLACE TABLE model AS FROM {name}(training, target := 'class')"
            row(f"`{name}`", timed(partial(db.sql, train))[0], partial(predictions, db))
    row("KNeighborsClassifier", *peer(training, test))


def predictions(db: rolap.Warehouse) -> np.ndarray:
    return db.sql("FROM predict(model, test)").to_arrow_table()["prediction"].to_numpy()


def peer(training: pa.Table, test: pa.Table) -> tuple[float, Classify]:
    prepare = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    known = prepare.fit_transform(training.drop_columns("class").to_pandas())
    seconds, model = timed(partial(KNeighborsClassifier().fit, known, training["class"].to_numpy()))
    return seconds, partial(model.predict, prepare.transform(test.drop_columns("class").to_pandas()))


def generated(rows: int, seed: int) -> pa.Table:
    """Eight numbers and four categories, of which half bear on the class, with noise."""
    random = np.random.default_rng(seed)
    numbers, categories = random.normal(size=(8, rows)), random.integers(0, 5, (4, rows))
    score = numbers[0] * numbers[1] + numbers[2] + np.sin(2 * numbers[3]) + (categories[0] == categories[1])
    columns = {f"x{at}": np.exp(column) if at % 2 else column for at, column in enumerate(numbers)}
    columns |= {f"c{at}": np.array(list("abcde"))[column] for at, column in enumerate(categories)}
    return pa.table(columns | {"class": np.where(score + random.normal(0, 0.3, rows) > 0.5, "yes", "no")})


if __name__ == "__main__":
    main()
