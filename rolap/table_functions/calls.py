"""Reading an operator's call out of a statement's tokens, with the CTEs that its arguments can see."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import pairwise
from typing import Any

from rolap.catalog import Catalog
from rolap.errors import MiningError
from rolap.mining.registry import Operator, operators
from rolap.quoting import fold
from rolap.request import Text
from rolap.tokens import Token, find, row_changes, split

_NAMES_ONLY = ("[", "]", ",")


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

    def in_scope(self, query: str) -> Text:
        """A query that means by itself what it would in the call's place."""
        tokens = Text.of(query).tokens
        if row_changes(tokens):
            raise MiningError(f"{self.operator.name} can't read a query that writes. Run that first.")
        words = {token.name for token in tokens}
        for opening, ctes in _visible_ctes(self.text.tokens, self.first):
            used: list[str] = []
            for cte in reversed(ctes):
                if cte[0].name in words:
                    if row_changes(cte):
                        raise MiningError(
                            f"{self.operator.name} can't read {cte[0].text}, which writes. Run that first."
                        )
                    used.insert(0, self.sql_of(cte))
                    words |= {token.name for token in cte}
            if used:
                query = f"{opening} {', '.join(used)} FROM ({query})"
        return Text.of(query)

    def replaced_by(self, subquery: str) -> Text:
        sql, tokens, name = self.text.sql, self.text.tokens, self.operator.name
        is_named = any(a.name == name and b.text == "." for a, b in pairwise(tokens))
        has_alias = [token.name for token in tokens[self.last + 1 : self.last + 2]] in (["as"], [name])
        alias = f" AS {name}" * (is_named and not has_alias)
        return Text.of(f"{sql[: tokens[self.first].start]}({subquery}){alias}{sql[tokens[self.last].end :]}")


def calls_in(text: Text, catalog: Catalog) -> list[Call]:
    """Each call after those inside it and before it, which it may read."""
    calls = []
    for at in text.foreign_calls(catalog):
        name = text.tokens[at].name
        if name in operators():
            calls.append(_call(text, operators()[name], at))
        elif text.tokens[at - 1].word in ("from", "join") and (near := get_close_matches(name, operators(), 1, 0.8)):
            raise MiningError(f"There is no table function {name}. Did you mean {operators()[near[0]].signature}?")
    return sorted(calls, key=lambda call: call.last)


def bare_names(tokens: Sequence[Token]) -> str | list[str] | None:
    """An option's value if it is written without quotes, as `target := defaulted` or `features := [age, gpa]`."""
    words = [token for token in tokens if token.text not in _NAMES_ONLY]
    if any(token.kind != "word" or token.word in ("true", "false", "null") for token in words):
        return None
    if len(tokens) == 1:
        return tokens[0].spelling
    return [word.spelling for word in words] if len(tokens) == 2 * len(words) + 1 and words else None


def with_numbered_parameters(text: Text) -> Text:
    """`$1` for the first `?`, and so on: its parts can then be run apart."""
    sql, marks = text.sql, [token for token in text.tokens if token.text == "?"]
    for number, mark in reversed(list(enumerate(marks, 1))):
        if not sql[mark.end : mark.end + 1].isdigit():
            sql = f"{sql[: mark.start]}${number}{sql[mark.end :]}"
    return Text.of(sql) if marks else text


def parameters_of(text: Text, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Those that a part of a statement takes. DuckDB refuses to be given more."""
    names = {fold(b.text) for a, b in pairwise(text.tokens) if a.text in ("$", "?")}
    return {name: value for name, value in parameters.items() if name in names}


def _call(text: Text, operator: Operator, first: int) -> Call:
    last = first + (find(text.tokens[first:], ")") or 0)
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


def _visible_ctes(tokens: Sequence[Token], at: int) -> list[tuple[str, list[Sequence[Token]]]]:
    """For each WITH around a place, from the inside out: its opening words, and its CTEs that are complete there."""
    clauses, depth = [], 0
    for start in range(at - 1, -1, -1):
        depth = max(0, depth + (tokens[start].text == ")") - (tokens[start].text == "("))
        if depth == 0 and tokens[start].word == "with":
            is_recursive = tokens[start + 1].word == "recursive"
            ctes = _ctes(tokens[start + 1 + is_recursive : at])
            clauses.append(("WITH RECURSIVE" if is_recursive else "WITH", ctes))
    return clauses


def _ctes(tokens: Sequence[Token]) -> list[Sequence[Token]]:
    ctes = []
    for part in split(tokens, ","):
        body = find(part, "as")
        if body is None or part[1].word not in ("as", "(", "using") or not (length := find(part[body:], ")")):
            break
        ctes.append(part[: body + length + 1])
        if len(ctes[-1]) < len(part):  # the query itself follows
            break
    return ctes
