"""rough_set and reducts: the worked example, and a search of every subset on random tables."""

from collections import defaultdict
from itertools import combinations

import numpy as np
import pyarrow as pa
import pytest

import rolap
from rolap.mining import rough

OBJECTS = ["12011", "12011", "20010", "00121", "21021", "00122", "20010", "01221", "21022", "20010"]


@pytest.fixture(scope="module")
def db():
    with rolap.connect() as db:
        values = ", ".join(f"({number}, {', '.join(digits)})" for number, digits in enumerate(OBJECTS, 1))
        db.sql(f"CREATE TABLE objects AS FROM (VALUES {values}) t(id, P1, P2, P3, P4, P5)")
        yield db


def grouped(db, call, by):
    return dict(db.sql(f"SELECT {by}, list(id ORDER BY id) FROM {call} GROUP BY ALL").fetchall())


def table_of(matrix):
    return pa.table({f"c{at}": column for at, column in enumerate(matrix.T)})


@pytest.mark.parametrize(
    "call",
    [
        "rough_set(objects, target := 'id', members := [1, 2, 3, 4])",
        "rough_set((SELECT *, id <= 4 AS chosen FROM objects ORDER BY id DESC), target := 'chosen')",
    ],
)
def test_the_worked_approximations(db, call):
    assert grouped(db, call, "equivalence_class") == dict(enumerate([[4], [6], [8], [1, 2], [3, 7, 10], [5], [9]]))
    assert grouped(db, call, "region") == {"lower": [1, 2, 4], "boundary": [3, 7, 10], "outside": [5, 6, 8, 9]}
    assert grouped(db, call, "membership")[1 / 3] == [3, 7, 10]


def test_the_worked_reducts(db):
    reducts = [["P1", "P2", "P5"], ["P1", "P3", "P5"], ["P2", "P3", "P5"], ["P3", "P4", "P5"]]
    assert db.sql("FROM reducts(objects)").fetchall() == [(reduct, 3, ["P5"], 1) for reduct in reducts]


def test_a_decision_has_a_positive_region(db):
    options = "objects, target := 'P4', features := ['P1']"
    assert grouped(db, f"rough_set({options})", "region") == {"lower": [1, 2, 4, 6, 8], "boundary": [3, 5, 7, 9, 10]}
    assert db.sql(f"FROM reducts({options})").fetchall() == [(["P1"], 1, ["P1"], 0.5)]


@pytest.mark.parametrize(
    ("values", "classes"),
    [
        ("[9007199254740993, 9007199254740992, NULL, NULL]", [1, 0, 2, 2]),
        ("[0.0::DOUBLE, -0.0::DOUBLE, 'inf', 'nan', 'nan', NULL]", [0, 0, 1, 2, 2, 3]),
        ("['b', 'a', NULL]::ENUM('a', 'b')[]", [1, 0, 2]),
        ("[INTERVAL 1 DAY, INTERVAL 24 HOUR, NULL]", [0, 0, 1]),
        ("[1.5, 1.25, 1.5]", [1, 0, 1]),
        ("[true, NULL, false]", [1, 2, 0]),
        ("[NULL, NULL]", [0, 0]),
        ("[]::INT[]", []),
    ],
)
def test_values_are_compared_exactly(db, values, classes):
    call = f"rough_set((SELECT unnest({values}) AS x, true AS y), target := 'y')"
    assert db.sql(f"SELECT equivalence_class FROM {call}").fetchall() == [(number,) for number in classes]


@pytest.mark.parametrize("has_target", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_reducts_are_those_of_a_full_search(db, seed, has_target):
    random = np.random.default_rng(seed)
    matrix = random.integers(random.integers(2, 4, 8), size=(1 + seed * seed * 2, 8))
    rows = matrix.tolist()

    def settled(features):
        decisions = defaultdict(set)
        for row in rows:
            decisions[tuple(row[at] for at in features)].add(row[7] if has_target else tuple(row[:7]))
        return sum(len(decisions[tuple(row[at] for at in features)]) == 1 for row in rows)

    most = settled(range(7))
    enough = [set(part) for size in range(8) for part in combinations(range(7), size) if settled(part) == most]
    least = [[f"c{at}" for at in sorted(part)] for part in enough if not any(other < part for other in enough)]
    core = sorted(set.intersection(*map(set, least)))
    expected = [(reduct, len(reduct), core, most / len(rows)) for reduct in least]

    options = {"target": "c7"} if has_target else {"exclude": ["c7"]}
    assert db.mine.reducts(table_of(matrix), **options).fetchall() == expected
    (greedy,) = db.mine.reducts(table_of(matrix), method="greedy", **options).fetchall()
    assert greedy in expected
    assert db.mine.reducts(table_of(matrix[::-1]), method="greedy", **options).fetchall() == [greedy]


def test_no_rows_have_no_reduct(db):
    assert db.sql("FROM reducts((FROM objects LIMIT 0))").fetchall() == []


@pytest.mark.parametrize("features", [rough.MOST_FEATURES, rough.MOST_FEATURES + 1])
def test_too_many_reducts_are_refused_and_greedy_finds_one(db, features):
    table = table_of(np.random.default_rng(0).integers(2, size=(100, features)))
    with pytest.raises(rolap.Error, match="greedy"):
        db.mine.reducts(table)
    ((reduct, *_),) = db.mine.reducts(table, method="greedy").fetchall()
    assert len(table.group_by(reduct).aggregate([])) == 100


@pytest.mark.parametrize(
    ("value", "member"),
    [("true", 1), ("TIMESTAMP '2020-01-01'", "2020-01-01 00:00"), ("'Yes' COLLATE nocase", "YES"), ("1.50", 1.5)],
)
def test_members_are_compared_as_sql_would(value, member):
    with rolap.connect() as db:
        found = db.mine.rough_set(f"SELECT 1 AS a, {value} AS d", target="d", members=[member])
        assert found.fetchone()[-2] == "lower"
