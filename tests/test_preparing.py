"""standardize and discretize, and the binning that others share."""

import numpy as np
import pyarrow as pa
import pytest

import rolap
from rolap.mining import bins

AGES = np.array([17, 17, 18, 20, 23, 26])


@pytest.fixture(scope="module")
def db():
    with rolap.connect() as db:
        db.sql("""
            CREATE TABLE students AS SELECT *, DATE '2020-01-01' + age AS day, [1] AS tags, 7 AS same, NULL::INT AS none
            FROM (VALUES (17, 3.9, 'a'), (17, 3.5, 'a'), (18, 3.1, 'a'), (20, 3.0, 'b'), (23, 3.5, 'b'), (26, 2.6, 'b'),
                (NULL, 3.0, NULL)) t(age, gpa, class)
        """)
        yield db


def column(db, name, call):
    return [value for (value,) in db.sql(f"SELECT {name} FROM {call}").fetchall()]


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("standard_deviation", (AGES - AGES.mean()) / AGES.std()),
        ("mean_absolute_deviation", (AGES - AGES.mean()) / 2.8889),
        ("range", (AGES - 17) / 9),
    ],
)
def test_standardize(db, method, expected):
    for name in ("age", "day"):
        scaled = column(db, f"{name}_scaled", f"standardize(students, method := '{method}', features := ['{name}'])")
        assert scaled == [*(pytest.approx(value, rel=1e-4) for value in expected), None]


def test_the_default_is_every_number_whatever_it_holds(db):
    result = db.sql("SELECT COLUMNS('_scaled') FROM standardize(students)")
    assert result.columns == ["age_scaled", "gpa_scaled", "same_scaled", "none_scaled"]
    assert result.fetchall()[0][2:] == (0, None)
    assert db.sql("SELECT same_bin, same_label, none_bin FROM discretize(students)").fetchall()[0] == (0, "all", None)
    for call in (
        "standardize(e)",
        "discretize(e)",
        "discretize(e, target := class)",
        "discretize(e, labels := ['a', 'b'])",
    ):
        assert db.sql(f"WITH e AS (FROM students LIMIT 0) FROM {call}").fetchall() == []


def test_huge_numbers_do_not_overflow(db):
    huge = "(SELECT unnest([-1.7e308, 1.7e308]) AS x)"
    assert column(db, "x_scaled", f"standardize({huge})") == [-1, 1]
    assert column(db, "x_bin", f"discretize({huge}, bins := 4)") == [0, 3]


def test_each_cell_is_scaled_on_its_own(db):
    call = "standardize(students, method := 'range', features := ['age'], partition_by := ['class'])"
    assert column(db, "age_scaled", call) == [0, 0, 1, 0, 0.5, 1, None]


@pytest.mark.parametrize(
    ("options", "labels"),
    [
        ("bins := 3", ["< 20"] * 3 + ["[20, 23)", ">= 23", ">= 23"]),
        ("bins := 3, method := 'equal_frequency'", ["< 17.5"] * 2 + ["[17.5, 21.5)"] * 2 + [">= 21.5"] * 2),
        ("edges := [18, 25.5]", ["< 18"] * 2 + ["[18, 25.5)"] * 3 + [">= 25.5"]),
        ("target := 'class'", ["< 19"] * 3 + [">= 19"] * 3),
        ("labels := ['young', 'old']", ["young"] * 4 + ["old"] * 2),
    ],
)
def test_discretize(db, options, labels):
    call = f"discretize(students, features := ['age'], {options})"
    assert column(db, "age_label", call) == [*labels, None]
    assert column(db, "age_bin", call) == [*map(list(dict.fromkeys(labels)).index, labels), None]


@pytest.mark.parametrize(("kind", "least"), [("BIGINT", 2**60 + 4), ("BIGINT", -(2**63)), ("HUGEINT", 10**30)])
def test_integers_that_doubles_would_merge_are_binned_exactly(db, kind, least):
    rows = f"(SELECT '{least}'::{kind} + unnest([0, 1, 2, 3, NULL]) AS n, n > {least + 1} AS y), features := n"
    for options in ("bins := 2", "bins := 2, method := equal_frequency", "target := y", f"edges := [{least + 2}]"):
        assert column(db, "n_bin", f"discretize({rows}, {options})") == [0, 0, 1, 1, None]
        assert column(db, "n_label", f"discretize({rows}, {options})")[1:3] == [f"< {least + 2}", f">= {least + 2}"]


def test_dates_are_cut_between_days(db):
    expected = ["< 2020-01-23"] * 4 + [">= 2020-01-23"] * 2 + [None]
    for options in ("bins := 2", "edges := [DATE '2020-01-23']"):
        assert column(db, "day_label", f"discretize(students, features := ['day'], {options})") == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("standardize(students, features := ['class'])", "class is not a number"),
        ("standardize((SELECT 'inf'::DOUBLE AS x))", "infinite"),
        ("discretize(students, edges := [2, 1])", "must rise"),
        ("discretize(students, edges := ['a'])", "finite number"),
        ("discretize(students, edges := [1], bins := 2)", "goes with none"),
        ("discretize(students, method := 'entropy')", "needs a target"),
        ("discretize(students, edges := [1], labels := ['a'])", "2, not 1"),
    ],
)
def test_mistakes(db, call, message):
    with pytest.raises(rolap.Error, match=message):
        db.sql(f"FROM {call}")


def test_the_order_of_the_rows_does_not_matter(db):
    random = np.random.default_rng(0)
    x = random.lognormal(size=500)
    table = pa.table({"x": x, "y": x + random.normal(size=500) > 1})
    for name, options in (("standardize", {}), ("discretize", {"target": "y"})):
        forward, backward = (getattr(db.mine, name)(rows, **options).fetchall() for rows in (table, table[::-1]))
        assert forward == backward[::-1]


def test_entropy_finds_planted_edges_and_none_in_noise():
    random = np.random.default_rng(0)
    x, noise = random.random(2000), random.integers(2, size=2000)
    labels = np.where(random.random(2000) < 0.1, noise, (x > 0.3) & (x < 0.7))
    assert bins.by_entropy(x, labels) == pytest.approx([0.3, 0.7], abs=0.01)
    assert len(bins.by_entropy(x, labels, most_bins=2)) == 1
    assert len(bins.by_entropy(x, noise)) == 0


def test_a_common_value_leaves_the_other_bins_to_the_rest():
    x = np.array([0.0] * 91 + [*range(1, 10)])
    assert np.bincount(bins.bin_numbers(x, bins.equal_frequency(x, 4))).tolist() == [91, 3, 3, 3]


def test_edges_are_round_numbers():
    assert bins.equal_width(np.array([0.0, 1.0]), 10).tolist() == [n / 10 for n in range(1, 10)]
    assert bins.cut_between(1.0, after := np.nextafter(1.0, 2)) == after


@pytest.mark.parametrize(
    ("values", "options"),
    [
        ("(range / 10)::FLOAT", "edges := [0.7]"),
        ("TIMESTAMP '2020-01-01' + to_hours(range)", "bins := 2"),
        ("TIMESTAMPTZ '2020-01-01' + to_hours(range)", "bins := 2"),
    ],
)
def test_a_label_holds_in_sql_for_just_its_rows(values, options):
    with rolap.connect() as db:
        db.sql(f"SET TimeZone = 'Asia/Tokyo'; CREATE TABLE u AS SELECT {values} AS v FROM range(29)")
        binned = f"discretize(u, features := v, {options})"
        label, count = db.sql(f"SELECT v_label, count(*) FROM {binned} WHERE v_bin = 0 GROUP BY ALL").fetchone()
        assert db.sql(f"SELECT count(*) FROM u WHERE v < '{label[2:]}'").fetchone() == (count,)
        assert ":00.0" not in label


def test_a_date_that_has_no_label_is_an_error():
    with rolap.connect() as db, pytest.raises(rolap.MiningError, match="years 1 to 9999"):
        db.mine.discretize("SELECT DATE '20000-01-01' + range::INT AS day FROM range(9)", features="day")
