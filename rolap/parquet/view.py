"""A view whose rows follow from Parquet files alone, read from its DDL by DuckDB's own parser."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from rolap.names import EXPRESSION_SETTINGS, ORDER_SETTINGS, Entry
from rolap.quoting import fold, literal, quote
from rolap.tokens import find, tokenize

if TYPE_CHECKING:
    from rolap.catalog import Catalog

Node = dict[str, Any]

ZONE_SETTINGS = ("TimeZone", "Calendar")

_READERS = ("read_parquet", "parquet_scan")
_CHANCY_WORDS = frozenset(["limit", "offset", "sample", "tablesample", "over", "positional", "asof"])
_STEADY_AGGREGATES = frozenset(["min", "max", "count", "count_star", "bool_and", "bool_or"])


@dataclass(frozen=True)
class Scan:
    """One call of read_parquet."""

    patterns: tuple[str, ...]
    options: Mapping[str, str]  # each one's value in lower case, or "" if it is not a plain constant
    sql: str  # a SELECT of all its columns, with a mark in the place of the files


@dataclass(frozen=True)
class ParquetView:
    template: str  # its SELECT, with a mark in the place of each scan's files
    names: str  # the list that renames its columns, if it has one
    scans: tuple[Scan, ...]
    is_row_wise: bool  # each of its rows comes from one row of one scan, so a new file only adds rows
    words: frozenset[str]
    calls: frozenset[str]  # of functions, besides those that say what to read
    reads_unnamed_columns: bool  # by position, by a pattern, or as a whole row
    computes: bool

    def select(self, files: Sequence[Sequence[str]], condition: str | None = None) -> str:
        """Its SELECT on these files, for each scan. A row-wise view also takes a condition on the scan's rows."""
        sql = self.template
        if condition:
            tokens = tokenize(sql)
            at = find(tokens, "where")
            own = f"({sql[tokens[at].end :]}) AND " if at else ""
            sql = f"{sql[: tokens[at].start] if at else sql} WHERE {own}{condition}"
        return with_files(sql, files)

    def on_relation(self, relation: str) -> str:
        """The SELECT of a row-wise view, with a subquery in the place of its scan."""
        tokens = tokenize(self.template)
        call = tokens[[token.text for token in tokens].index(quote(_mark(0))) - 2 :]
        return self.template[: call[0].start] + relation + self.template[call[find(call, ")") or 0].end :]

    def subquery(self, files: Sequence[Sequence[str]], condition: str | None = None) -> str:
        select = self.select(files, condition)
        return f"(FROM ({select}) AS rolap_view {self.names})" if self.names else f"({select})"


def read_view(entry: Entry, catalog: Catalog) -> ParquetView | str:
    """The view, or the reason why its rows could change while its files do not."""
    tokens = tokenize(entry.definition)
    start = find(tokens, "as") or 0
    body = entry.definition[tokens[start].end :].rstrip("; \n")
    if catalog.misreads_division(tokens):
        return "its / would be read as another division while integer_division is set"
    tree = _parse(body, catalog)
    if tree["error"]:
        return "DuckDB can't read its definition back"
    select = tree["statements"][0]["node"]
    ctes = {fold(cte["key"]) for node in _walk(select) for cte in node.get("cte_map", {}).get("map", ())}
    scans: list[Scan] = []
    for node in list(_walk(select)):
        if node.get("type") == "BASE_TABLE":
            parts = node["qualified_name"]["path"]
            name = ".".join(parts)
            if catalog.named(parts[-1]) or not (fold(name) in ctes or fold(name).endswith(".parquet")):
                return f"it reads {name}, which is not a Parquet file"
            if fold(name) not in ctes:
                _spell_out(node, name, catalog)
        if node.get("type") == "TABLE_FUNCTION":
            if isinstance(scan := _take_scan(node, len(scans), catalog), str):
                return scan
            scans.append(scan)
    if not scans:
        return "it reads no Parquet file"
    template = _unparse(tree, catalog)
    reach = catalog.reach([token for token in tokenize(template) if token.kind != "string"], into_views=False)
    if reason := _unsteady(select, reach.words, reach.calls, catalog):
        return reason
    if catalog.is_momentary(reach):
        return "it depends on the time or on the session"
    expressions = list(_walk([select.get("select_list"), select.get("where_clause")]))
    calls = frozenset(node["function_name"] for node in expressions if node.get("class") == "FUNCTION")
    is_row_wise = (
        _only_selects(select)
        and not any(node.get("class") == "SUBQUERY" for node in expressions)
        and not reach.calls & catalog.functions.aggregates
        and "file_index" not in reach.words
    )
    opening = find(tokens[:start], "(")
    names = entry.definition[tokens[opening].start : tokens[start].start] if opening else ""
    source = select.get("from_table", {})
    whole_row = {fold(source.get("alias", "")), *_READERS}
    reads_unnamed = any(
        node.get("class") == "POSITIONAL_REFERENCE"
        or node.get("columns")
        or (node.get("class") == "COLUMN_REF" and fold(node["column_names"][-1]) in whole_row)
        for node in expressions
    )
    return ParquetView(
        template,
        names,
        tuple(scans),
        is_row_wise,
        reach.words,
        calls if is_row_wise else reach.calls,
        reads_unnamed_columns=bool(names or reads_unnamed or source.get("column_name_alias")),
        computes=not is_row_wise or any(node.get("class") not in (None, "STAR", "COLUMN_REF") for node in expressions),
    )


def with_files(template: str, files: Sequence[Sequence[str]]) -> str:
    for at, names in enumerate(files):
        template = template.replace(quote(_mark(at)), f"[{', '.join(map(literal, map(escaped, names)))}]", 1)
    return template


def escaped(name: str) -> str:
    """The pattern that matches only this file."""
    return "".join(f"[{letter}]" if letter in "*?[" else letter for letter in name) if "://" not in name else name


def settings_read(view: ParquetView, types: Sequence[str], catalog: Catalog) -> Mapping[str, str]:
    """The settings that the view's rows may depend on, where its scans have columns of these types."""
    names: list[str] = []
    if view.computes:
        names += [*EXPRESSION_SETTINGS, "default_collation"]
        zoned = view.words & {"zone", "timezone", "timestamptz", "timetz", "make_timestamptz", "to_timestamp"}
        if zoned or any("TIME ZONE" in kind for kind in types) or any("strptime" in name for name in view.calls):
            names += ZONE_SETTINGS
        if any("sort" in name or "grade" in name for name in view.calls):
            names += ORDER_SETTINGS
    return {name: catalog.settings[name] for name in names}


def _unsteady(select: Node, words: frozenset[str], calls: frozenset[str], catalog: Catalog) -> str | None:
    functions = catalog.functions
    if odd := calls & (functions.volatile | functions.users):
        return f"it calls {min(odd)}(), whose value could change unseen"
    casts = {fold(node["type_name"]) for node in _walk(select) if node.get("class") == "TYPE"}
    users = "SELECT lower(type_name) FROM duckdb_types() WHERE NOT internal"
    if casts and (own := casts & {name for (name,) in catalog.connection.execute(users).fetchall()}):
        return f"it casts to the type {min(own)}, which could be redefined unseen"
    if "collate" in words:
        return "it gives a column a collation"
    picks = any(node.get("distinct_on_targets") for node in _walk(select))
    if picks or words & _CHANCY_WORDS or calls & functions.aggregates - _STEADY_AGGREGATES:
        return "it may give other rows each time, with a limit, a sample, a window, DISTINCT ON or an aggregate"
    return None


def _only_selects(select: Node) -> bool:
    return (
        select["type"] == "SELECT_NODE"
        and select["from_table"]["type"] == "TABLE_FUNCTION"
        and select["from_table"].get("with_ordinality") != "WITH_ORDINALITY"
        and select["aggregate_handling"] == "STANDARD_HANDLING"
        and not any(select[clause] for clause in ("modifiers", "group_expressions", "group_sets", "having", "qualify"))
        and not select["cte_map"]["map"]
    )


def _spell_out(table: Node, path: str, catalog: Catalog) -> None:
    """Turn FROM 'sales.parquet' into the call that it stands for."""
    stem = path.rpartition("/")[2].partition(".")[0]
    kept = {"alias": table["alias"] or stem, "column_name_alias": table["column_name_alias"]}
    table.clear()
    table |= _parse(f"FROM read_parquet({literal(path)})", catalog)["statements"][0]["node"]["from_table"] | kept


def _take_scan(table: Node, number: int, catalog: Catalog) -> Scan | str:
    """Put a mark in the place of a call's files."""
    name, arguments = table["function"]["function_name"], table["function"]["arguments"]
    if name not in _READERS or not arguments:
        return f"it reads {name}(), which is not read_parquet()"
    given = arguments[0]["expression"]
    paths = (
        [item["expression"] for item in given["arguments"]] if given.get("function_name") == "list_value" else [given]
    )
    if not all(path.get("literal", {}).get("kind") == "STRING" for path in paths):
        return "its files are not given as constant text"
    patterns = tuple(path["literal"]["text"] for path in paths)
    moved = "SELECT concat(current_setting('file_search_path'), current_setting('home_directory')) <> ''"
    is_relative = any(not PurePath(pattern).is_absolute() and "://" not in pattern for pattern in patterns)
    if is_relative and catalog.connection.execute(moved).fetchall()[0][0]:
        return "its path is relative while file_search_path or home_directory is set"
    alone = _parse(f"SELECT {quote(_mark(number))}", catalog)["statements"][0]["node"]
    arguments[0]["expression"] = alone["select_list"][0]
    tree = _parse("FROM placeholder", catalog)
    tree["statements"][0]["node"]["from_table"] = table | {"column_name_alias": []}
    return Scan(patterns, dict(map(_option, arguments[1:])), _unparse(tree, catalog))


def _option(argument: Node) -> tuple[str, str]:
    """Both `name = value` and `name := value`."""
    given = argument["expression"]
    name = argument.get("name") or given.get("alias") or given.get("left", {}).get("column_names", [""])[-1]
    return fold(name), fold(given.get("right", given).get("literal", {}).get("text", ""))


def _mark(number: int) -> str:
    return f"rolap files {number}"


def _parse(sql: str, catalog: Catalog) -> Node:
    tree: Node = json.loads(catalog.connection.execute("SELECT json_serialize_sql(?)", [sql]).fetchall()[0][0])
    return tree


def _unparse(tree: Node, catalog: Catalog) -> str:
    return str(catalog.connection.execute("SELECT json_deserialize_sql(?)", [json.dumps(tree)]).fetchall()[0][0])


def _walk(value: object) -> Iterator[Node]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _walk(item)
