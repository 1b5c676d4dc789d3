"""A model's cubes as stars over the warehouse's actual tables."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from rolap.aggregates.design import Design, table_name
from rolap.aggregates.state import State
from rolap.catalog import Catalog
from rolap.errors import ModelError, suggestion
from rolap.model import Cube, Level, Model, Role
from rolap.names import Column, Entry, TableName
from rolap.query.binder import Binder
from rolap.query.block import Block
from rolap.query.dialect import Node, Ref, render
from rolap.query.refusal import Refusal
from rolap.query.scope import Scope
from rolap.query.star import Attribute, Call, StarQuery, Table, Term
from rolap.query.statement import Statement
from rolap.quoting import fold, quote
from rolap.reports import Levels
from rolap.tokens import tokenize


def find_table(catalog: Catalog, name: str) -> TableName | None:
    """The table that a model calls `name` or `schema.name`."""
    return catalog.table_name(_entry(catalog, name))


def column_names(catalog: Catalog, name: str) -> list[str] | None:
    """None if there is no such table. Raises ModelError for a view that can't stand for one."""
    entry = _entry(catalog, name)
    if entry and entry.is_view and (reason := catalog.why_not_followed(entry)):
        raise ModelError(f"The view {name} can't be a fact or a dimension: {reason}. Make a table of it.")
    table = catalog.table_name(entry)
    if table and not catalog.columns(table):
        raise ModelError(f"The Parquet files of the view {name} can't be read. To see why, query it.")
    return [column.name for column in catalog.columns(table)] if table else None


def _entry(catalog: Catalog, name: str) -> Entry | None:
    return catalog.resolve([catalog.database, *(name.split(".", 1) if "." in name else ["main", name])])


def known_facts(state: State) -> set[TableName]:
    """The tables that a cube or an aggregate takes for facts."""
    cubes = state.model.cubes.values() if state.model else ()
    declared = (find_table(state.session.catalog, cube.fact) for cube in cubes)
    return {aggregate.fact for aggregate in state.aggregates} | {table for table in declared if table}


def level_names(design: Design, state: State) -> Levels:
    """An aggregate's keys as the model calls them, `shipped.month`, or else by their tables' names."""
    if design.fact not in state.roles:
        state.roles[design.fact] = _roles(design.fact, state)
    roles = state.roles[design.fact]

    def level(attribute: Attribute | None) -> Level | None:
        if attribute and attribute.column and attribute.table in roles:
            return Level(roles[attribute.table], attribute.column.name)
        return None

    def name(node: Node) -> str | None:
        return str(level(node.this) or node.this.name) if isinstance(node, Ref) else None

    keys = design.levels
    names, levels = Levels(render(key.node, name) for key in keys), [level(key.attribute) for key in keys]
    above: set[Level] = set()
    for finer in filter(None, levels):
        if finer not in above:  # two hierarchies may disagree on the order
            above.update(_levels_above(finer))
    names.ancestors = {name for name, level in zip(names, levels, strict=True) if level in above}
    return names


def _levels_above(level: Level) -> Iterator[Level]:
    for hierarchy in level.role.dimension.hierarchies.values() if level.role else ():
        levels = [Level(level.role, column) for column in hierarchy]
        yield from levels[: levels.index(level)] if level in levels else ()


def _roles(fact: Table, state: State) -> dict[Table, Role | None]:
    roles: dict[Table, Role | None] = {fact: None}
    for cube in state.model.cubes.values() if state.model else ():
        if state.model and find_table(state.session.catalog, cube.fact) == fact.source:
            with suppress(ModelError):  # the tables have changed under the model
                roles |= {table: role for role, table in CubeStar(state.model, cube, state).tables.items()}
    return roles


class CubeStar:
    """Turns a cube's levels and measures into the terms and calls of a StarQuery."""

    def __init__(self, model: Model, cube: Cube, state: State) -> None:
        self.model, self.cube, self._state = model, cube, state
        self._catalog = state.session.catalog
        model.check(self._column_names)
        self.fact = Table(self._find(cube.fact))
        self.tables: dict[Role | None, Table] = {None: self.fact}
        for role in model.roles(cube):
            parent, source = self.tables[role.parent], self._find(role.dimension.table)
            child = Table(source)
            pairs = zip(role.on, role.dimension.key, strict=True)
            on = sorted({(self._column(parent, theirs), self._column(child, ours)) for theirs, ours in pairs})
            self.tables[role] = Table(source, parent, tuple(on))

    @cached_property
    def joins(self) -> tuple[Table, ...]:
        """The joins that an aggregate can hold: those whose keys are unique."""
        usable: list[Table] = []
        for table in dict.fromkeys(self.tables.values()):
            if table.parent == self.fact or table.parent in usable:
                with suppress(Refusal):
                    self._state.designer.check_unique(table)
                    usable.append(table)
        return tuple(usable)

    def term(self, level: Level) -> Term:
        table = self.tables[level.role]
        return Attribute(table, self._column(table, level.column)).term

    def levels(self, names: Iterable[str]) -> tuple[Level, ...]:
        """The named levels, each after its ancestors."""
        return self.model.levels(self.cube, names, self._column_names)

    def calls(self, measures: Iterable[str] | None = None) -> tuple[Call, ...]:
        """The aggregate calls of measures, given by name or as SQL. By default, of all the cube's."""
        known = {fold(name): name for name in self.cube.measures}
        calls: list[Call] = []
        for measure in self.cube.measures if measures is None else measures:
            name = known.get(fold(measure))
            if not name and "(" not in measure:
                raise ModelError(
                    f"Cube {self.cube.name!r} has no measure {measure!r}.{suggestion(measure, known.values())}"
                )
            try:
                calls += self._calls_of(self.cube.measures[name] if name else measure)
            except Refusal as refusal:
                key = f"cubes.{self.cube.name}.measures.{name}" if name else f"The measure {measure}"
                raise ModelError(f"{key}: {refusal}.") from refusal
        return tuple(dict.fromkeys(calls))

    def query(self, groups: Sequence[Term], calls: Sequence[Call], without: Collection[Table] = ()) -> StarQuery:
        """A query over all usable joins, whose flags let its aggregate serve queries that make any of them.

        Those in `without` are made only if a group or a call reads them.
        """
        terms = [*groups, *(term for call in calls for term in call.terms)]
        needed = [step for term in terms for attribute in term.attributes for step in attribute.table.path]
        joins = [join for join in self.joins if join in needed or not any(step in without for step in join.path)]
        return StarQuery(self.fact, tuple(dict.fromkeys([*joins, *needed])), (), tuple(groups), tuple(calls))

    def _calls_of(self, measure: str) -> tuple[Call, ...]:
        """A measure names columns as a level does. A bare name is the fact table's, if it has one."""
        aliases = {table: quote(role.name if role else self.cube.name) for role, table in self.tables.items()}
        words = {token.name for token in tokenize(measure)}
        unknown = words - {fold(column.name) for column in self._catalog.columns(table_name(self.fact))}
        mentioned = [
            table
            for role, table in self.tables.items()
            if role and unknown & {fold(role.name), *map(fold, self._column_names(role.dimension.table) or ())}
        ]
        star = f"{self._catalog.sql(table_name(self.fact))} AS {aliases[self.fact]}"
        for join in dict.fromkeys(step for table in mentioned for step in table.path):
            assert join.parent
            on = " AND ".join(
                f"{aliases[join.parent]}.{quote(a.name)} = {aliases[join]}.{quote(b.name)}" for a, b in join.on
            )
            star += f" LEFT JOIN {self._catalog.sql(table_name(join))} AS {aliases[join]} ON {on}"
        sql = f"SELECT ({measure}\n) FROM {star} GROUP BY ()"
        if ";" in (token.text for token in tokenize(sql)):
            raise Refusal("it must be one expression, such as sum(amount)")
        statement = Statement(sql, tokenize(sql), Binder(self._catalog), facts=())
        scope = Scope(statement, statement.selects()[-1])
        return Block(scope, scope.instances[0]).query.calls

    def _column_names(self, name: str) -> list[str] | None:
        return column_names(self._catalog, name)

    def _find(self, name: str) -> TableName:
        table = find_table(self._catalog, name)
        assert table  # the model was checked
        return table

    def _column(self, table: Table, name: str) -> Column:
        return next(column for column in self._catalog.columns(table_name(table)) if fold(column.name) == fold(name))
