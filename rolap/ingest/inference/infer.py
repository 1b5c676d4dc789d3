"""Infers a model from a warehouse's tables."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from rolap.errors import ModelError
from rolap.ingest.inference.candidates import Reference, propose
from rolap.ingest.inference.hierarchies import find_hierarchies
from rolap.ingest.inference.naming import column_names, is_period, unused
from rolap.ingest.inference.references import choose, confirm
from rolap.ingest.inference.tables import Kind, Rows, Table, read_tables
from rolap.model import Cube, Dimension, Link, Model
from rolap.quoting import quote

# A table, and the key that it is joined on.
_Target = tuple[Table, tuple[str, ...]]

_NOT_AMOUNTS = {"zip", "latitude", "longitude", "lat", "lon", "lng", "date", "timestamp"}


def infer_model(rows: Rows, views: Iterable[Table] = ()) -> Model:
    """A model of the current database: its facts, dimensions, joins, hierarchies and measures.

    Declarations and names propose joins, and samples of the data confirm them. The result is a starting point to
    edit: a wrong guess can make aggregates less useful, but never an answer wrong.
    """
    tables = read_tables(rows, views)
    if not tables:
        raise ModelError("There are no tables to infer a model from. Load some, or create views over Parquet.")
    confirmed = confirm(propose(tables), rows)
    references = choose(confirmed)
    facts = _facts(tables, references, confirmed)
    if not facts:
        raise ModelError(
            "No model can be inferred: no table refers to another, and none has numbers to add up. Declare foreign "
            "keys, name columns after the tables they refer to (sales.market_id for market), or write a model file."
        )

    names = _dimension_names(facts, references)
    dimensions = {}
    for (table, key), name in names.items():
        links = _links(table, references, names)
        hierarchies = find_hierarchies(table, key, {column for link in links for column in link.on}, rows)
        dimensions[name] = Dimension(name, table.model_name, key, hierarchies, links)

    cubes: dict[str, Cube] = {}
    taken: set[str] = set()
    for table in facts:
        name = _short_name(table, taken)
        measures = {f"sum_{column}": f"sum({quote(column)})" for column in _amounts(table, references)}
        links = _links(table, references, names)
        cubes[name] = Cube(name, table.model_name, links, {**measures, "row_count": "count(*)"})
    return Model(dimensions, cubes)


def _facts(tables: list[Table], references: list[Reference], confirmed: list[Reference]) -> list[Table]:
    """The tables that record events, rather than describe them."""
    if len(tables) == 1:
        return tables
    # A table that lost a reference to a better-named twin is a spare dimension, not a fact.
    settled = {(reference.source, reference.on): reference for reference in references}
    inbound = [
        reference
        for reference in confirmed
        if (winner := settled.get((reference.source, reference.on))) and winner.key == reference.key
    ]
    largest_dimension = max((reference.target.size for reference in references), default=-1)

    def is_fact(table: Table) -> bool:
        targets = [reference.target for reference in references if reference.source == table]
        sources = [reference.source for reference in inbound if reference.target == table]
        if targets and not sources:
            return True
        if not _amounts(table, references):
            return False
        if sources:  # sales are still facts when returns refer to them
            return bool(targets) and all(table.size > other.size for other in (*sources, *targets))
        return table.size > largest_dimension

    return list(filter(is_fact, tables))


def _amounts(table: Table, references: Sequence[Reference]) -> list[str]:
    """The columns that it makes sense to add up."""
    keys = set(table.primary_key).union(
        *(reference.on for reference in references if reference.source == table),
        *(foreign.columns for foreign in table.foreign_keys),
    )
    return [
        column
        for column, name in column_names(table).items()
        if table.columns[column] in (Kind.INTEGER, Kind.FRACTION)
        and column not in keys
        and not (name.marked or is_period(name) or _NOT_AMOUNTS.intersection(name.words[-1:]))
    ]


def _dimension_names(facts: list[Table], references: list[Reference]) -> dict[_Target, str]:
    """A name for each table and key that the facts lead to, nearest first."""
    names: dict[_Target, str] = {}
    taken: set[str] = set()
    reached = list(facts)
    for table in reached:
        for reference in _references_from(table, references):
            target = (reference.target, reference.key)
            if target not in names:
                names[target] = _short_name(reference.target, taken)
                reached.append(reference.target)
    return names


def _links(table: Table, references: list[Reference], names: Mapping[_Target, str]) -> tuple[Link, ...]:
    """A table's joins. Each is named after its dimension, or if that plays several roles, after its column."""
    own = [(reference.on, names[reference.target, reference.key]) for reference in _references_from(table, references)]
    roles = Counter(dimension for _, dimension in own)
    columns = column_names(table)
    taken: set[str] = set()
    links = []
    for on, dimension in own:
        role = "_".join(columns[on[0]].words) if roles[dimension] > 1 else ""
        links.append(Link(unused(role or dimension, taken), dimension, on))
    return tuple(links)


def _references_from(table: Table, references: list[Reference]) -> list[Reference]:
    """A table's references, in the order of its columns."""
    own = [reference for reference in references if reference.source == table]
    return sorted(own, key=lambda reference: list(table.columns).index(reference.on[0]))


def _short_name(table: Table, taken: set[str]) -> str:
    """The table's name, with its schema if that is needed to tell it apart."""
    clashes = table.name.lower() in taken and table.schema != "main"
    return unused(f"{table.schema}_{table.name}" if clashes else table.name, taken)
