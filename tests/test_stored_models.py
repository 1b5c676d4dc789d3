"""Models of format 1 must predict the same in every later release.

`python -m tests.test_stored_models` wrote the file. A new format gets a file of its own: never write this one again.
"""

from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import rolap
from tests.test_classifiers import TRAINERS

STORED = Path(__file__).with_name("models_format_1.parquet")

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
CALLS = [
    *(f"{trainer}(seen, target := 'grade')" for trainer in TRAINERS),
    "naive_bayes(seen, target := 'grade', estimate := 'binned')",
    "naive_bayes(seen, target := 'grade', estimate := 'kernel')",
    "knn(seen, target := 'grade', metric := 'hobbit')",
    "svm(seen, target := 'is_gift', kernel := 'linear')",
    "svm(seen, target := 'amount', kernel := 'polynomial')",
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


def test_stored_models_predict_as_they_did():
    stored = pq.read_table(STORED)
    assert set(stored["algorithm"].to_pylist()) >= set(TRAINERS)
    with rolap.connect() as db:
        db.sql(TABLES)
        for at, row in enumerate(stored.to_pylist()):
            numbers, texts = guesses(db, stored[at : at + 1])
            assert np.array(numbers) == pytest.approx(np.array(row["numbers"])), row["call"]
            assert texts == row["texts"], row["call"]


if __name__ == "__main__":
    import pyarrow as pa

    with rolap.connect() as db:
        db.sql(TABLES)
        models = [db.sql(f"FROM {call}").to_arrow_table() for call in CALLS]
        numbers, texts = zip(*(guesses(db, model) for model in models), strict=True)
    table = pa.concat_tables(models)
    for name, column in {"call": CALLS, "numbers": numbers, "texts": texts}.items():
        table = table.append_column(name, pa.array(column))
    pq.write_table(table, STORED, compression="zstd")
