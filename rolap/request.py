"""One statement's text, taken apart just enough to route it and to find its plan in the cache."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from rolap.catalog import Catalog
from rolap.errors import QueryError
from rolap.quoting import fold
from rolap.tokens import QUERY_STARTS, Token, find, is_keyword, only_counts, outermost, row_changes, split, tokenize

Params = Sequence[Any] | Mapping[str, Any] | None

_LONGEST_CACHED = 20_000
_CLAUSES_OF_TABLES = frozenset(["from", "join", "using", "pivot", "pivot_wider", "unpivot", "pivot_longer", "call"])
_CLAUSES_OF_VALUES = frozenset(["select", "where", "by", "having", "qualify"])
_BEFORE_A_TABLE = _CLAUSES_OF_TABLES | {"lateral", ",", "(", ":"}
_AFTER_A_CTE_NAME = (["as", "("], ["as", "materialized"], ["as", "not"], ["using", "key"])


@dataclass(frozen=True, eq=False)
class Text:
    sql: str
    tokens: Sequence[Token]

    @staticmethod
    def of(sql: str) -> "Text":
        return Text(sql, tokenize(sql))

    @cached_property
    def shape(self) -> str:
        """The text without its literals. Statements that differ only in constants can share a plan."""
        return "\0".join(token.kind if token.is_literal else token.text for token in self.tokens)

    @cached_property
    def literals(self) -> list[str]:
        return [token.text for token in self.tokens if token.is_literal]

    @property
    def inserts_values(self) -> bool:
        """Whether it is an INSERT that reads no table and returns no rows."""
        reads = any(token.word in ("select", "from") for token in self.tokens)
        return self.starts_with("insert") and only_counts(self.tokens) and not reads

    def starts_with(self, *words: str) -> bool:
        return tuple(token.word for token in self.tokens[: len(words)]) == words

    def part(self, start: int, end: int | None = None) -> "Text":
        tokens = self.tokens[start:end]
        return Text.of(self.sql[tokens[0].start : tokens[-1].end] if tokens else "")

    def foreign_calls(self, catalog: Catalog) -> list[int]:
        """Where a function that DuckDB lacks is called in a table's place. It may be a mining operator."""
        tokens = self.tokens
        unknown = (at for at in self._calls if not catalog.functions.may_be_table(tokens[at].name))
        ends = ((at, at + (find(tokens[at:], ")") or 0)) for at in unknown if not is_keyword(tokens[at]))
        return [at for at, end in ends if [token.word for token in tokens[end + 1 : end + 3]] not in _AFTER_A_CTE_NAME]

    @cached_property
    def _calls(self) -> list[int]:
        words = [token.word for token in self.tokens]
        if _CLAUSES_OF_TABLES.isdisjoint(words):
            return []
        calls, takes_tables = [], [False]  # for each bracket that is open
        for at, word in enumerate(words):
            if word == "(":
                if takes_tables[-1] and words[at - 2] in _BEFORE_A_TABLE and self.tokens[at - 1].kind == "word":
                    calls.append(at - 1)
                takes_tables.append(takes_tables[-1])
            elif word == ")" and len(takes_tables) > 1:
                takes_tables.pop()
            elif word in _CLAUSES_OF_TABLES or word in _CLAUSES_OF_VALUES:
                takes_tables[-1] = word in _CLAUSES_OF_TABLES
        return calls

    @cached_property
    def embedded(self) -> "tuple[str, Text, str] | None":
        """The query in CREATE TABLE ... AS, INSERT ... SELECT or COPY (...) TO, with the text before and after it."""
        tokens, end = self.tokens, len(self.tokens)
        if self.starts_with("copy", "("):
            start, end = 2, find(tokens, ")") or 0
        elif self.starts_with("create") and find(tokens[:5], "table") and not find(tokens[:5], "macro", "function"):
            start = (find(tokens, "as") or end) + 1
        elif self.starts_with("insert") and find(tokens, "values", "conflict", "returning") is None:
            bracketed = (at for at, t in outermost(tokens[:-1]) if t.text != "(" or tokens[at + 1].word in QUERY_STARTS)
            start = next((at for at in bracketed if tokens[at].word in QUERY_STARTS), end)
        else:
            return None
        if start >= end or row_changes(tokens[start:end]):
            return None
        return self.sql[: tokens[start].start], self.part(start, end), self.sql[tokens[end - 1].end :]


def statements(script: str) -> tuple[Text, ...]:
    """The statements of a script. A lone one keeps the user's text exactly, so that errors point into it."""
    if not isinstance(script, str):
        raise QueryError(f"SQL must be a string, not {type(script).__name__}.")
    return _cached_statements(script) if len(script) < _LONGEST_CACHED else _statements(script)


def named(params: Params) -> dict[str, Any]:
    """Parameters by the name that follows their `$`; a question mark's is its number."""
    if isinstance(params, Mapping):
        return {fold(str(name)): value for name, value in params.items()}
    if params is not None and (isinstance(params, str | bytes) or not isinstance(params, Sequence)):
        raise QueryError(f"Parameters must be a list or a dict, not {type(params).__name__}.")
    return {str(number): value for number, value in enumerate(params or (), 1)}


def _statements(script: str) -> tuple[Text, ...]:
    try:
        tokens = tokenize(script)
    except (UnicodeError, TypeError) as error:
        raise QueryError("The SQL holds characters that are not valid Unicode.") from error
    parts = [part for part in split(tokens, ";", nested=True) if part]
    if len(parts) == 1 and parts[0][0] is tokens[0]:
        return (Text(script[: parts[0][-1].end], parts[0]),)
    return tuple(Text.of(script[part[0].start : part[-1].end]) for part in parts)


_cached_statements = lru_cache(maxsize=1024)(_statements)
