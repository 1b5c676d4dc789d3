"""What kind of SELECT one is: which tables it reads, and whether it aggregates or only selects."""

from collections.abc import Iterator

from sqlglot import exp

from rolap.names import TableName
from rolap.query.dialect import Node, function_name
from rolap.query.statement import Statement
from rolap.quoting import quote
from rolap.tokens import tokenize

AFTER_GROUPING = ("expressions", "having", "qualify", "windows", "distinct", "order")
_PLAIN_CLAUSES = {"expressions", "from_", "joins", "where", "with_"}


def plain_select(statement: Statement, item: Node) -> exp.Select | None:
    """The SELECT behind a FROM item, if it does no more than join, filter and compute."""
    cte = statement.cte(item) if isinstance(item, exp.Table) else None
    if item.args.get("pivots") or (cte and cte.parent and cte.parent.args.get("recursive")):
        return None
    select = cte.this if cte else item.this if isinstance(item, exp.Subquery) else None
    if not isinstance(select, exp.Select) or not select.args.get("from_") or select.meta_get("rewritten"):
        return None
    if any(value for key, value in select.args.items() if key not in _PLAIN_CLAUSES):
        return None
    if statement.has_twin_ctes or select.args.get("with_"):
        return None
    # Even inside a subquery, an aggregate of this SELECT's columns belongs to this SELECT.
    nodes = (node for output in select.expressions for node in output.walk())
    return None if any(isinstance(node, exp.Window) or aggregates(statement, node) for node in nodes) else select


def from_items(select: exp.Select) -> Iterator[Node]:
    """The tables and subqueries in a SELECT's FROM clause."""
    clause = select.args.get("from_")
    waiting = [*([clause] if clause else []), *(select.args.get("joins") or ())]
    while waiting:
        item = waiting.pop(0).this
        waiting += item.args.get("joins") or ()
        if is_bracketed_join(item):
            waiting.append(item)
        else:
            yield item


def tables_read(statement: Statement, select: exp.Select) -> list[TableName]:
    """The warehouse's tables that a SELECT reads row by row, itself or through plain subqueries."""
    tables = []
    for item in from_items(select):
        if inner := plain_select(statement, item):
            tables += tables_read(statement, inner)
        elif isinstance(item, exp.Table) and (table := statement.catalog.table_name(statement.entry(item))):
            tables.append(table)
    return tables


def is_bracketed_join(item: Node) -> bool:
    if not isinstance(item, exp.Subquery) or item.alias or item.args.get("pivots"):
        return False
    return isinstance(item.this, exp.Table) or bool(isinstance(item.this, exp.Subquery) and item.this.args.get("joins"))


def is_aggregating(statement: Statement, select: exp.Select) -> bool:
    return bool(select.args.get("group") or select.args.get("distinct")) or has_aggregates(statement, select)


def has_aggregates(statement: Statement, select: exp.Select) -> bool:
    return bool(select.args.get("having")) or any(
        aggregates(statement, node) and not _is_window_function(node) for node in _after_grouping(select)
    )


def windows(select: exp.Select) -> Iterator[Node]:
    return (node for node in _after_grouping(select) if isinstance(node, exp.Window))


def aggregates(statement: Statement, node: Node) -> bool:
    """Whether a node calls an aggregate function, or a macro that may."""
    functions = statement.catalog.functions
    return bool(calls_inside(statement, node) & functions.aggregates) or isinstance(node, exp.WithinGroup)


def calls_inside(statement: Statement, node: Node) -> frozenset[str]:
    """The function that a node calls and, if that is a macro, all that it calls in turn."""
    name = function_name(node)
    if name is not None and name in statement.catalog.functions.macros:
        return statement.catalog.reach(tokenize(f"{quote(name)}("), into_views=False).calls
    return frozenset([name] if name else [])


def own_nodes(node: Node) -> Iterator[Node]:
    return node.dfs(prune=lambda inner: isinstance(inner, exp.Query))


def _is_window_function(node: Node) -> bool:
    while isinstance(node.parent, exp.Filter | exp.WithinGroup) and node.arg_key == "this":
        node = node.parent
    return isinstance(node.parent, exp.Window) and node.arg_key == "this"


def _after_grouping(select: exp.Select) -> Iterator[Node]:
    for clause in select.iter_expressions():
        if clause.arg_key in AFTER_GROUPING:
            yield from own_nodes(clause)
