"""A query's text as a tree that is proven to mean the same, with the views that lead to facts opened up."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from sqlglot import exp
from sqlglot.errors import SqlglotError

from rolap.names import Column, Entry, TableName
from rolap.query.binder import Binder, fill, with_fixed_pivots
from rolap.query.dialect import Node, Raw, parse, render, spelled
from rolap.query.refusal import Refusal
from rolap.query.slots import open_slots
from rolap.quoting import fold, quote
from rolap.tokens import Token, find, may_write, tokenize

MOST_TOKENS = 50_000
"""Past this, parsing in Python would take longer than any rewrite could save."""

_LOCATIONS = re.compile(r'"query_location(_length)?":\d+')


class Statement:
    """A query being planned. Its tree is changed in place."""

    def __init__(
        self,
        text: str,
        tokens: Sequence[Token],
        binder: Binder,
        facts: Collection[TableName] | None,
        view_texts: Mapping[str, str] | None = None,
    ) -> None:
        """`facts` says which views are worth opening; None opens all.

        DuckDB respells a view's SQL. `view_texts` maps its DDL to the text as it was written, where that is known.
        """
        self._view_texts = view_texts or {}
        if len(tokens) > MOST_TOKENS or "\0" in text:
            raise Refusal(f"it is longer than {MOST_TOKENS:,} tokens; put long lists of values in a table")
        if may_write(tokens):
            raise Refusal("a CTE of it writes; run that part first")
        self.binder = binder
        self.catalog = binder.catalog
        self.reach = self.catalog.reach(tokens)
        if volatile := self.reach.calls & self.catalog.functions.volatile:
            raise Refusal(f"{min(volatile)}() is volatile, so it must see each row; call it outside this statement")
        self._facts = None if facts is None else {fold(fact.name) for fact in facts}
        self.columns = binder.describe(text, takes_all=True)
        self.tree = self._faithful_tree(text, tokens)
        self.tree.meta["columns"] = [column.name for column in self.columns]
        if binder.literals:
            binder.open_slots |= open_slots(self.tree, tokens, self.catalog.functions.aggregates)
        self._open_views(self.tree, inside=None)
        self._separate_names()

    def entry(self, table: exp.Table) -> Entry | None:
        """The table or view that a FROM item names."""
        parts = table.parts
        if self.cte(table) or not all(isinstance(part, exp.Identifier) for part in parts):
            return None
        return self.catalog.resolve([part.name for part in parts])

    def cte(self, table: exp.Table) -> exp.CTE | None:
        if table.db or not isinstance(table.this, exp.Identifier):
            return None
        name = fold(table.name)
        return next((cte for ctes in _visible_ctes(table) for cte in ctes if fold(cte.alias) == name), None)

    def describe(self, sql: str, at: Node) -> list[Column]:
        """The columns of a query, if it stood where `at` does."""
        for ctes in _visible_ctes(at):
            recursive = "RECURSIVE " if ctes[0].parent and ctes[0].parent.args.get("recursive") else ""
            sql = f"WITH {recursive}{', '.join(map(render, ctes))} FROM ({sql})"
        return self.binder.describe(sql)

    def selects(self) -> list[exp.Select]:
        """Every SELECT, each after those that it reads."""
        return [node for node in _post_order(self.tree) if isinstance(node, exp.Select)]

    def check_followed(self, view: Entry) -> None:
        """Say what keeps a view over Parquet from being taken for a table."""
        if "parquet" in view.definition and (reason := self.catalog.why_not_followed(view)):
            raise Refusal(f"the view {view.name} can't stand for a table, because {reason}")

    def _faithful_tree(self, text: str, tokens: Sequence[Token]) -> Node:
        try:
            tree = parse(text)
            again = fill(render(tree), (), {})[0]
        except (SqlglotError, ValueError) as error:
            reason = str(error).splitlines()[0].split(". Line")[0]
            raise Refusal(f"sqlglot can't read it ({reason}); a more usual spelling may help") from error
        if spelled(tokenize(again)) == spelled(tokens):
            return tree
        # DuckDB's parser is the judge of whether sqlglot has understood.
        ((theirs, ours),) = self.catalog.connection.execute(
            "SELECT json_serialize_sql($1), json_serialize_sql($2)", [with_fixed_pivots(text), with_fixed_pivots(again)]
        ).fetchall()
        if not theirs.startswith('{"error":false') or _LOCATIONS.sub("", theirs) != _LOCATIONS.sub("", ours):
            raise Refusal("sqlglot reads it differently from DuckDB; a more usual spelling may help")
        return tree

    def _open_views(self, tree: Node, inside: Entry | None) -> None:
        for table in list(tree.find_all(exp.Table)):
            if inside and isinstance(table.this, exp.Identifier) and not self.cte(table):
                self._qualify(table, self._entry_in_view(table, inside))
            entry = self.entry(table)
            is_opened = entry and entry.is_view and not self.catalog.table_name(entry)
            if entry and is_opened and (body := self._view_body(table, entry)):
                self._open_views(body, inside=entry)
                alias = table.args.get("alias")
                names = [column.name for column in self.binder.describe(f"FROM {entry.sql}")]
                renamed = [column.name for column in alias.columns] if alias else []
                columns = [exp.to_identifier(name, quoted=True) for name in [*renamed, *names[len(renamed) :]]]
                name = exp.to_identifier(table.alias_or_name, quoted=True)
                kept = {key: table.args.get(key) for key in ("pivots", "joins", "sample")}
                self.pin_names(table)
                table.replace(exp.Subquery(this=body, alias=exp.TableAlias(this=name, columns=columns), **kept))

    def _view_body(self, table: exp.Table, view: Entry) -> Node | None:
        tokens = tokenize(view.definition)
        start = find(tokens, "as")
        if start is None or table.args.get("when") or find(tokens[:start], "secure", "recursive"):
            return None
        if self._facts is not None and not self._facts & self.catalog.reach(tokens[start:]).words:
            return None
        if self.catalog.misreads_division(tokens):
            return None
        respelled = view.definition[tokens[start + 1].start :].rstrip("; \n")
        # A / that was written under integer_division is // in the DDL.
        text = respelled if "//" in respelled else self._view_texts.get(view.definition, respelled)
        return self._faithful_tree(text, tokenize(text))

    def _entry_in_view(self, table: exp.Table, view: Entry) -> Entry:
        """A view looks in its own schema before the search path. Only a name that is found alike both ways will do."""
        parts = [part.name for part in table.parts]
        here = self.catalog.resolve(parts)
        there = self.catalog.resolve([view.database, view.schema, *parts][: 3 - len(parts)] + parts)
        entry = here if there is None or there == here else None if here else there
        if not (here or there):
            self.check_followed(view)
        if entry is None:
            raise Refusal(f"{'.'.join(parts)} in the view {view.name} has more than one meaning; qualify it there")
        return entry

    def _separate_names(self) -> None:
        """Make every name mean one thing throughout the tree, so that pieces of it can move."""
        ctes = [fold(cte.alias) for cte in self.tree.find_all(exp.CTE)]
        self.has_twin_ctes = len(set(ctes)) < len(ctes)
        for table in self.tree.find_all(exp.Table):
            if ctes and fold(table.name) in ctes and (entry := self.entry(table)):
                self.pin_names(table)
                self._qualify(table, entry)

    @staticmethod
    def _qualify(table: exp.Table, entry: Entry) -> None:
        table.set("catalog", exp.to_identifier(entry.database, quoted=True))
        table.set("db", exp.to_identifier(entry.schema, quoted=True))

    def pin_names(self, changing: Node) -> None:
        """Give an alias to each output column whose default name is the text of something about to change."""
        node: Node | None = changing
        while node:
            select = node.parent
            if isinstance(select, exp.Select) and node.arg_key == "expressions" and not isinstance(node, exp.Alias):
                self.name_columns(select)
            node = node.parent

    def name_columns(self, select: exp.Select) -> None:
        """Write out the names that DuckDB gives to a SELECT's columns."""
        items = list(select.expressions)
        if all(isinstance(item, exp.Alias) for item in items):
            return
        if select.meta_get("columns") is None:
            select.meta["columns"] = [column.name for column in self.describe(render(select), select)]
        names = select.meta["columns"]
        if len(names) != len(items) or any(item.is_star for item in items):
            raise Refusal("it selects * beside a subquery that has no alias; give the subquery one")
        for item, name in zip(items, names, strict=True):
            if not isinstance(item, exp.Alias):
                alias = exp.Alias(alias=Raw(this=quote(name)))
                item.replace(alias)
                alias.set("this", item)
                alias.meta["name"] = name


def _visible_ctes(node: Node) -> Iterator[list[exp.CTE]]:
    """The CTEs that can be named at a node, from the innermost WITH outwards."""
    while parent := node.parent:
        if isinstance(parent, exp.With):
            ctes = parent.expressions if parent.args.get("recursive") else parent.expressions[: node.index]
        else:
            clause = parent.args.get("with_")
            ctes = clause.expressions if clause and clause is not node else []
        if ctes:
            yield ctes
        node = parent


def _post_order(node: Node) -> Iterator[Node]:
    for child in sorted(node.iter_expressions(), key=lambda child: not isinstance(child, exp.With)):
        if isinstance(child, exp.Connector):  # a long chain of ORs is deeper than Python's stack
            for inner in child.walk(prune=lambda part: isinstance(part, exp.Query)):
                if isinstance(inner, exp.Query):
                    yield from _post_order(inner)
        else:
            yield from _post_order(child)
    yield node
