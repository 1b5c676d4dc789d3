"""What the names in a SELECT refer to: its FROM clause, flattened through subqueries and CTEs that only select."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from sqlglot import exp

from rolap.names import Column, TableName
from rolap.query.dialect import Node, Raw, Ref, bare, function_name, needs_brackets, operands, render, respell
from rolap.query.refusal import Refusal
from rolap.query.selects import calls_inside, is_bracketed_join, plain_select
from rolap.query.statement import Statement
from rolap.quoting import fold

_UNSUPPORTED = (exp.Star, exp.Columns, exp.PositionalColumn, exp.Comprehension, exp.Window, exp.Unnest)
_MOST_GROWTH = 2000  # nodes
_EXPANDING = ("columns", "unnest", "unlist")
_NAMING_FIELDS = {"alias": 0, "struct_pack": 0, "union_value": 0, "struct_insert": 1, "struct_update": 1}


@dataclass(eq=False)
class Instance:
    """One mention of a table."""

    source: TableName | str
    label: str
    left_join: list[Node] | None = None  # the ON conjuncts, if it is the optional side of an outer join


@dataclass(frozen=True)
class Field:
    """A column of an instance, or its "matched" flag. A `Ref` holds one until the fact table is known."""

    instance: Instance
    column: Column | None

    @property
    def name(self) -> str:
        return f"{self.instance.label}.{self.column.name if self.column else '*'}"


@dataclass
class _Item:
    """A FROM item, as the names in its SELECT see it."""

    alias: str
    columns: dict[str, Node]
    joined_away: set[str] = field(default_factory=set)  # by USING, so that a bare name means the other side's


class Scope:
    """The tables of one SELECT, the conditions on them, and a way to resolve its expressions."""

    def __init__(self, statement: Statement, select: exp.Select) -> None:
        self.statement = statement
        self.select = select
        self.instances: list[Instance] = []
        self.conditions: list[Node] = []
        self.merges_subqueries = False
        self.unmerged: Refusal | None = None  # why a subquery had to stay one
        self.aliases: dict[str, list[Node]] = {}
        for item in select.expressions:
            if isinstance(item, exp.Alias) and not item.meta_get("name"):
                self.aliases.setdefault(fold(item.alias), []).append(item)
        self._items: list[_Item] = []
        self._has_right_join = False
        self._add_tables(select.args["from_"].this, select.args.get("joins") or [])
        if condition := select.args.get("where"):
            self.conditions += operands(self.resolve(condition.this), exp.And)

    def column(self, node: exp.Column) -> Node | None:
        """What a name refers to in FROM, if anything."""
        *qualifiers, name = (fold(part.name) for part in node.parts)
        if qualifiers:
            items = [item for item in self._items if item.alias == qualifiers[-1]]
        else:
            items = [item for item in self._items if name not in item.joined_away]
        found = [item.columns[name] for item in items if name in item.columns]
        if len(found) > 1:
            raise Refusal(f"{render(node)} could be a column of more than one table; qualify it")
        return found[0] if found else None

    def aliased(self, node: Node) -> Node | None:
        """The select item that a bare name refers to by its alias, if any."""
        items = self.aliases.get(fold(node.name), []) if isinstance(node, exp.Column) and not node.table else []
        if len(items) > 1:
            raise Refusal(f"two columns are named {node.name}; rename one")
        return items[0] if items else None

    def resolve(self, node: Node) -> Node:
        """A copy of a row-by-row expression, with a `Ref` for each column."""
        holder = exp.Tuple(expressions=[bare(node).copy()])
        pairs = zip(_outside_queries(bare(node)), list(_outside_queries(holder.expressions[0])), strict=True)
        for original, copy in pairs:
            if isinstance(copy, exp.Column):
                _substitute(copy, self._resolve_column(copy, original))
            elif isinstance(original, exp.Query):
                self._resolve_outer_references(original, copy)
            else:
                check_supported(copy)
                check_macro(self.statement, copy)
                if calls_inside(self.statement, copy) & set(_EXPANDING):
                    raise Refusal(f"{render(copy)} makes several rows of one; apply it after aggregating")
                respell(copy)
        resolved: Node = holder.expressions[0].pop()
        # Columns that each use the one before twice would double it at every step.
        if sum(1 for _ in resolved.walk()) > _MOST_GROWTH + sum(1 for _ in node.walk()):
            raise Refusal("an expression is too long once the columns that it is computed from are written out")
        return resolved

    def _resolve_column(self, column: exp.Column, original: Node) -> Node:
        if found := self.column(column):
            return found.copy()
        item = self.aliased(column)
        if item and not any(inner is original for inner in item.walk()):
            return self.resolve(item.this)
        if column.table and (struct := self.column(exp.Column(this=column.args["table"].copy(), table=column.db))):
            return exp.Dot(this=exp.Paren(this=struct.copy()), expression=column.this.copy())
        raise Refusal(f"{render(column)} is not a column of the block's own tables; join its table in this block")

    def _resolve_outer_references(self, original: Node, copy: Node) -> None:
        """Resolve the names in a subquery that refer to this SELECT."""
        try:
            self.statement.describe(render(original), original)
        except Refusal:
            pass
        else:
            return
        inner_names = self._names_inside(original)
        probe = copy.copy()
        for column, probed in zip(list(copy.find_all(exp.Column)), list(probe.find_all(exp.Column)), strict=True):
            if fold(column.table or column.name) not in inner_names and (found := self.column(column)):
                _substitute(column, found.copy())
                probed.replace(Raw(this=f"({render(found, _typed_null)})"))
        self.statement.describe(render(probe), original)  # refuses if a reference is left

    def _names_inside(self, query: Node) -> set[str]:
        """Every alias and column name that a subquery brings into scope itself."""
        names = {fold(node.alias) for node in query.find_all(exp.Alias)}
        for item in query.find_all(exp.Table, exp.Subquery):
            if isinstance(item.parent, exp.From | exp.Join):
                names.add(fold(item.alias_or_name))
                names.update(fold(column.name) for column in self.statement.describe(f"FROM {render(item)}", item))
        return names

    def _add_tables(self, first: Node, joins: list[exp.Join]) -> None:
        joins = [*(first.args.get("joins") or ()), *joins]  # in brackets, or when FROM comes first, they hang on it
        chain = len(self._items)  # a comma starts a new chain of joins, which USING can't see past
        self._add_item(first, optional=bool(joins) and joins[0].side == "RIGHT")
        for join in joins:
            if join.side == "FULL" or join.kind not in ("", "INNER", "OUTER", "CROSS") or _is_exotic(join):
                raise Refusal("only inner and left joins are rewritten")
            if join.side == "RIGHT" and join is not joins[0]:
                raise Refusal("a right join is rewritten only as the first join; write it as a left join")
            if join.this.args.get("joins"):
                raise Refusal("a join that is nested in another, before its ON, is not rewritten; chain the joins")
            self._has_right_join |= join.side == "RIGHT"
            if _is_comma(join):
                chain = len(self._items)
            middle, last = len(self._items), self.instances[-1]
            self._add_item(join.this, optional=join.side == "LEFT")
            conditions = self._join_conditions(join, self._items[chain:middle], self._items[middle:])
            if join.side:
                (self.instances[-1] if join.side == "LEFT" else last).left_join = conditions
            else:
                self.conditions += conditions

    def _join_conditions(self, join: exp.Join, left: list[_Item], right: list[_Item]) -> list[Node]:
        if condition := join.args.get("on"):
            return operands(self.resolve(condition), exp.And)
        names = [fold(name.name) for name in join.args.get("using") or ()]
        if join.method == "NATURAL":
            names = [name for item in right for name in item.columns if any(name in other.columns for other in left)]
        conditions: list[Node] = []
        for name in names:
            sides = [
                [item for item in side if name in item.columns.keys() - item.joined_away] for side in (left, right)
            ]
            if any(len(side) != 1 for side in sides):
                raise Refusal(f"more than one table has the column {name} of USING; join with ON")
            (ours,), (theirs,) = sides
            (ours if join.side == "RIGHT" else theirs).joined_away.add(name)
            this, that = (exp.Paren(this=item.columns[name].copy()) for item in (ours, theirs))
            conditions.append(exp.EQ(this=this, expression=that))
        return conditions

    def _add_item(self, item: Node, optional: bool) -> None:
        if item.args.get("sample"):
            raise Refusal("a sample is drawn from the rows themselves; remove it")
        if is_bracketed_join(item):
            if optional:
                raise Refusal("an outer join of joins in brackets is not rewritten; chain the joins")
            return self._add_tables(item.this, [])
        if not isinstance(item, exp.Table | exp.Subquery):
            raise Refusal("LATERAL, UNNEST and VALUES in FROM are not rewritten; move them into a CTE")
        columns = self._merge(item, optional) or self._add_instance(item)
        renamed = [fold(name) for name in _new_names(self.statement, item)]
        names = [*renamed, *(name for name, _ in columns[len(renamed) :])]
        by_name: dict[str, Node] = {}
        for name, (_, node) in zip(names, columns, strict=False):
            # Of two columns with one name the first keeps it. The other still counts as a position.
            by_name[f"\0{id(node)} {len(by_name)}" if not name or name in by_name else name] = node
        return self._items.append(_Item(fold(item.alias_or_name), by_name))

    def _add_instance(self, item: Node) -> list[tuple[str, Node]]:
        catalog = self.statement.catalog
        is_whole = isinstance(item, exp.Table) and not any(item.args.get(key) for key in ("pivots", "when"))
        table = catalog.table_name(self.statement.entry(item)) if isinstance(item, exp.Table) and is_whole else None
        if table:
            instance, columns = Instance(table, item.alias_or_name), list(catalog.columns(table))
        else:
            alone = item.copy()
            alone.set("joins", None)
            instance = Instance(render(alone), item.alias_or_name or "a subquery")
            collation = "unknown" if catalog.has_collations or "collate" in self.statement.reach.words else ""
            described = self.statement.describe(f"FROM {instance.source}", item)
            columns = [column._replace(collation=collation) for column in described]
        self.instances.append(instance)
        return [(fold(column.name), Ref(this=Field(instance, column))) for column in columns]

    def _merge(self, item: Node, optional: bool) -> list[tuple[str, Node]] | None:
        """Take over the tables and conditions of a subquery that only selects, and return its columns."""
        select = plain_select(self.statement, item)
        if select is None:
            return None
        try:
            inner = Scope(self.statement, select)
            columns = [column for output in select.expressions for column in inner.outputs(output)]
        except Refusal as refusal:
            self.unmerged = refusal
            return None
        if optional:
            # Padding turns every column to NULL, computed or not, and happens after the subquery's own filter.
            only_columns = all(isinstance(node, Ref) or node == exp.true() for _, node in columns)
            if len(inner.instances) > 1 or inner.conditions or not only_columns:
                return None
            flag = Ref(this=Field(inner.instances[0], None))
            columns = [(name, node if isinstance(node, Ref) else flag) for name, node in columns]
        self.instances += inner.instances
        self.conditions += inner.conditions
        self.merges_subqueries |= inner.merges_subqueries or not all(isinstance(node, Ref) for _, node in columns)
        self.merges_subqueries |= len({node.this for _, node in columns if isinstance(node, Ref)}) < len(columns)
        return [(name, node if node.find(Ref) else self._typed(node, select)) for name, node in columns]

    def _typed(self, constant: Node, at: Node) -> Node:
        """A literal adapts to what stands beside it, and a column does not."""
        sql = render(constant)
        self.statement.binder.pin(sql)
        (column,) = self.statement.describe(f"SELECT {sql}", at)
        return exp.Cast(this=constant, to=Raw(this=column.type))

    def outputs(self, output: Node) -> Iterator[tuple[str, Node]]:
        """The columns that a select item gives, with their folded names."""
        if not output.is_star or isinstance(output, exp.Query):
            name = output.alias if isinstance(output, exp.Alias) else output.name
            unnamed = not isinstance(output, exp.Alias | exp.Column)
            yield "" if unnamed else fold(output.meta_get("name") or name), self.resolve(output.unalias())
            return
        star = output if isinstance(output, exp.Star) else output.this
        left_out = star.args.get("except_") or []
        if any(value for key, value in star.args.items() if key != "except_") or any(c.table for c in left_out):
            raise Refusal("* with REPLACE, RENAME or a pattern is not rewritten; list the columns")
        qualifier = fold(output.text("table")) if star is not output else ""
        items = [item for item in self._items if qualifier in ("", item.alias)]
        if not items or self._has_right_join:
            raise Refusal(f"{render(output)} can't be expanded here; list the columns")
        for item in items:
            hidden = {fold(column.name) for column in left_out} | (set() if qualifier else item.joined_away)
            yield from ((name, node) for name, node in item.columns.items() if name not in hidden)


def check_supported(node: Node) -> None:
    """Refuse what stands for columns in a way that only DuckDB can resolve."""
    is_chained = isinstance(node, exp.Dot) and isinstance(node.expression, exp.Func)
    if is_chained or _reads_names(node) or isinstance(node, _UNSUPPORTED) or function_name(node) in _EXPANDING:
        raise Refusal(f"{render(node)} is not rewritten here; write it with plain columns and function calls")


def check_macro(statement: Statement, node: Node) -> None:
    is_users = function_name(node) in statement.catalog.functions.users
    if is_users and calls_inside(statement, node) & _NAMING_FIELDS.keys():
        raise Refusal(f"{render(node)} may name a struct's fields after its arguments; write it out")


def _reads_names(node: Node) -> bool:
    """Whether a column's name matters to the node, and not only its value."""
    if isinstance(node, exp.Lambda):  # sqlglot takes a parameter that is spelled in another case for a column
        parameters = {fold(parameter.name) for parameter in node.expressions}
        return any(fold(column.parts[0].name) in parameters for column in node.find_all(exp.Column))
    first_field = _NAMING_FIELDS.get(function_name(node) or "")
    return first_field is not None and not all(isinstance(a, exp.PropertyEQ) for a in node.expressions[first_field:])


def _outside_queries(node: Node) -> Iterator[Node]:
    """The nodes of an expression; a subquery or a column counts as one."""
    return node.dfs(prune=lambda inner: isinstance(inner, exp.Query | exp.Column | exp.DataType))


def _substitute(old: Node, new: Node) -> None:
    old.replace(new)
    if needs_brackets(new, new.parent) or isinstance(new.parent, exp.Dot | exp.Bracket):
        brackets = exp.Paren()
        new.replace(brackets)
        brackets.set("this", new)


def _typed_null(node: Node) -> str | None:
    return (
        f"CAST(NULL AS {node.this.column.type if node.this.column else 'BOOLEAN'})" if isinstance(node, Ref) else None
    )


def _new_names(statement: Statement, item: Node) -> list[str]:
    """The column names that an alias gives, as in `t(a, b)`, over those that a CTE gives."""
    cte = statement.cte(item) if isinstance(item, exp.Table) else None
    own, inherited = item.alias_column_names, cte.alias_column_names if cte else []
    return [*own, *inherited[len(own) :]]


def _is_comma(join: exp.Join) -> bool:
    return not any(value for key, value in join.args.items() if key != "this")


def _is_exotic(join: exp.Join) -> bool:
    usual = ("this", "on", "using", "side", "kind", "method")
    return join.method not in ("", "NATURAL") or any(value for key, value in join.args.items() if key not in usual)
