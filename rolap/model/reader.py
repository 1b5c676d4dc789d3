"""Reads a model from TOML. Every mistake is a ModelError that names the key at fault."""

import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from rolap.errors import ModelError, suggestion
from rolap.model.keys import Key, fault
from rolap.model.model import Model
from rolap.model.parts import Cube, Dimension, Link
from rolap.quoting import fold

MAX_BYTES = 1_000_000
MAX_COLUMNS = 64  # in one key or hierarchy

_TOO_LARGE = f"This is too large to be a model: the limit is {MAX_BYTES:,} bytes."
# tomllib takes quadratic time over a key of very many parts.
_ENDLESS_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){32}""")
_KINDS = {dict: "a table", list: "a list", str: "text", bool: "true or false", int: "a number", float: "a number"}


def read_model(path: str | os.PathLike[str]) -> Model:
    """The model in a TOML file."""
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise ModelError(_TOO_LARGE)
        return parse_model(content.decode("utf-8-sig"))
    except OSError as error:
        raise ModelError(f"Can't read the model {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ModelError(f"{path}: Line {line} is not UTF-8 text. A model is a TOML file, saved as UTF-8.") from error
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from None


def parse_model(text: str) -> Model:
    """The model in TOML text. Whether its tables and columns exist is for `Model.check` to say."""
    document = _fields(_load(text), (), "dimensions", "cubes")
    declared = _entries(document, ("dimensions",))
    # A join may name a dimension that is declared later, so joins are read once all are known.
    targets = {fold(name): _dimension(value, ("dimensions", name)) for name, value in declared.items()}
    dimensions = {
        name: replace(targets[fold(name)], joins=_links(value, ("dimensions", name, "joins"), targets))
        for name, value in declared.items()
    }
    _refuse_cycles(dimensions)

    cubes = {name: _cube(value, ("cubes", name), targets) for name, value in _entries(document, ("cubes",)).items()}
    if not cubes:
        raise fault(("cubes",), "a model needs a cube. Add a section such as [cubes.sales], named after a fact table.")
    model = Model(dimensions, cubes)
    for cube in cubes.values():
        model.roles(cube)  # refuses roles whose names clash
    return model


def _load(text: str) -> dict[str, Any]:
    if len(text) > MAX_BYTES:
        raise ModelError(_TOO_LARGE)
    try:
        if _ENDLESS_KEY.search(text):
            raise RecursionError
        return tomllib.loads(text)
    except RecursionError:
        raise ModelError("This is nested too deeply to be a model.") from None
    except ValueError as error:
        # tomllib gives no line for a mistake that it only notices at the end.
        last_line = text.rstrip().count("\n") + 1
        message = str(error).replace("at end of document", f"at line {last_line}, the end")
        # Showing the line with its escapes gives away an invisible character, such as a no-break space.
        number = re.search(r"\(at line (\d+)", message)
        line = " It reads " + repr(text.split("\n")[int(number[1]) - 1][:100]) + "." if number else ""
        raise ModelError(f"This is not valid TOML: {message}.{line}") from error


def _dimension(value: object, key: Key) -> Dimension:
    fields = _fields(value, key, "table", "key", "hierarchies", "joins")
    if "key" not in fields:
        raise fault((*key, "key"), 'this is missing. Name the column that facts refer to, as in key = "id".')
    hierarchies = _entries(fields, (*key, "hierarchies"))
    return Dimension(
        name=key[-1],
        table=_text(fields.get("table", key[-1]), (*key, "table"), "a table's name"),
        key=_columns(fields["key"], (*key, "key")),
        hierarchies={name: _hierarchy(levels, (*key, "hierarchies", name)) for name, levels in hierarchies.items()},
    )


def _cube(value: object, key: Key, targets: Mapping[str, Dimension]) -> Cube:
    fields = _fields(value, key, "fact", "joins", "measures")
    measures = _entries(fields, (*key, "measures"))
    return Cube(
        name=key[-1],
        fact=_text(fields.get("fact", key[-1]), (*key, "fact"), "a table's name"),
        joins=_links(fields, (*key, "joins"), targets),
        measures={name: _text(sql, (*key, "measures", name), 'SQL such as "sum(x)"') for name, sql in measures.items()},
    )


def _links(owner: Mapping[str, Any], key: Key, targets: Mapping[str, Dimension]) -> tuple[Link, ...]:
    return tuple(_link(value, (*key, name), targets) for name, value in _entries(owner, key).items())


def _link(value: object, key: Key, targets: Mapping[str, Dimension]) -> Link:
    target, target_key, on_key = key[-1], key, key
    if isinstance(value, dict):
        fields = _fields(value, key, "dimension", "on")
        on_key = (*key, "on")
        if "on" not in fields:
            raise fault(on_key, "this is missing. Name the column that holds the dimension's key.")
        if "dimension" in fields:
            target_key = (*key, "dimension")
            target = _text(fields["dimension"], target_key, "a dimension's name")
        value = fields["on"]
    on = _columns(value, on_key)

    dimension = targets.get(fold(target))
    if dimension is None:
        hint = suggestion(target, (known.name for known in targets.values())) or " Declare it under [dimensions]."
        raise fault(target_key, f"there is no dimension {target!r}.{hint}")
    if len(on) != len(dimension.key):
        wanted = f"the key of {dimension.name!r} has {len(dimension.key)}: {', '.join(dimension.key)}"
        raise fault(on_key, f"the join has {len(on)} {'column' if len(on) == 1 else 'columns'}, but {wanted}.")
    return Link(key[-1], dimension.name, on)


def _refuse_cycles(dimensions: Mapping[str, Dimension]) -> None:
    graph = {name: [link.dimension for link in dimension.joins] for name, dimension in dimensions.items()}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        link = next(link for link in dimensions[cycle[0]].joins if link.dimension == cycle[1])
        raise fault(
            ("dimensions", cycle[0], "joins", link.name),
            f"the joins go round in a cycle: {' -> '.join(cycle)}. "
            "To reach a table twice, declare a second dimension with the same `table`.",
        ) from None


def _fields(value: object, key: Key, *allowed: str) -> dict[str, Any]:
    """A table whose keys are fixed."""
    if not isinstance(value, dict):
        raise _wrong_kind(value, key, f"a table with the keys {', '.join(allowed)}")
    for name in value:
        if name not in allowed:
            raise fault((*key, name), f"unknown key.{suggestion(name, allowed)}")
    return value


def _entries(owner: Mapping[str, Any], key: Key) -> dict[str, Any]:
    """An optional table whose keys are names that the user chose."""
    value = owner.get(key[-1], {})
    if not isinstance(value, dict):
        raise _wrong_kind(value, key, f"named entries, each written {key[-1]}.NAME")
    seen: dict[str, str] = {}
    for name in value:
        if not name:
            raise fault((*key, name), "a name can't be empty.")
        if (first := seen.setdefault(fold(name), name)) != name:
            raise fault((*key, name), f"this repeats {first!r}: names ignore case.")
    return value


def _hierarchy(value: object, key: Key) -> tuple[str, ...]:
    if not isinstance(value, list):
        raise _wrong_kind(value, key, 'a list of columns from coarse to fine, such as ["year", "month"]')
    return _columns(value, key)


def _columns(value: object, key: Key) -> tuple[str, ...]:
    """One column, or a list of them."""
    items = value if isinstance(value, list) else [value]
    if not 0 < len(items) <= MAX_COLUMNS:
        raise fault(key, f"expected 1 to {MAX_COLUMNS} columns, but found {len(items)}.")
    names = tuple(_text(item, key, "a column's name") for item in items)
    for at, name in enumerate(names):
        if fold(name) in map(fold, names[:at]):
            raise fault(key, f"column {name!r} is listed twice.")
    return names


def _text(value: object, key: Key, expected: str) -> str:
    if not isinstance(value, str) or not value:
        raise _wrong_kind(value, key, expected)
    return value


def _wrong_kind(value: object, key: Key, expected: str) -> ModelError:
    found = "empty text" if value == "" else _KINDS.get(type(value), "a date or time")
    return fault(key, f"expected {expected}, but found {found}.")
