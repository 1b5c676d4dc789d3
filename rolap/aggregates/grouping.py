"""The two SELECTs that make an aggregate's rows: from fact rows, and from other rows of partials."""

from collections.abc import Mapping, Sequence

from sqlglot import exp

from rolap.aggregates.aggregate import Aggregate
from rolap.aggregates.design import Design
from rolap.catalog import Catalog
from rolap.query.dialect import function_name, render, struct
from rolap.query.joins import group_by, where
from rolap.query.partials import ROWS, Partial, with_netted_values
from rolap.query.star import Term


def group_facts(
    aggregate: Aggregate, facts: str, dictionaries: Mapping[Partial, str], keys: Mapping[str, str] | None = None
) -> str:
    """Group a relation that exposes the attributes. `keys` gives other columns to group by than the design's."""
    design = aggregate.design
    keys = {design.column(key): key.sql for key in design.keys} if keys is None else keys
    columns = [f"{sql} AS {name}" for name, sql in keys.items()]
    facts = f"(FROM {facts}{where(term.operand for term in design.filters)})"
    for at, partial in enumerate(design.partials):
        last_code = aggregate.bits.get(design.names[partial], 0) - 1
        columns.append(
            f"{partial.build(code=f'rolap_codes_{at}.code', last_code=last_code)} AS {design.column(partial)}"
        )
        if partial.needs_dictionary:
            value = f"rolap_codes_{at}.value IS NOT DISTINCT FROM ({dictionary_value(partial)})"
            facts += f" LEFT JOIN {dictionaries[partial]} AS rolap_codes_{at} ON {value}"
    positions = (str(at) for at in range(1, len(keys) + 1))
    return f"SELECT {', '.join(columns)} FROM {facts}{group_by(positions)} HAVING count(*) > 0"


def merge_groups(design: Design, rows: str, signed: bool = False, extras: Sequence[str] = ()) -> str:
    """Leave one row for each group of a SELECT with the aggregate's columns.

    If `signed`, rows with a negative count are retractions. They are passed over for partials that can't retract.
    """
    count = design.column(ROWS)
    netted = {partial: f'"values.{at}"' for at, partial in enumerate(design.partials) if partial.kind == "values"}
    columns = design.key_columns
    for partial in design.partials:
        column = netted.get(partial) or (kept(design, partial) if signed else design.column(partial))
        merged = partial.merge(column)
        if signed and partial.kind == "sum":
            merged = f"CASE WHEN sum({design.column(Partial('count', partial.arguments))}) > 0 THEN {merged} END"
        columns.append(f"{merged} AS {design.column(partial)}")
    values = {name: design.column(partial) for partial, name in netted.items()}
    source = with_netted_values(rows, design.key_columns, values) if values else f"({rows})"
    return (
        f"SELECT {', '.join([*columns, *extras])} FROM {source}{group_by(design.key_columns)} HAVING sum({count}) > 0"
    )


def kept(design: Design, partial: Partial) -> str:
    column = design.column(partial)
    return column if partial.rules.negated else f"CASE WHEN {design.column(ROWS)} > 0 THEN {column} END"


def same_group(design: Design, left: str, right: str, keys: Sequence[Term] | None = None) -> str:
    columns = [design.column(key) for key in (design.keys if keys is None else keys)]
    return " AND ".join(f"{left}.{column} IS NOT DISTINCT FROM {right}.{column}" for column in columns) or "true"


def stored_dictionaries(aggregate: Aggregate, catalog: Catalog) -> dict[Partial, str]:
    return {partial: catalog.sql(table) for partial, table in aggregate.dictionaries.items()}


def new_codes(design: Design, partial: Partial, facts: str, dictionary: str | None) -> str:
    """Number the values among these facts that a dictionary does not have yet."""
    values = (
        f"SELECT DISTINCT {dictionary_value(partial)} AS value FROM {facts}{where(t.operand for t in design.filters)}"
    )
    return numbered(values, dictionary)


def numbered(values: str, dictionary: str | None) -> str:
    """Give codes to those of a SELECT's distinct values that have none."""
    known = f" ANTI JOIN {dictionary} AS known ON known.value IS NOT DISTINCT FROM seen.value" if dictionary else ""
    first = f"(SELECT count(*) FROM {dictionary})" if dictionary else "0"
    return (
        f"SELECT value, CAST({first} + row_number() OVER (ORDER BY value) - 1 AS INTEGER) AS code"
        f" FROM ({values}) AS seen{known} WHERE value IS NOT NULL"
    )


def dictionary_value(partial: Partial) -> str:
    # Older storage versions can't hold a row whose fields have no names.
    def named(node: exp.Expr) -> str | None:
        if isinstance(node, exp.Tuple) or function_name(node) == "row":
            return render(struct(**{f"c{at}": field for at, field in enumerate(node.expressions)}))
        return None

    return named(partial.arguments[0].node) or partial.arguments[0].sql
