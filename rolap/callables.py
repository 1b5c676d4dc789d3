"""The functions and macros that a connection can call. DuckDB takes 20 ms to list them."""

from collections import defaultdict
from dataclasses import dataclass

import duckdb

from rolap.quoting import fold


@dataclass(frozen=True)
class Functions:
    names: frozenset[str]
    aggregates: frozenset[str]
    volatile: frozenset[str]  # may differ from row to row
    momentary: frozenset[str]  # constant within one query, like now()
    macros: dict[str, str]
    users: frozenset[str]  # the macros that did not come with DuckDB
    overridden: frozenset[str]  # DuckDB's functions that the user's macros hide
    scalar_macros: frozenset[str]  # the user's macros that can't stand for a table
    has_temporary: bool  # macros, which no other connection sees

    def may_be_table(self, name: str) -> bool:
        return name in self.names and name not in self.scalar_macros


def read_functions(connection: duckdb.DuckDBPyConnection) -> Functions:
    rows = connection.execute(
        "SELECT function_name, function_type, stability, internal,"
        " parameters::VARCHAR || ' ' || parameter_types::VARCHAR || ' ' || macro_definition, database_name"
        " FROM system.main.duckdb_functions()"
    ).fetchall()
    stabilities: dict[str, set[str | None]] = defaultdict(set)
    macros: dict[str, list[str]] = defaultdict(list)
    for name, _, stability, _, definition, _ in rows:
        stabilities[name].add(stability)
        if definition:
            macros[fold(name)].append(definition)
    users = frozenset(fold(name) for name, _, _, internal, definition, _ in rows if definition and not internal)
    return Functions(
        names=frozenset(map(fold, stabilities)),
        aggregates=frozenset(name for name, kind, *_ in rows if kind == "aggregate"),
        # query() runs a text, which may call anything.
        volatile=frozenset(name for name, kinds in stabilities.items() if "VOLATILE" in kinds) | {"query"},
        # Functions of zoned times are marked so too, in some of their forms, but only for the time zone's sake.
        momentary=frozenset(name for name, kinds in stabilities.items() if kinds == {"CONSISTENT_WITHIN_QUERY"})
        | {"age"},
        macros={name: "\n".join(sorted(definitions)) for name, definitions in macros.items()},
        users=users,
        overridden=users & {name for name, _, _, internal, *_ in rows if internal},
        scalar_macros=users - {fold(name) for name, kind, *_ in rows if kind in ("table", "table_macro")},
        has_temporary=any(row[-1] == "temp" for row in rows),
    )
