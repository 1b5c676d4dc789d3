"""JSON: one object a line, or one array of objects."""

import json
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import duckdb

from rolap.errors import LoadError
from rolap.ingest import plain
from rolap.ingest.blocks import count_lines
from rolap.ingest.feed import FLAW, LINE, Feed, Field, Origin, Workspace, file_literal, numbered, slot
from rolap.ingest.options import first_line
from rolap.ingest.shapes import prove_shapes
from rolap.quoting import literal

_NUMBERS = ("BIGINT", "UBIGINT", "HUGEINT", "DOUBLE")
_NO_OBJECT = "it is not a JSON object"
_NULL_FLAW = f"CASE WHEN coalesce(json::VARCHAR, 'null') = 'null' THEN {literal(_NO_OBJECT)} END"


def read_records(name: str, path: Path, space: Workspace) -> Feed:
    """The feed of a UTF-8 file."""
    is_large = path.stat().st_size >= plain.LEAST_BYTES
    if not (shapes := is_large and prove_shapes(path)):
        return _read_any(name, path, space)

    def rows(types: Mapping[str, str]) -> str:
        columns = ", ".join(
            f"{literal(key)}: {literal(types.get(slot(at), 'VARCHAR'))}" for at, key in enumerate(shapes)
        )
        reader = f"read_json({_arguments(path, 'newline_delimited')}, records = true, columns = {{{columns}}})"
        return numbered(f"{reader} AS source({', '.join(map(slot, range(len(shapes))))})")

    def read_typed(wanted: Mapping[str, tuple[str, str]]) -> tuple[str, Collection[str]]:
        by_slot = {slot(at): shape for at, shape in enumerate(shapes.values())}
        types = {name: kind for name, (kind, _) in wanted.items() if name in by_slot and by_slot[name].fits(kind)}
        return rows(types), types

    fields = tuple(_field(key, at, shape.kind) for at, (key, shape) in enumerate(shapes.items()))
    return Feed(name, rows({}), fields, "line", recheck=partial(_read_any, name, path, space), read_typed=read_typed)


def _read_any(name: str, path: Path, space: Workspace) -> Feed:
    """Every record is read for its keys, so that one that comes late is not lost."""
    with path.open(encoding="utf-8-sig") as text:
        start = text.read(1024).lstrip()[:1]
    if start == "[":
        objects = _objects(path, "array")
        try:
            return _feed(name, numbered(objects, flaw=_NULL_FLAW), _structure(objects, space)[0], "record")
        except duckdb.InvalidInputException as error:
            raise LoadError(f"{name} is not valid JSON: {first_line(error)}.") from error
    objects = _objects(path, "newline_delimited")
    try:
        structure, count = _structure(objects, space)
    except duckdb.InvalidInputException:
        structure, count = None, 0
    if isinstance(structure, dict) and count == count_lines(path):
        return _feed(name, numbered(objects, flaw=_NULL_FLAW), structure, "line")
    tidy = _tidy(path, space)
    return _feed(name, tidy, _structure(tidy, space)[0], "line")


def _objects(path: Path, form: str) -> str:
    return f"read_json_objects({_arguments(path, form)})"


def _arguments(path: Path, form: str) -> str:
    return f"{file_literal(path)}, format = {literal(form)}, compression = 'uncompressed', hive_partitioning = false"


def _structure(objects: str, space: Workspace) -> tuple[object, int]:
    """The type of each key over all records, and their number."""
    [(structure, count)] = space.spare.execute(f"SELECT json_group_structure(json), count(*) FROM {objects}").fetchall()
    return json.loads(structure or "null"), count


def _tidy(path: Path, space: Workspace) -> str:
    """Copy the file with each record's line number, and with a flaw in place of what is no record."""
    copy = space.new_file()
    with path.open(encoding="utf-8-sig") as lines, copy.open("w", encoding="utf-8") as file:
        for number, line in enumerate(map(str.strip, lines), 1):
            if flaw := line and _flaw(line):
                file.write(f"[{number}, null, {json.dumps(f'{flaw}: {line}')}]\n")
            elif line:
                file.write(f"[{number}, {line}, null]\n")
    return (
        f"(SELECT (entry ->> 0)::BIGINT AS {LINE}, entry -> 1 AS json, entry ->> 2 AS {FLAW}"
        f" FROM {_objects(copy, 'newline_delimited')} AS entries(entry))"
    )


def _flaw(line: str) -> str | None:
    try:
        return None if isinstance(json.loads(line), dict) else _NO_OBJECT
    except json.JSONDecodeError as error:
        return f"it is not a whole JSON object ({error.msg.lower()}, at character {error.colno})"


def _feed(name: str, objects: str, structure: object, unit: str) -> Feed:
    if not isinstance(structure, dict) or not structure:
        raise LoadError(f"{name} has no records. JSON must have one object on each line, or be an array of objects.")
    pointers = ", ".join(literal("/" + key.replace("~", "~0").replace("/", "~1")) for key in structure)
    values = ", ".join(f"rolap_values[{at + 1}] AS {slot(at)}" for at in range(len(structure)))
    rows = (
        f"(SELECT {LINE}, {FLAW}, {values}"
        f" FROM (SELECT *, json_extract_string(json, [{pointers}]) AS rolap_values FROM {objects}))"
    )
    return Feed(name, rows, tuple(_field(key, at, kind) for at, (key, kind) in enumerate(structure.items())), unit)


def _field(key: str, at: int, kind: object) -> Field:
    field = Field(key, slot(at), Origin.STRING)
    if not isinstance(kind, str):
        return replace(field, sql=f"{field.sql}::JSON", origin=Origin.TYPED, type="JSON")
    if kind == "BOOLEAN":
        return replace(field, sql=f"{field.sql}::BOOLEAN", origin=Origin.TYPED, type=kind)
    if kind == "JSON":  # numbers among strings
        return replace(field, origin=Origin.NUMBER)
    return replace(field, origin=Origin.NUMBER) if kind in _NUMBERS else field
