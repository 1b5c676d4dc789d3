"""Writes a model as TOML that a person can edit, and that reads back as the same model."""

from collections.abc import Iterator

from rolap.model.keys import toml_key, toml_string
from rolap.model.model import Model
from rolap.model.parts import Cube, Dimension, Link


def model_to_toml(model: Model) -> str:
    """The model as TOML, with defaults left out."""
    sections = [*map(_dimension, model.dimensions.values()), *map(_cube, model.cubes.values())]
    return "\n".join("\n".join(lines) + "\n" for lines in sections)


def _dimension(dimension: Dimension) -> Iterator[str]:
    yield f"[{toml_key('dimensions', dimension.name)}]"
    if dimension.table != dimension.name:
        yield f"table = {toml_string(dimension.table)}"
    yield f"key = {_columns(dimension.key)}"
    for name, levels in dimension.hierarchies.items():
        yield f"{toml_key('hierarchies', name)} = {_list(levels)}"
    yield from map(_link, dimension.joins)


def _cube(cube: Cube) -> Iterator[str]:
    yield f"[{toml_key('cubes', cube.name)}]"
    if cube.fact != cube.name:
        yield f"fact = {toml_string(cube.fact)}"
    yield from map(_link, cube.joins)
    for name, sql in cube.measures.items():
        yield f"{toml_key('measures', name)} = {_sql(sql)}"


def _link(link: Link) -> str:
    value = _columns(link.on)
    if link.dimension != link.name:
        value = f"{{ dimension = {toml_string(link.dimension)}, on = {value} }}"
    return f"{toml_key('joins', link.name)} = {value}"


def _columns(names: tuple[str, ...]) -> str:
    return toml_string(names[0]) if len(names) == 1 else _list(names)


def _list(names: tuple[str, ...]) -> str:
    return f"[{', '.join(map(toml_string, names))}]"


def _sql(text: str) -> str:
    """Quoted names read better in a literal string than behind backslashes."""
    if '"' in text and "'" not in text and text.isprintable():
        return f"'{text}'"
    return toml_string(text)
