"""Models of format 1 must predict the same in every later release.

`python -m tests.test_stored_models` writes a file that is missing. A new format gets files of its own.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rolap
from tests.test_classifiers import TRAINERS

CLASSIFIERS = Path(__file__).with_name("models_format_1.parquet")
CLUSTERINGS = Path(__file__).with_name("cluster_models_format_1.parquet")

TABLES = """
    CREATE TABLE every AS SELECT
        i,
        if(i % 11 = 0, NULL, ['red', 'green', 'blue', 'mauve'][1 + i % if(i < 120, 3, 4)]) AS colour,
        if(i % 13 = 0, NULL, i * 37 % 101 / 4) AS amount,
        DATE '2026-01-01' + (i * 17 % 60)::INT AS day,
        i % 7 < 3 AS is_gift,
        CASE WHEN amount > 17 THEN 'high' WHEN colour = 'red' OR is_gift THEN 'mid' ELSE 'low' END AS grade
    FROM range(140) AS numbers(i);
    CREATE TABLE seen AS SELECT * EXCLUDE (i) FROM every WHERE i < 120;
    CREATE TABLE unseen AS FROM every WHERE i >= 120;
"""
CLASSIFYING = [
    *(f"{trainer}(seen, target := 'grade')" for trainer in TRAINERS),
    "naive_bayes(seen, target := 'grade', estimate := 'binned')",
    "naive_bayes(seen, target := 'grade', estimate := 'kernel')",
    "knn(seen, target := 'grade', metric := 'hobbit')",
    "svm(seen, target := 'is_gift', kernel := 'linear')",
    "svm(seen, target := 'amount', kernel := 'polynomial')",
]
CLUSTERERS = {
    "kmeans": "k := 3",
    "kmedoids": "k := 3",
    "agnes": "k := 3",
    "diana": "k := 3",
    "birch": "k := 3",
    "gaussian_mixture": "k := 3",
    "density_clusters": "bandwidth := 0.3",
    "dbscan": "min_points := 3",
    "optics": "min_points := 4",
    "grid_clusters": "intervals := 6, min_rows := 4",
}
NUMBERS = "(FROM seen WHERE amount IS NOT NULL), features := [amount, day]"
CLUSTERING = [
    *(
        f"cluster_model({rows}, algorithm := {name}, {options})"
        for name, options in CLUSTERERS.items()
        if name != "grid_clusters"
        for rows in ("seen, exclude := [grade]", f"{NUMBERS}, standardize := true")
    ),
    f"cluster_model({NUMBERS}, algorithm := grid_clusters, {CLUSTERERS['grid_clusters']})",
    "cluster_model(seen, features := [amount, is_gift], algorithm := grid_clusters, min_rows := 3)",
    "cluster_model(seen, k := 3, ordinal := {grade: ['low', 'mid', 'high']}, asymmetric_binary := is_gift)",
    f"cluster_model({NUMBERS}, k := 3, p := 3, weights := {{amount: 4}})",
    f"cluster_model({NUMBERS}, k := 2, algorithm := gaussian_mixture, covariance := diag)",
]


def guesses(db, model):
    """What the model says of each unseen row, as numbers and as text."""
    numbers, texts = [], []
    for row in db.mine.predict(model, "unseen").to_arrow_table().sort_by("i").to_pylist():
        if "probabilities" in row:
            numbers.append([share for _, share in row["probabilities"]])
            texts.append(f"{row['prediction']}: {row.get('reason')}")
        else:
            numbers.append([row["prediction"]])
    return numbers, texts


def centres(db, model):
    return str(db.mine.cluster_centers(model).fetchall())


@pytest.mark.parametrize(("file", "algorithms"), [(CLASSIFIERS, TRAINERS), (CLUSTERINGS, CLUSTERERS)])
def test_stored_models_predict_as_they_did(file, algorithms):
    stored = pq.read_table(file)
    assert set(stored["algorithm"].to_pylist()) >= set(algorithms)
    with rolap.connect() as db:
        db.sql(TABLES)
        for at, row in enumerate(stored.to_pylist()):
            numbers, texts = guesses(db, stored[at : at + 1])
            assert np.array(numbers) == pytest.approx(np.array(row["numbers"])), row["call"]
            assert texts == row["texts"], row["call"]
            assert file != CLUSTERINGS or centres(db, stored[at : at + 1]) == row["centres"], row["call"]


def write(file, calls):
    with rolap.connect() as db:
        db.sql(TABLES)
        models = [db.sql(f"FROM {call}").to_arrow_table() for call in calls]
        numbers, texts = zip(*(guesses(db, model) for model in models), strict=True)
        expected = {"call": calls, "numbers": numbers, "texts": texts}
        if file == CLUSTERINGS:
            expected["centres"] = [centres(db, model) for model in models]
    table = pa.concat_tables(models)
    for name, column in expected.items():
        table = table.append_column(name, pa.array(column))
    pq.write_table(table, file, compression="zstd")


if __name__ == "__main__":
    for file, calls in {CLASSIFIERS: CLASSIFYING, CLUSTERINGS: CLUSTERING}.items():
        if not file.exists():
            write(file, calls)
