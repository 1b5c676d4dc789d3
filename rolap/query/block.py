"""One aggregating SELECT: the StarQuery that it asks, and the rewrite that makes it read another source.

    SELECT region, avg(sales_amt) FROM sales JOIN market USING (market_id) GROUP BY ROLLUP (region)

becomes

    SELECT "market.region" AS "region", sum("sum(sales.sales_amt)") / sum("count(sales.sales_amt)") AS "avg(sales_amt)"
    FROM _rolap.aggregate_1 WHERE "market matched" GROUP BY ROLLUP ("market.region")

Only FROM, WHERE, the grouping expressions and the aggregate calls change. The rest is DuckDB's, as it was.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from sqlglot import exp

from rolap.query.dialect import Node, Raw, Ref, bare, function_name, render
from rolap.query.refusal import Refusal
from rolap.query.rooting import Star
from rolap.query.scope import Instance, Scope, check_macro, check_supported
from rolap.query.selects import AFTER_GROUPING, aggregates, has_aggregates, own_nodes, windows
from rolap.query.star import Call, StarQuery, Term
from rolap.quoting import fold

_CLAUSES = {*AFTER_GROUPING, "with_", "from_", "joins", "where", "group", "limit", "offset"}
_GROUPING_SETS = (exp.Cube, exp.Rollup, exp.GroupingSets, exp.Tuple)


@dataclass(frozen=True)
class Answer:
    """How a source answers a StarQuery, as pieces of SQL."""

    relation: str
    conditions: tuple[str, ...]
    expressions: Mapping[Term | Call, str]  # for each grouping term and each aggregate call


class Block:
    """Raises Refusal if the SELECT is not a star query. The tree is untouched until `rewrite`."""

    def __init__(self, scope: Scope, fact: Instance) -> None:
        self._scope = scope
        self._statement = scope.statement
        self._select = scope.select
        if self._select.args.get("sample"):
            raise Refusal("a sample is drawn from the rows themselves; remove it")
        if unknown := [key for key, value in self._select.args.items() if value and key not in _CLAUSES]:
            raise Refusal(f"its {unknown[0].upper()} clause is not rewritten")
        self._star = Star(scope, fact)
        self._places: list[tuple[Node, Term | Call | int]] = []  # an int is the position of a select item
        self._groups: list[Term] = []
        self._read_groups()
        for key in AFTER_GROUPING:
            clause = self._select.args.get(key) or []
            for node in clause if isinstance(clause, list) else [clause]:
                self._read(node, key)
        calls = dict.fromkeys(what for _, what in self._places if isinstance(what, Call))
        groups = tuple(dict.fromkeys(self._groups))
        self.query = StarQuery(self._star.fact, self._star.joins, self._star.filters, groups, tuple(calls))

    def rewrite(self, answer: Answer) -> None:
        groups = [answer.expressions[term] for term in self.query.groups]
        if len(set(groups)) < len(groups) and self._has_grouping_sets():
            raise Refusal("two of its grouping expressions are one key of the aggregate; group by it once")
        self._statement.pin_names(self._select)
        self._statement.name_columns(self._select)
        for node, what in self._places:
            node.replace(Raw(this=str(what) if isinstance(what, int) else answer.expressions[what]))
        self._select.set("from_", exp.From(this=Raw(this=answer.relation)))
        self._select.set("joins", None)
        condition = " AND ".join(answer.conditions)
        self._select.set("where", exp.Where(this=Raw(this=condition)) if condition else None)
        self._select.meta["rewritten"] = True

    def _read_groups(self) -> None:
        clause, items = self._select.args.get("group"), self._select.expressions
        if clause and not clause.args.get("all"):
            for node in _grouping_expressions(clause):
                self._read_group(node)
        elif clause or not has_aggregates(self._statement, self._select):
            distinct = self._select.args.get("distinct")
            if not clause and ((distinct and distinct.args.get("on")) or any(windows(self._select))):
                raise Refusal("DISTINCT ON, and DISTINCT over a window, depend on each row; use GROUP BY")
            keys = [item.unalias() for item in items if not self._is_after_grouping(item)]
            self._groups = [term for term in map(self._term, keys) if term.attributes]
            if clause and not self._groups and not has_aggregates(self._statement, self._select):
                raise Refusal("its GROUP BY ALL has nothing to group by")
        if self._scope.merges_subqueries and self._has_grouping_sets():
            self._check_groups_are_apart()

    def _read_group(self, node: Node) -> None:
        items = self._select.expressions
        if node.is_int and 0 < int(node.name or 0) <= len(items):
            self._groups.append(self._term(items[int(node.name) - 1].unalias()))
        elif isinstance(node, exp.Column) and not self._scope.column(node) and (item := self._scope.aliased(node)):
            self._groups.append(self._term(item.this))
            self._places.append((node, (item.index or 0) + 1))
        else:
            self._groups.append(self._term(node))
            self._places.append((node, self._groups[-1]))

    def _check_groups_are_apart(self) -> None:
        """A subquery's columns are separate things to roll up, even where one is computed from another."""
        spellings: dict[Term, set[str]] = {}
        for node, term in zip(_grouping_expressions(self._select.args["group"]), self._groups, strict=True):
            spellings.setdefault(term, set()).add(render(node).lower())
        for term, spelled in spellings.items():
            others = {other.attribute for other in spellings if other != term}
            if len(spelled) > 1 or (not term.attribute and term.attributes and term.attributes <= others):
                raise Refusal(
                    f"its grouping sets hold {term} and what that is computed from; group without the subquery"
                )

    def _read(self, node: Node, clause: str) -> None:
        """Find the grouping expressions and aggregate calls in what DuckDB evaluates after grouping."""
        if item := self._sorted_item(node):
            self._places.append((node, (item.index or 0) + 1))
        elif isinstance(node, exp.Window):
            function = node.this.this if isinstance(node.this, exp.Filter) else node.this
            for owner in {id(part): part for part in (node, node.this, function)}.values():
                for part in owner.iter_expressions():
                    if part is not node.this and part is not function and not isinstance(part, exp.Star):
                        self._read(part, clause)
        elif isinstance(node, exp.Filter) or aggregates(self._statement, node):
            self._places.append((node, self._call(node)))
        elif isinstance(node, exp.Column):
            self._read_column(node, clause)
        elif isinstance(node, exp.Query):
            if self._scope.resolve(node).find(Ref):
                raise Refusal("a subquery outside WHERE refers to the block's rows; join it instead")
        elif (term := self._computed_group(node)) is not None:
            if clause == "having":
                self._check_no_alias_inside(node)
            self._places.append((node, term))
        else:
            check_macro(self._statement, node)
            if function_name(node) != "unnest":
                check_supported(node)
            for part in node.iter_expressions():
                self._read(part, clause)

    def _check_no_alias_inside(self, group: Node) -> None:
        for column in group.find_all(exp.Column):
            if self._scope.aliased(column) and self._term(column) not in self._groups:
                raise Refusal(f"{column.name} in HAVING is both a column and an alias; rename the alias")

    def _read_column(self, node: exp.Column, clause: str) -> None:
        is_column, item = self._scope.column(node) is not None, self._scope.aliased(node)
        if (is_column or not item) and (term := self._term(node)) in self._groups:
            self._places.append((node, term))
        elif not item or (is_column and clause != "having"):
            raise Refusal(f"{render(node)} is neither grouped by nor aggregated; list it in GROUP BY")
        elif self._selected_columns(node.name):
            # The rewritten query spells that column's name out, which would take over the alias.
            raise Refusal(f"two columns are named {node.name}; rename one")
        elif set(node.name) & set(".( "):  # it could be taken for a column of the source
            self._read_alias_by_its_text(node, item)

    def _selected_columns(self, name: str) -> list[Node]:
        """The select items that are a column of this name, and were given no alias by the user."""
        items = (item for item in self._select.expressions if item.meta_get("name") or not item.alias)
        return [item for item in items if isinstance(it := item.unalias(), exp.Column) and fold(it.name) == fold(name)]

    def _read_alias_by_its_text(self, node: exp.Column, item: Node) -> None:
        whole = bare(item.this)
        if isinstance(whole, exp.Filter) or aggregates(self._statement, whole):
            self._places.append((node, self._call(whole)))
        elif not self._is_after_grouping(item) and (term := self._term(whole)) in self._groups:
            self._places.append((node, term))
        elif "." in node.name or "(" in node.name or node.name.lower().endswith(" matched"):
            raise Refusal(f"the alias {render(node)} looks like a stored column's name; rename it")

    def _sorted_item(self, node: Node) -> Node | None:
        """In ORDER BY and DISTINCT ON, a name on its own is first of all an alias, and then a selected column's."""
        key = node.parent if isinstance(node.parent, exp.Collate) and node.arg_key == "this" else node
        clause = key.parent.parent if key and isinstance(key.parent, exp.Ordered | exp.Tuple) else None
        if not isinstance(clause, exp.Order | exp.Distinct) or clause.parent is not self._select:
            return None
        if not isinstance(node, exp.Column) or node.table:
            return None
        named = self._selected_columns(node.name)
        if len({render(item.unalias()) for item in named}) > 1:
            raise Refusal(f"two columns are named {node.name}; rename one")
        return self._scope.aliased(node) or next(iter(named), None)

    def _computed_group(self, node: Node) -> Term | None:
        if isinstance(node, exp.Paren | exp.Alias | exp.Literal) or not any(not t.attribute for t in self._groups):
            return None
        if not isinstance(node, exp.Condition | exp.AtTimeZone) or self._is_after_grouping(node):
            return None
        try:
            term = self._term(node)
        except Refusal:
            return None
        return term if term in self._groups and term.attributes else None

    def _is_after_grouping(self, node: Node) -> bool:
        """Whether an expression needs the groups: it aggregates, has a window, or names an item that does."""
        for part in own_nodes(node):
            if isinstance(part, exp.Window) or aggregates(self._statement, part):
                return True
            if function_name(part) in ("grouping", "grouping_id"):
                return True
            if isinstance(part, exp.Column) and not self._scope.column(part):
                item = self._scope.aliased(part)
                if item and not any(inner is part for inner in item.walk()) and self._is_after_grouping(item):
                    return True
        return False

    def _call(self, node: Node) -> Call:
        condition = None
        if isinstance(node, exp.Filter):
            node, condition = node.this, self._term(node.expression.this)
        name, arguments = function_name(node), list(node.expressions)
        if isinstance(node, exp.WithinGroup):
            name, arguments = self._ordered_set_call(node)
        if name is None or name in self._statement.catalog.functions.macros:
            raise Refusal(f"{render(node)} aggregates inside a macro; write out the aggregate functions")
        distinct = bool(arguments) and isinstance(arguments[0], exp.Distinct)
        if distinct:
            arguments[:1] = arguments[0].expressions
        if any(isinstance(argument, exp.Order | exp.IgnoreNulls | exp.PropertyEQ) for argument in arguments):
            raise Refusal(f"{render(node)} depends on the order of the rows, which an aggregate does not keep")
        if name == "count_star" or (name == "count" and all(isinstance(a, exp.Star) for a in arguments)):
            name, arguments = "count", []
        return Call(name, tuple(map(self._term, arguments)), distinct, condition)

    def _ordered_set_call(self, node: exp.WithinGroup) -> tuple[str, list[Node]]:
        name, (key, *_) = function_name(node.this) or "", node.expression.expressions
        descending = key.args.get("desc")
        if descending is None:
            descending = self._statement.catalog.settings["default_order"].upper().startswith("DESC")
        if descending or not name.startswith("percentile_"):
            raise Refusal(f"{render(node)} is not rewritten; only percentiles in ascending order are")
        return name.replace("percentile", "quantile"), [key.this, *node.this.expressions]

    def _term(self, node: Node) -> Term:
        return self._star.term(self._scope.resolve(node))

    def _has_grouping_sets(self) -> bool:
        clause = self._select.args.get("group")
        return bool(clause and clause.find(*_GROUPING_SETS))


def _grouping_expressions(node: Node) -> Iterator[Node]:
    for part in map(bare, node.iter_expressions()):
        if isinstance(part, _GROUPING_SETS):
            yield from _grouping_expressions(part)
        else:
            yield part
