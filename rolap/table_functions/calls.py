"""Reading an operator's call out of a statement's tokens, with the CTEs that its arguments can see."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from difflib import get_close_matches
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import duckdb

from rolap.catalog import Catalog
from rolap.errors import MiningError
from rolap.mining.registry import Operator, operators
from rolap.quoting import fold
from rolap.request import Text
from rolap.tokens import Token, find, is_keyword, row_changes, split

MOST_CALLS = 100

_TRUTHS = {"true": True, "false": False}
_SIMPLE = re.compile(r"(?P<whole>\d{1,18})|(?P<fraction>\d{1,18}\.\d{1,18})|'(?P<text>[^']*)'", re.ASCII)


class Cte(NamedTuple):
    opening: str  # WITH or WITH RECURSIVE
    tokens: Sequence[Token]
    clause: int  # where its WITH stands


@dataclass(frozen=True)
class Call:
    text: Text
    operator: Operator
    first: int  # its name, among the text's tokens
    last: int  # its closing bracket
    inputs: list[Sequence[Token]]
    options: dict[str, Sequence[Token]]

    def sql_of(self, tokens: Sequence[Token]) -> str:
        return self.text.sql[tokens[0].start : tokens[-1].end]

    def in_scope(self, query: str, at: int | None = None) -> Text:
        """A query that means by itself what it would in the call's place, or at another token."""
        tokens = Text.of(query).tokens
        ctes = _ctes_read(tokens, self.text.tokens, self.first if at is None else at)
        if row_changes(tokens) or any(row_changes(cte.tokens) for cte in ctes):
            raise MiningError(f"{self.operator.name} can't read a query that writes. Run that first.")
        for (opening, _), clause in groupby(ctes, lambda cte: (cte.opening, cte.clause)):
            query = f"{opening} {', '.join([self.sql_of(cte.tokens) for cte in clause][::-1])} FROM ({query})"
        return Text.of(query)

    def random_ctes(self, catalog: Catalog) -> list[Cte]:
        """Those that it reads and that would give other rows if they were run twice. Each is after those it reads."""

        def is_random(cte: Cte) -> bool:
            reach = catalog.reach(cte.tokens)
            is_sample = "tablesample" in reach.words or {"using", "sample"} <= reach.words
            return is_sample or bool(reach.calls & catalog.functions.volatile)

        arguments = self.text.tokens[self.first + 1 : self.last]
        return list(filter(is_random, reversed(_ctes_read(arguments, self.text.tokens, self.first))))

    def query_of(self, cte: Cte) -> Text:
        name = cte.tokens[0]
        return self.in_scope(f"{cte.opening} {self.sql_of(cte.tokens)} FROM {name.text}", self.text.tokens.index(name))

    def with_cte_replaced(self, cte: Cte, query: str) -> Text:
        return Text.of(f"{self.text.sql[: cte.tokens[0].end]} AS ({query}){self.text.sql[cte.tokens[-1].end :]}")

    def replaced_by(self, subquery: str) -> Text:
        sql, tokens, name = self.text.sql, self.text.tokens, self.operator.name
        before, after = tokens[self.first - 1], tokens[self.last + 1 : self.last + 2]
        is_named = any(a.name == name and b.text == "." for a, b in pairwise(tokens))
        has_alias = before.text == ":" or any(t.word == "as" or (t.kind == "word" and not is_keyword(t)) for t in after)
        alias = f" AS {name}" * (is_named and not has_alias)
        start = f"{sql[: before.start]}FROM " if before.word == "call" else sql[: tokens[self.first].start]
        return Text.of(f"{start}({subquery}){alias}{sql[tokens[self.last].end :]}")


def calls_in(text: Text, catalog: Catalog) -> list[Call]:
    """Each call after those inside it and before it, which it may read."""
    calls: list[Call] = []
    for at in text.foreign_calls(catalog):
        name = text.tokens[at].name
        if name in catalog.functions.names and not _is_in_tables_place(text, at, calls, catalog):
            continue
        if name in operators():
            calls.append(_call(text, operators()[name], at))
        elif text.tokens[at - 1].word in ("from", "join") and (near := get_close_matches(name, operators(), 1, 0.8)):
            raise MiningError(f"There is no table function {name}. Did you mean {operators()[near[0]].signature}?")
        if len(calls) > MOST_CALLS:
            raise MiningError(
                f"A statement may call {MOST_CALLS} operators at most. For one on each group, use partition_by."
            )
    return sorted(calls, key=lambda call: call.last)


def plain_value(tokens: Sequence[Token], parameters: Mapping[str, Any]) -> Any:
    """An option's value if it takes no query: a simple constant or parameter, a bare name, or a list of texts."""
    if len(tokens) == 1:
        return _plain_item(tokens[0])
    if len(tokens) == 2 and tokens[0].text == "$":
        value = parameters.get(fold(tokens[1].text))
        return value if type(value) in (bool, int, float) or _is_plain_text(value) else None
    if (tokens[0].text, tokens[-1].text) != ("[", "]"):
        return None
    items = [_plain_item(item[0]) if len(item) == 1 else None for item in split(tokens[1:-1], ",") if item]
    return items if all(isinstance(item, str) for item in items) else None


def with_numbered_parameters(text: Text) -> Text:
    """`$1` for the first `?`, and so on: its parts can then be run apart."""
    sql, marks = text.sql, [token for token in text.tokens if token.text == "?"]
    for number, mark in reversed(list(enumerate(marks, 1))):
        if not sql[mark.end : mark.end + 1].isdigit():
            sql = f"{sql[: mark.start]} ${number} {sql[mark.end :]}"
    return Text.of(sql) if marks else text


def parameters_of(text: Text, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Those that a part of a statement takes. DuckDB refuses to be given more."""
    names = {fold(b.text) for a, b in pairwise(text.tokens) if a.text in ("$", "?")}
    return {name: value for name, value in parameters.items() if name in names}


def _plain_item(token: Token) -> object:
    if simple := _SIMPLE.fullmatch(token.text):
        return int(simple[0]) if simple["whole"] else Decimal(simple[0]) if simple["fraction"] else simple["text"]
    return _TRUTHS.get(token.word, token.spelling) if token.kind == "word" and token.word != "null" else None


def _is_plain_text(value: object) -> bool:
    """Or a list of such. What is not valid Unicode is left for DuckDB to refuse."""
    return all(type(item) is str and item.isprintable() for item in (value if type(value) is list else [value]))


def _is_in_tables_place(text: Text, at: int, outer: Sequence[Call], catalog: Catalog) -> bool:
    """For a name that is a scalar macro's too. DuckDB's parser takes WITH ORDINALITY only after a table."""
    tokens, sql = text.tokens, text.sql
    if tokens[at - 1].word == "call" or any(given[0] is tokens[at] for call in outer for given in call.inputs):
        return True
    end = tokens[_closing(text, at)].end
    try:
        catalog.connection.extract_statements(f"{sql[:end]} WITH ORDINALITY {sql[end:]}")
    except duckdb.ParserException:
        return False
    return True


def _closing(text: Text, at: int) -> int:
    return at + (find(text.tokens[at:], ")") or 0)


def _call(text: Text, operator: Operator, first: int) -> Call:
    last = _closing(text, first)
    inputs: list[Sequence[Token]] = []
    options: dict[str, Sequence[Token]] = {}
    for argument in filter(None, split(text.tokens[first + 2 : last], ",")):
        if len(argument) > 2 and argument[1].text in (":=", "=>", "="):
            if argument[0].name in options:
                raise operator.misuse(f"The option {argument[0].name} is given twice.")
            options[argument[0].name] = argument[2:]
        else:
            inputs.append(argument)
    if len(inputs) != len(operator.inputs) or any(
        given[0].kind == "number" or given[0].text == "[" for given in inputs
    ):
        wanted = " and ".join(f"a table for {name}" for name in operator.inputs) or "no table"
        raise operator.misuse(f"{operator.name} takes {wanted}, and any other argument as name := value.")
    return Call(text, operator, first, last, inputs, options)


def _ctes_read(query: Sequence[Token], tokens: Sequence[Token], at: int) -> list[Cte]:
    """The CTEs that a query would read, directly or not, at a place in a statement. The nearest is first."""
    words, read, depth = {token.name for token in query}, [], 0
    for start in range(at - 1, -1, -1):
        depth = max(0, depth + (tokens[start].text == ")") - (tokens[start].text == "("))
        if depth == 0 and tokens[start].word == "with":
            is_recursive = tokens[start + 1].word == "recursive"
            clause = tokens[start + 1 + is_recursive : at]
            ctes, last = _ctes(clause), split(clause, ",")[-1]
            is_inside = find(last, "as") and len(ctes) == len(split(clause, ",")) - 1
            if is_recursive and is_inside and last[0].name in words:
                raise MiningError(f"An operator can't read {last[0].text} from inside that recursive CTE.")
            for cte in reversed(ctes):
                if cte[0].name in words:
                    read.append(Cte("WITH RECURSIVE" if is_recursive else "WITH", cte, start))
                    words |= {token.name for token in cte}
    return read


def _ctes(tokens: Sequence[Token]) -> list[Sequence[Token]]:
    """Those that are complete in what follows a WITH."""
    ctes = []
    for part in split(tokens, ","):
        body = find(part, "as")
        if body is None or part[1].word not in ("as", "(", "using") or not (length := find(part[body:], ")")):
            break
        ctes.append(part[: body + length + 1])
        if len(ctes[-1]) < len(part):  # the query itself follows
            break
    return ctes
