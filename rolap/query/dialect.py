"""A sqlglot dialect that gives DuckDB's SQL back as it was written.

sqlglot is built to translate, so it renames functions, respells types and drops what it takes for a default. Here
every function stays a plain call, and every nested operator gets brackets, so that a subtree means the same wherever
it is pasted. Whatever still comes back changed is caught by DuckDB's own parser (see `statement.py`).
"""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from sqlglot import exp
from sqlglot.dialects.duckdb import DuckDB
from sqlglot.errors import ErrorLevel
from sqlglot.generator import Generator
from sqlglot.generators.duckdb import DuckDBGenerator
from sqlglot.parsers.duckdb import DuckDBParser
from sqlglot.tokenizer_core import Token, TokenType
from sqlglot.tokens import SQLGLOTC_INSTALLED

import rolap.tokens
from rolap.query.refusal import Refusal
from rolap.quoting import fold, quote

Node = exp.Expr
Replacer = Callable[[Node], str | None]

_OPERATORS = (exp.Binary, exp.Unary, exp.Between, exp.In, exp.AtTimeZone)
_NOT_OPERATORS = (exp.Paren, exp.Dot, exp.PropertyEQ, exp.Kwarg)
_INEQUALITIES: dict[type[Node], str] = {exp.GT: ">", exp.GTE: ">=", exp.LT: "<", exp.LTE: "<="}
_TYPE_SYNONYMS = {"INT": "INTEGER", "INT4": "INTEGER", "INT8": "BIGINT", "TEXT": "VARCHAR", "STRING": "VARCHAR"}
_CLAUSE_WORDS = ("select", "distinct", "from", "left", "join", "on", "using", "where", "group", "having", "order", "by")
_CASELESS = frozenset([*_CLAUSE_WORDS, "as", "and", "or", "not", "in", "between", "is", "null", "all", "asc", "desc"])
_QUOTED_IN_VIEWS = ("year", "quarter", "month", "week", "day", "hour", "minute", "left", "right", "replace")


class Raw(exp.Expression):
    """Finished SQL, which nothing looks into."""

    def spelling(self) -> str:
        return str(self.this)


class Slot(exp.Expression):
    """A constant that a plan leaves open: a literal's number, or a parameter's name after a `$`."""

    def spelling(self) -> str:
        return f"\0{self.this}\0"


class Ref(exp.Expression):
    """A resolved column. `this` is a value with a `name`."""

    def spelling(self) -> str:
        return quote(self.this.name)

    def copy(self) -> "Ref":
        return Ref(this=self.this)  # the commonest copy by far, and sqlglot's takes ten times as long


def parse(sql: str) -> Node:
    """One statement or expression as a tree. Raises sqlglot's errors."""
    if SQLGLOTC_INSTALLED:
        raise Refusal("rolap extends sqlglot's parser, which its compiled build forbids; run `pip uninstall sqlglotc`")
    (tree,) = _Parser(dialect=_DIALECT).parse(_DIALECT.tokenize(sql), sql)
    assert tree is not None
    return _bracket(tree)


def render(node: Node, replace: Replacer | None = None) -> str:
    """A tree as SQL. Where `replace` returns text for a node, that text stands for it."""
    if isinstance(node, Ref):
        return (replace and replace(node)) or node.spelling()
    generator = _Generator(dialect=_DIALECT, unsupported_level=ErrorLevel.RAISE, comments=False)
    generator.replace = replace
    return generator.generate(node)


def spelled(tokens: Iterable[rolap.tokens.Token]) -> list[str]:
    """A text's tokens, with the commonest keywords in lower case. Texts that are alike in this mean the same."""
    return [token.word if token.word in _CASELESS else token.text for token in tokens]


def is_operator(node: Node | None) -> bool:
    return isinstance(node, _OPERATORS) and not isinstance(node, _NOT_OPERATORS)


def needs_brackets(node: Node, parent: Node | None) -> bool:
    if not is_operator(node):
        return False
    if isinstance(parent, exp.Connector):
        return isinstance(node, exp.Connector) and type(node) is not type(parent)
    if isinstance(parent, exp.Not):
        return not parent.meta_get("infix")
    if isinstance(parent, exp.In):
        return node.arg_key != "expressions"
    return is_operator(parent) and not isinstance(parent, exp.Escape)


def bare(node: Node) -> Node:
    """A node without the brackets around it."""
    while isinstance(node, exp.Paren):
        node = node.this
    return node


def operands(node: Node, connector: type[exp.Connector]) -> list[Node]:
    """The parts that AND, or OR, joins."""
    found, waiting = [], [node]
    while waiting:
        part = bare(waiting.pop())
        if isinstance(part, connector):
            waiting += [part.expression, part.this]
        else:
            found.append(part)
    return found


def bounds(node: Node) -> list[tuple[Node, str, Node]]:
    """`a < b` read from either side, as (subject, operator, limit). Nothing for any other node."""
    if operator := _INEQUALITIES.get(type(node)):
        mirrored = operator.translate(str.maketrans("<>", "><"))
        return [(node.this, operator, node.expression), (node.expression, mirrored, node.this)]
    return []


def respell(node: Node) -> None:
    """Give a node the one spelling, of several with the same meaning, by which expressions are matched."""
    if isinstance(node, exp.DataType) and (spelling := node.meta_get("spelling", "").upper()).isalnum():
        node.meta["spelling"] = _TYPE_SYNONYMS.get(spelling, spelling)
    elif isinstance(node, exp.Case) and isinstance(node.args.get("default"), exp.Null):
        node.set("default", None)
    elif function_name(node) in _QUOTED_IN_VIEWS:
        node.set("this", node.name)


def function_name(node: Node) -> str | None:
    return fold(node.name) if isinstance(node, exp.Anonymous) else None


def call(name: str, *arguments: Node) -> Node:
    return exp.Anonymous(this=name, expressions=[argument.copy() for argument in arguments])


def struct(**fields: Node) -> Node:
    named = (exp.PropertyEQ(this=exp.to_identifier(name), expression=node.copy()) for name, node in fields.items())
    return call("struct_pack", *named)


def _bracket(tree: Node) -> Node:
    """Bracket the operators inside operators, and nothing else, so that equal expressions are equal text."""
    for node in reversed(list(tree.walk())):
        parent = node.parent
        if isinstance(node, exp.Paren) and _only_groups(node):
            inner = node.this
            if parent is None:
                tree = inner.pop()
            elif not needs_brackets(inner, parent):
                node.replace(inner)
        elif needs_brackets(node, parent):
            brackets = exp.Paren()
            node.replace(brackets)
            brackets.set("this", node)
    return tree


def _only_groups(brackets: exp.Paren) -> bool:
    holders = (exp.Dot, exp.Bracket, exp.Interval, exp.Any, exp.All, exp.GroupingSets, exp.Collate, exp.Limit)
    return not isinstance(brackets.parent, holders) and not isinstance(brackets.this, exp.Query)


class _Parser(DuckDBParser):
    FUNCTIONS: ClassVar[dict[str, Any]] = {}
    FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {
        name: DuckDBParser.FUNCTION_PARSERS[name] for name in ("CAST", "TRY_CAST")
    } | {"EXTRACT": lambda self: self._parse_date_part()}
    NO_PAREN_FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {
        name: DuckDBParser.NO_PAREN_FUNCTION_PARSERS[name] for name in ("ANY", "CASE", "MAP")
    }
    PLACEHOLDER_PARSERS: ClassVar[dict[TokenType, Any]] = {
        TokenType.PLACEHOLDER: lambda self: self._parse_question_mark(),
        TokenType.PARAMETER: lambda self: self._advance_any() and Slot(this="$" + self._prev.text),
    }

    def _parse_question_mark(self) -> Slot:
        # Numbered, because a rewrite moves and repeats them.
        earlier = self._tokens[: self._index]
        return Slot(this=f"${sum(token.token_type == TokenType.PLACEHOLDER for token in earlier)}")

    def _parse_date_part(self) -> Node:
        self._advance()
        part = self._text_from(self._prev)
        self._match(TokenType.FROM)
        return exp.Extract(this=Raw(this=part), expression=self._parse_bitwise())

    def _text_from(self, first: Token) -> str:
        return self.sql[first.start : self._prev.end + 1]

    def _parse_types(self, *arguments: Any, **options: Any) -> Node | None:
        first = self._curr
        parsed = super()._parse_types(*arguments, **options)
        if isinstance(parsed, exp.DataType):
            parsed.meta["spelling"] = self._text_from(first)
        return parsed

    def _parse_function_call(self, *arguments: Any, **options: Any) -> Node | None:
        first = self._curr
        parsed = super()._parse_function_call(*arguments, **options)
        if parsed and first is self._prev:  # current_date and its like
            parsed.meta["spelling"] = self._text_from(first)
        return parsed

    def _parse_in(self, this: Node | None, alias: bool = False) -> exp.In:
        if self._curr.token_type == TokenType.L_BRACKET:
            return exp.In(this=this, field=self._parse_bracket())
        return super()._parse_in(this, alias)

    def _parse_simplified_pivot(self, is_unpivot: bool | None = None) -> exp.Pivot:
        pivot = super()._parse_simplified_pivot(is_unpivot)
        pivot.set("tail", [part for part in (self._parse_order(), self._parse_limit(), self._parse_offset()) if part])
        return pivot

    def _parse_interval(self, *arguments: Any, **options: Any) -> Any:
        first = self._curr
        if first.token_type != TokenType.INTERVAL or self._next.token_type not in (TokenType.STRING, TokenType.NUMBER):
            return super()._parse_interval(*arguments, **options)
        self._advance(2)
        self._match_texts(self.dialect.VALID_INTERVAL_UNITS)
        return Raw(this=self._text_from(first))

    def _parse_ordered(self, *arguments: Any, **options: Any) -> exp.Ordered | None:
        ordered = super()._parse_ordered(*arguments, **options)
        if ordered and self._tokens[self._index - 2].text.upper() == "NULLS":
            ordered.meta["nulls"] = f" NULLS {self._prev.text.upper()}"
        return ordered

    def _negate_range(self, this: Node | None = None) -> Node | None:
        negated = super()._negate_range(this)
        if isinstance(negated, exp.Not):
            negated.meta["infix"] = True
        return negated

    def _parse_is(self, this: Node | None) -> Node | None:
        parsed = super()._parse_is(this)
        return exp.Is(**parsed.this.args | {"negate": True}) if isinstance(parsed, exp.Not) else parsed

    def _parse_grouping_set(self) -> Node | None:
        return self._parse_grouping_element()

    def _parse_cube_or_rollup(self, with_prefix: bool = False) -> exp.Cube | exp.Rollup | None:
        if with_prefix or not self._match_set((TokenType.CUBE, TokenType.ROLLUP)):
            return None
        kind = exp.Cube if self._prev.token_type == TokenType.CUBE else exp.Rollup
        return kind(expressions=self._parse_wrapped_csv(self._parse_disjunction))


class _Generator(DuckDBGenerator):
    TRANSFORMS: ClassVar[dict[type[Node], Any]] = DuckDBGenerator.TRANSFORMS | {
        exp.Pow: lambda self, node: self.binary(node, "^"),
    }
    replace: Replacer | None = None

    def sql(self, expression: str | Node | None, key: str | None = None, comment: bool = True) -> str:
        if key is None and isinstance(expression, exp.Expr):
            if self.replace and (replacement := self.replace(expression)) is not None:
                return replacement
            if spelling := expression.meta_get("spelling"):
                return str(spelling)
            if isinstance(expression, Raw | Slot | Ref):
                return expression.spelling()
        return super().sql(expression, key, comment)

    def anonymous_sql(self, node: exp.Anonymous) -> str:
        name = node.this if isinstance(node.this, str) else self.sql(node.this)
        return self.func(fold(name), *node.expressions, normalize=False)

    def extract_sql(self, node: exp.Extract) -> str:
        return f"extract({self.sql(node, 'this')} FROM {self.sql(node, 'expression')})"

    def ordered_sql(self, node: exp.Ordered) -> str:
        direction = {True: " DESC", False: " ASC", None: ""}[node.args.get("desc")]
        return f"{self.sql(node, 'this')}{direction}{node.meta_get('nulls') or ''}"

    def not_sql(self, node: exp.Not) -> str:
        if not node.meta_get("infix"):
            return f"NOT {self.sql(node, 'this')}"
        subject = self.sql(node.this, "this")
        return f"{subject} NOT{self.sql(node.this).removeprefix(subject)}"

    def pivot_sql(self, node: exp.Pivot) -> str:
        return super().pivot_sql(node) + "".join(map(self.sql, node.args.get("tail") or ()))

    def ignorenulls_sql(self, node: exp.IgnoreNulls) -> str:
        return f"{self.sql(node, 'this')} IGNORE NULLS"

    filter_sql = Generator.filter_sql
    join_sql = Generator.join_sql
    withingroup_sql = Generator.withingroup_sql


class _Dialect(DuckDB):
    def to_json_path(self, path: Node | None) -> Node | None:
        return path


_DIALECT = _Dialect()
