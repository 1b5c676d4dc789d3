"""A model, and the questions that the engine asks of it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from rolap.errors import ModelError, suggestion
from rolap.model.keys import Key, fault
from rolap.model.parts import Cube, Dimension, Level, Role
from rolap.model.roles import flatten
from rolap.quoting import fold

# Gives the column names of a table that a model names, or None if there is no such table.
Columns = Callable[[str], Sequence[str] | None]


@dataclass(frozen=True)
class Model:
    """A warehouse's dimensions and cubes, by name."""

    dimensions: Mapping[str, Dimension]
    cubes: Mapping[str, Cube]

    def cube(self, name: str | None = None) -> Cube:
        """The cube of that name, in any case. With no name, the only cube."""
        if not self.cubes:
            raise ModelError("The model has no cubes.")
        if name is None:
            if len(self.cubes) > 1:
                raise ModelError(f"The model has {len(self.cubes)} cubes. Name one of {', '.join(self.cubes)}.")
            return next(iter(self.cubes.values()))
        for known, cube in self.cubes.items():
            if fold(known) == fold(name):
                return cube
        raise ModelError(f"There is no cube {name!r}.{suggestion(name, self.cubes)}")

    def roles(self, cube: Cube) -> tuple[Role, ...]:
        """Every dimension that the cube reaches, once for each way to it, parents first."""
        return tuple(flatten(cube, self.dimensions).values())

    def levels(self, cube: Cube, names: Iterable[str], columns: Columns) -> tuple[Level, ...]:
        """The named levels, each after its ancestors: `time.month` gives year, quarter and month."""
        known = self._spellings(cube, columns)
        found: list[Level] = []
        for name in names:
            level = known.get(fold(name)) or known.get(fold(name.strip()))
            if level is None:
                raise ModelError(f"Cube {cube.name!r} has no level {name!r}.{_nearest_level(name, known.values())}")
            found += _lineage(level, set())
        # Answer in the tables' spelling, whatever the hierarchies' is.
        spelled = {level: level for level in known.values()}
        return tuple(spelled.get(level, level) for level in dict.fromkeys(found))

    def neighbours(self, level: Level) -> tuple[Level, ...]:
        """The levels one step up or down each hierarchy that lists this one."""
        steps = (step for above, below in _positions(level) for step in (*above[-1:], *below[:1]))
        return tuple(dict.fromkeys(steps))

    def check(self, columns: Columns) -> None:
        """Raise ModelError unless every table and column exists. Measures are SQL, which DuckDB checks."""
        for dimension in self.dimensions.values():
            key = ("dimensions", dimension.name)
            uses: dict[Key, tuple[str, ...]] = {(*key, "key"): dimension.key}
            uses |= {(*key, "hierarchies", name): levels for name, levels in dimension.hierarchies.items()}
            uses |= {(*key, "joins", link.name): link.on for link in dimension.joins}
            _check_uses(dimension.table, _dimension_columns(dimension, columns), uses)
        for cube in self.cubes.values():
            uses = {("cubes", cube.name, "joins", link.name): link.on for link in cube.joins}
            _check_uses(cube.fact, _fact_columns(cube, columns), uses)

    def _spellings(self, cube: Cube, columns: Columns) -> dict[str, Level]:
        """Every level of the cube, under each folded name that means it."""
        known = {fold(column): Level(None, column) for column in _fact_columns(cube, columns)}
        for path, role in flatten(cube, self.dimensions).items():
            for column in _dimension_columns(role.dimension, columns):
                known[fold(f"{role.name}.{column}")] = known[fold(f"{path}.{column}")] = Level(role, column)
        return known


def _positions(level: Level) -> Iterator[tuple[list[Level], list[Level]]]:
    """The levels above and below this one, in each hierarchy that lists it."""
    for hierarchy in level.role.dimension.hierarchies.values() if level.role else ():
        levels = [Level(level.role, column) for column in hierarchy]
        if level in levels:
            at = levels.index(level)
            yield levels[:at], levels[at + 1 :]


def _lineage(level: Level, seen: set[Level]) -> Iterator[Level]:
    """A level after its ancestors, and theirs. `seen` ends the walk where two hierarchies disagree on the order."""
    if level not in seen:
        seen.add(level)
        for above, _ in _positions(level):
            for ancestor in above:
                yield from _lineage(ancestor, seen)
        yield level


def _nearest_level(name: str, levels: Iterable[Level]) -> str:
    levels = list(dict.fromkeys(levels))
    # The usual slip is a right column with no join before it, or the wrong one.
    column = fold(name.strip().rpartition(".")[2])
    namesakes = [level for level in levels if fold(level.column) == column]
    if len(namesakes) == 1:
        return f" Did you mean {str(namesakes[0])!r}?"
    return suggestion(name, map(str, namesakes or levels))


def _dimension_columns(dimension: Dimension, columns: Columns) -> Sequence[str]:
    return _table_columns(dimension.table, ("dimensions", dimension.name, "table"), columns)


def _fact_columns(cube: Cube, columns: Columns) -> Sequence[str]:
    return _table_columns(cube.fact, ("cubes", cube.name, "fact"), columns)


def _table_columns(table: str, key: Key, columns: Columns) -> Sequence[str]:
    names = columns(table)
    if names is None:
        raise fault(key, f"there is no table {table!r}. Create or load it, or set `{key[-1]}` to the table's name.")
    return names


def _check_uses(table: str, names: Sequence[str], uses: Mapping[Key, tuple[str, ...]]) -> None:
    present = set(map(fold, names))
    for key, used in uses.items():
        for column in used:
            if fold(column) not in present:
                raise fault(key, f"table {table!r} has no column {column!r}.{suggestion(column, names)}")
