"""PIVOT as an ordinary aggregating block, which can then be rewritten like any other.

    PIVOT flat ON year USING sum(amount) GROUP BY region

becomes

    PIVOT (SELECT region, year, sum(amount) AS cell FROM flat GROUP BY 1, 2) ON year USING first(cell) GROUP BY region
"""

from contextlib import suppress

from sqlglot import exp

from rolap.query.dialect import Node, Raw, call, function_name, render
from rolap.query.refusal import Refusal
from rolap.query.selects import aggregates
from rolap.query.statement import Statement
from rolap.quoting import fold


def group_before_pivots(statement: Statement) -> None:
    """Change each PIVOT whose cells are plain aggregate calls. Any other is left as it is."""
    for pivot in list(statement.tree.find_all(exp.Pivot)):
        if not pivot.args.get("unpivot"):
            with suppress(Refusal):
                _group_first(statement, pivot)


def _group_first(statement: Statement, pivot: exp.Pivot) -> None:
    # There are two spellings: PIVOT t ON ... USING ..., and t PIVOT (... FOR ...).
    holder = pivot.this or pivot.parent
    assert holder
    spreads, cells = (pivot.expressions, pivot.args.get("using")) if pivot.this else (pivot.fields, pivot.expressions)
    if not cells or not spreads or (not pivot.this and (len(holder.args["pivots"]) > 1 or holder.args.get("joins"))):
        return
    if not all(aggregates(statement, _function(cell)) for cell in cells):
        return
    source = holder.copy()
    if not pivot.this:
        source.set("pivots", None)
    spread = [node.this if isinstance(node, exp.In) else node for node in spreads]
    if group := pivot.args.get("group"):
        rows = [node.copy() for node in group.expressions]
    else:
        used = {fold(column.name) for node in (*spread, *cells) for column in node.find_all(exp.Column)}
        columns = statement.describe(f"FROM {render(source)}", pivot)
        rows = [exp.column(column.name, quoted=True) for column in columns if fold(column.name) not in used]
    calls = [cell.unalias().copy() for cell in cells]
    default_names = statement.describe(f"SELECT {', '.join(map(render, calls))} FROM {render(source)}", pivot)

    keys = [*rows, *(_named(node.copy(), f"spread {at}") for at, node in enumerate(spread))]
    grouped = exp.Select(
        expressions=[*keys, *(_named(node, f"cell {at}") for at, node in enumerate(calls))],
        from_=exp.From(this=source),
        group=exp.Group(expressions=[exp.Literal.number(at + 1) for at in range(len(keys))]),
    )
    statement.pin_names(pivot)
    for at, node in enumerate(spread):
        node.replace(exp.column(f"spread {at}", quoted=True))
    for at, (cell, column) in enumerate(zip(list(cells), default_names, strict=True)):
        only = call("first", exp.column(f"cell {at}", quoted=True))
        if function_name(_function(cell)) in ("count", "count_star", "regr_count", "approx_count_distinct"):
            only = call("coalesce", only, Raw(this=f"CAST(0 AS {column.type})"))
        name = cell.alias or (column.name if len(cells) > 1 else "")
        cell.replace(_named(only, name) if name else only)
    holder.replace(exp.Subquery(this=grouped, pivots=None if pivot.this else [pivot]))


def _function(cell: Node) -> Node:
    function: Node = cell.unalias()
    return function.this if isinstance(function, exp.Filter) else function


def _named(node: Node, name: str) -> Node:
    return exp.Alias(this=node, alias=exp.to_identifier(name, quoted=True))
