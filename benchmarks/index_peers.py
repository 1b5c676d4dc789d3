"""What the index is measured against: DuckDB on a flat, sorted copy of the star, and chDB on both."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from benchmarks.harness import Rows, timed
from rolap.quoting import literal

Peer = Callable[[str], Rows]

# The copy is tailored to the 13 queries: it has only the dimension columns that they read, and is sorted by the
# coarse levels that they filter on.
_SORT_KEY = "d_year, s_region, c_region, p_mfgr, s_nation, c_nation, p_category"
_FLAT = f"""
    SELECT lineorder.*, {_SORT_KEY}, d_yearmonthnum, d_yearmonth, d_weeknuminyear, s_city, c_city, p_brand1
    FROM lineorder
    JOIN date ON lo_orderdate = d_datekey JOIN customer ON lo_custkey = c_custkey
    JOIN supplier ON lo_suppkey = s_suppkey JOIN part ON lo_partkey = p_partkey
    ORDER BY {_SORT_KEY}
"""
_CHDB_KEYS = {
    "lineorder": "lo_orderdate, lo_orderkey",
    "date": "d_datekey",
    "customer": "c_custkey",
    "supplier": "s_suppkey",
    "part": "p_partkey",
    "flat": _SORT_KEY,
}
_FEW_VALUES = 2000


def flattened(sql: str) -> str:
    """A star query, for the flat table."""
    unjoined = re.sub(r"lo_\w+ = \w+key\b", "true", sql)
    return re.sub(r"FROM [a-z, ]+", "FROM flat", unjoined).replace("true AND ", "").replace("true\nAND ", "")


def build_flat(star: Path, flat: Path) -> float:
    """The seconds that it takes to write the flat copy."""
    with duckdb.connect(flat) as duck:
        duck.execute(f"SET enable_progress_bar = false; ATTACH {literal(str(star))} AS star (READ_ONLY); USE star")
        return timed(lambda: duck.execute(f"CREATE TABLE {flat.stem}.flat AS {_FLAT}; CHECKPOINT {flat.stem}"))[0]


def has_chdb() -> bool:
    return find_spec("chdb") is not None


def load_chdb(source: Path, folder: Path) -> None:
    """Copy a DuckDB file's tables into MergeTree tables, with dictionaries for text that has few values."""
    with duckdb.connect(source, read_only=True) as duck, chdb_peer(folder) as run, TemporaryDirectory() as scratch:
        duck.execute("SET enable_progress_bar = false")
        for (table,) in duck.execute("SHOW TABLES").fetchall():
            file, rows = literal(f"{scratch}/{table}.parquet"), duck.table(table)
            duck.execute(f"COPY {table} TO {file}")
            (counts,) = rows.limit(100_000).aggregate("approx_count_distinct(COLUMNS(*))").fetchall()
            columns = ", ".join(
                f"{name} {'Int32' if kind != 'VARCHAR' else 'LowCardinality(String)' if few else 'String'}"
                for name, kind, few in zip(rows.columns, rows.types, (n < _FEW_VALUES for n in counts), strict=True)
            )
            run(f"CREATE OR REPLACE TABLE {table} ({columns}) ENGINE MergeTree ORDER BY ({_CHDB_KEYS[table]})")
            run(f"INSERT INTO {table} SELECT * FROM file({file})")
            run(f"OPTIMIZE TABLE {table} FINAL")


@contextmanager
def chdb_peer(folder: Path) -> Iterator[Peer]:
    from chdb.session import Session

    with Session(str(folder)) as session:
        session.query("CREATE DATABASE IF NOT EXISTS ssb; USE ssb")
        session.query("SET output_format_json_quote_64bit_integers = 0")

        def run(sql: str) -> Rows:
            # As in DuckDB, a sum of no rows is to be NULL.
            text = str(session.query(sql.replace("sum(", "sumOrNull("), "JSONCompactEachRow") or "")
            return list(map(tuple, json.loads(f"[{','.join(text.splitlines())}]")))

        yield run
