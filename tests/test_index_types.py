"""Values of every type come back from an index as they went in, whether as a key, a group, a filter or a row."""

from pathlib import Path

import pytest

from tests.oracle import Twin

VALUES = {
    "TINYINT": ["-128", "127", "0"],
    "UINTEGER": ["0", "4294967295", "7"],
    "BIGINT": ["-1152921504606846976", "1152921504606846976", "1"],
    "UBIGINT": ["18446744073709551615", "0", "1"],
    "HUGEINT": ["170141183460469231731687303715884105727", "-1", "0"],
    "DECIMAL(38,2)": ["-1.25", "9999999999999999.99", "0"],
    "DECIMAL(38,30)": ["0.000000000000000000000000000001", "-5", "0"],
    "FLOAT": ["0.1", "nan", "-inf"],
    "DOUBLE": ["1e-320", "nan", "inf"],
    "DATE": ["infinity", "-infinity", "2024-02-29"],
    "TIMESTAMP": ["infinity", "2024-01-01 01:02:03.000004", "0001-01-01"],
    "TIMESTAMPTZ": ["2024-01-01 00:00+05", "1969-12-31 23:59:59.9+00", "2024-01-01 00:00:01+05"],
    "TIMESTAMP_NS": ["2024-01-01 00:00:00.000000001", "2024-01-01", "1970-01-01"],
    "TIME": ["24:00:00", "00:00:00.000001", "12:00"],
    "INTERVAL": ["1 month", "-3 days 1 microsecond", "0 days"],
    "UUID": [f"{digit * 8}-0000-0000-0000-000000000000" for digit in "0f8"],
    "BLOB": ["\\x00\\xFF", "", "\\x5C"],
    "BOOLEAN": ["true", "false", "true"],
    "ENUM('z', 'a', 'it''s')": ["z", "a", "it''s"],
    "VARCHAR": ["", "NULL", "é"],
}
MODEL = """
dimensions.kinds = { key = 'the "key"' }
cubes.facts.joins.kinds = 'the "key"'
"""
KEY = '"the ""key"""'


@pytest.mark.parametrize("kind", VALUES)
def test_a_type(twin: Twin, tmp_path: Path, kind: str) -> None:
    first, second, third = (f"CAST('{value}' AS {kind})" for value in VALUES[kind])
    (tmp_path / "model.toml").write_text(MODEL)
    twin.run(f"CREATE TABLE kinds AS SELECT DISTINCT v AS {KEY}, v AS label FROM unnest([{first}, {third}]) AS t(v)")
    twin.run(f"CREATE TABLE facts ({KEY} {kind}, x {kind}, n INTEGER)")
    twin.db.define(tmp_path / "model.toml")
    twin.db.index()

    rows = f"SELECT v, v, i FROM unnest([{first}, {second}, {third}, NULL]) AS t(v), range(3) AS r(i)"
    for write in (f"INSERT INTO facts {rows}", "DELETE FROM facts WHERE n = 1"):
        twin.run(write)
        for _ in ("pending", "stored"):
            for sql in (
                f"SELECT label::TEXT, min(x)::TEXT, count(x) FROM facts LEFT JOIN kinds USING ({KEY}) GROUP BY label",
                f"SELECT x::VARCHAR, {KEY}::VARCHAR, n FROM facts WHERE x >= {third} OR x IS NULL ORDER BY x, n",
            ):
                twin.check(sql, route="index", source="index")
            twin.db.refresh()
    assert twin.db.verify().ok
