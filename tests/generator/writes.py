"""Random writes to any table of a star.

Each write is a list of statements with one possible outcome, after which the table has its name and columns again.
Some fail, as on a primary key, and then they must fail in rolap too.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from random import Random

from tests.generator.filters import Constants, predicate
from tests.generator.stars import Star, Table
from tests.generator.terms import Term, chance, literal, some


@dataclass(frozen=True)
class Target:
    """A table to write to, with the random pieces that writes are made of."""

    rng: Random
    table: Table

    def rows(self) -> str:
        if not self.table.is_fact and chance(self.rng, 0.7):
            return self.table.row(self.rng, self.table.late_key)
        return ", ".join(self.table.row(self.rng) for _ in range(self.rng.randint(1, 4)))

    def insert(self, verb: str = "INSERT", rows: str | None = None) -> str:
        return f"{verb} INTO {self.table.name} ({self.table.column_list}) VALUES {rows or self.rows()}"

    def familiar_row(self) -> str:
        """A row whose key is probably taken."""
        if self.table.is_fact:  # never a line that a later row will be given
            return self.table.row(self.rng, (self.rng.randint(1, next(self.table.serial)),))
        return self.table.row(self.rng)

    def condition(self) -> str:
        column, constants = self.rng.choice(self.table.columns), Constants(self.rng)
        term = Term(f"{self.table.name}.{column.name}", column.kind, column.values)
        return constants.inline(predicate(self.rng, constants, term))

    def assignments(self) -> str:
        columns = some(self.rng, self.table.others, 1, 3)
        return ", ".join(f"{column.name} = {literal(self.table.value(self.rng, column))}" for column in columns)

    def same_key(self, alias: str) -> str:
        return " AND ".join(f"{self.table.name}.{column.name} = {alias}.{column.name}" for column in self.table.key)


def draw_target(rng: Random, star: Star) -> Target:
    sales, refunds = star.facts
    return Target(rng, rng.choice([sales] * 7 + [refunds, *star.dimensions]))


def insert(t: Target) -> list[str]:
    return [t.insert() + t.rng.choice(("", "", " RETURNING *"))]


def insert_select(t: Target) -> list[str]:
    name = t.table.name
    if not t.table.is_fact:
        return [f"INSERT INTO {name} BY NAME SELECT * FROM (VALUES {t.rows()}) AS new({t.table.column_list})"]
    first, *_ = islice(t.table.serial, 10)
    renumbered = f"{first - 1} + row_number() OVER (ORDER BY line) AS line"
    rows = f"FROM {name} WHERE {t.condition()} ORDER BY line LIMIT 10"
    return [f"INSERT INTO {name} SELECT * REPLACE ({renumbered}) FROM ({rows})"]


def delete(t: Target) -> list[str]:
    return [f"DELETE FROM {t.table.name} WHERE {t.condition()} AND {t.condition()}"]


def update(t: Target) -> list[str]:
    return [f"UPDATE {t.table.name} SET {t.assignments()} WHERE {t.condition()}"]


def update_to_itself(t: Target) -> list[str]:
    column = t.rng.choice(t.table.others).name
    return [f"UPDATE {t.table.name} SET {column} = {column}"]


def change_case(t: Target) -> list[str]:
    """A change that a hash of collated text would not see."""
    column = t.rng.choice([column for column in t.table.others if column.type.startswith("VARCHAR")] or t.table.others)
    return [f"UPDATE {t.table.name} SET {column.name} = upper({column.name}::VARCHAR)"]


def extreme_comes_and_goes(t: Target) -> list[str]:
    """A floating-point sum that has held 1e20 or infinity can't be had back by subtraction."""
    if not t.table.is_fact:
        return update(t)
    line, extreme = next(t.table.serial), t.rng.choice((1e20, float("inf"), float("nan")))
    return [
        t.insert(rows=t.table.row(t.rng, (line,))),
        f"UPDATE {t.table.name} SET weight = {literal(extreme)} WHERE line = {line}; "
        f"DELETE FROM {t.table.name} WHERE line = {line}",
    ]


def update_from(t: Target) -> list[str]:
    twice = "(VALUES (1), (2)) AS twice(n)"  # each row matches twice, and must change once
    return [f"UPDATE {t.table.name} SET {t.assignments()} FROM {twice} WHERE twice.n > 0 AND {t.condition()}"]


def delete_using(t: Target) -> list[str]:
    doomed = f"(VALUES {t.familiar_row()}, {t.familiar_row()}) AS doomed({t.table.column_list})"
    return [f"DELETE FROM {t.table.name} USING {doomed} WHERE {t.same_key('doomed')}"]


def merge(t: Target) -> list[str]:
    columns = t.table.column_list
    values = ", ".join(f"new.{column.name}" for column in t.table.columns)
    action = t.rng.choice((f"UPDATE SET {t.assignments()}", "DELETE"))
    return [
        f"MERGE INTO {t.table.name} USING (VALUES {t.familiar_row()}) AS new({columns}) ON {t.same_key('new')} "
        f"WHEN MATCHED THEN {action} WHEN NOT MATCHED THEN INSERT ({columns}) VALUES ({values})"
    ]


def upsert(t: Target) -> list[str]:
    row = t.familiar_row()
    forms = [
        t.insert("INSERT OR REPLACE", row),
        t.insert("INSERT OR IGNORE", row),
        f"{t.insert(rows=row)} ON CONFLICT DO UPDATE SET {t.assignments()}",
    ]
    return [t.rng.choice(forms)]


def truncate(t: Target) -> list[str]:
    return [f"{t.rng.choice(('TRUNCATE', 'DELETE FROM'))} {t.table.name}", t.insert()]


def prepared(t: Target) -> list[str]:
    [statement] = t.rng.choice((delete, update, insert))(t)
    return [f"PREPARE change AS {statement}", "EXECUTE change", "DEALLOCATE change"]


def explain_analyze(t: Target) -> list[str]:
    [statement] = t.rng.choice((delete, update))(t)
    return [f"EXPLAIN ANALYZE {statement}"]


def inside_cte(t: Target) -> list[str]:
    [statement] = t.rng.choice((delete(t), update(t), [t.insert()]))
    return [f"WITH changed AS ({statement} RETURNING *) SELECT count(*) FROM changed"]


def add_or_drop_column(t: Target) -> list[str]:
    change = t.rng.choice(("ADD COLUMN IF NOT EXISTS note INTEGER DEFAULT 7", "DROP COLUMN IF EXISTS note"))
    return [f"ALTER TABLE {t.table.name} {change}"]


def alter_type(t: Target) -> list[str]:
    changes = {
        "qty": "BIGINT USING qty + 1",
        "amount": "DECIMAL(20, 1)",
        "price": "DECIMAL(12, 0)",
        "year": "SMALLINT",
        "founded": "BIGINT USING founded - 1",
        "state": "VARCHAR USING upper(state)",
    }
    name = t.rng.choice([column.name for column in t.table.others if column.name in changes])
    return [f"ALTER TABLE {t.table.name} ALTER {name} TYPE {changes[name]}"]


def swap_columns(t: Target) -> list[str]:
    """Renames that leave every row's bytes as they were, and change what they mean."""
    names = {column.name for column in t.table.others}
    pairs = [pair for pair in (("state", "region"), ("month", "year"), ("weight", "tilt")) if pair[0] in names]
    if not pairs:
        return add_or_drop_column(t)
    [(a, b)] = pairs
    renames = ((a, "spare"), (b, a), ("spare", b))
    return [f"ALTER TABLE {t.table.name} RENAME COLUMN {old} TO {new}" for old, new in renames]


def rename_and_back(t: Target) -> list[str]:
    name = t.table.name
    return [
        f"ALTER TABLE {name} RENAME TO away",
        f"DELETE FROM away AS {name} WHERE {t.condition()} AND {t.condition()}",
        f"ALTER TABLE away RENAME TO {name}",
    ]


def build_and_rename(t: Target) -> list[str]:
    """How dbt replaces a table."""
    name = t.table.name
    return [
        f"CREATE TABLE staged AS FROM {name} WHERE ({t.condition()}) IS NOT FALSE",
        f"ALTER TABLE {name} RENAME TO backup",
        f"ALTER TABLE staged RENAME TO {name}",
        "DROP TABLE backup",
    ]


def drop_and_recreate(t: Target) -> list[str]:
    return [f"DROP TABLE {t.table.name}", t.table.ddl, t.insert(), t.insert()]


def create_or_replace(t: Target) -> list[str]:
    return [f"CREATE OR REPLACE TABLE {t.table.name} AS FROM {t.table.name} WHERE ({t.condition()}) IS NOT FALSE"]


def copy_from(t: Target, file: Path) -> list[str]:
    path = literal(str(file))
    return [f"COPY (VALUES {t.rows()}) TO {path}", f"COPY {t.table.name} ({t.table.column_list}) FROM {path}"]


Write = Callable[[Target], list[str]]

PLAIN_WRITES: list[Write] = [insert, insert_select, delete, update]
OTHER_WRITES: list[Write] = [
    *(update_to_itself, change_case, extreme_comes_and_goes, update_from, delete_using, merge, upsert, truncate),
    *(prepared, explain_analyze, inside_cte),
    *(add_or_drop_column, alter_type, swap_columns),
    *(rename_and_back, build_and_rename, drop_and_recreate, create_or_replace),
]
