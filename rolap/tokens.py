"""SQL as DuckDB's own tokenizer sees it: enough to split scripts and to tell statements apart without parsing."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import duckdb

from rolap.quoting import fold

QUERY_STARTS = ("select", "from", "with", "pivot", "pivot_wider", "unpivot", "values", "(")
VERBS = ("insert", "update", "delete", "merge", "truncate")
_ODD_SPACES = re.compile("[\u00a0\u2000-\u200f\u202f\u205f\u2060\u3000\ufeff]")
_KINDS = {
    "keyword": "word",
    "identifier": "word",
    "numeric_const": "number",
    "string_const": "string",
    "comment": "comment",
}


class Token(NamedTuple):
    kind: str  # word, symbol, number or string
    text: str
    start: int
    word: str  # the text, in lower case unless it is a literal

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def is_literal(self) -> bool:
        return self.kind in ("number", "string")

    @property
    def spelling(self) -> str:
        """The token without its quotes. DuckDB takes a string for a table's name too."""
        quote = self.text[0]
        return self.text[1:-1].replace(quote * 2, quote) if quote in "\"'" else self.text

    @property
    def name(self) -> str:
        """The token as a name to compare."""
        return fold(self.spelling) if self.text[0] in "\"'" else self.word


def tokenize(sql: str) -> list[Token]:
    """The tokens of `sql`, without its comments."""
    # DuckDB's parser takes a no-break space and its like for a space, but its tokenizer does not.
    sql, original = (sql if sql.isascii() else _ODD_SPACES.sub(" ", sql)), sql
    marks = duckdb.tokenize(sql)
    starts = [start for start, _ in marks]
    if not sql.isascii():
        starts = list(_character_offsets(sql.encode(), starts))
    folded = fold(original)
    tokens = []
    for start, end, (_, mark) in zip(starts, [*starts[1:], len(sql)], marks, strict=False):
        # Hashing an enum and calling Token run in Python, which would double the time of a long list of values.
        kind = _KINDS.get(mark._name_, "symbol")  # type: ignore[attr-defined]
        if kind != "comment" and (text := original[start : start + len(sql[start:end].rstrip())]):
            word = folded[start : start + len(text)] if kind == "word" else text
            tokens.append(tuple.__new__(Token, (kind, text, start, word)))
    return tokens


def is_keyword(token: Token) -> bool:
    return duckdb.tokenize(token.text)[0][1] == duckdb.token_type.keyword


def split(tokens: Sequence[Token], separator: str, *, nested: bool = False) -> list[Sequence[Token]]:
    """The runs of tokens between separators; those inside brackets count only if `nested`."""
    places = enumerate(tokens) if nested else outermost(tokens)
    cuts = [index for index, token in places if token.word == separator]
    return [tokens[start + 1 : end] for start, end in zip([-1, *cuts], [*cuts, len(tokens)], strict=True)]


def outermost(tokens: Sequence[Token]) -> Iterator[tuple[int, Token]]:
    """The tokens outside all brackets, the outer brackets included, with their positions."""
    depth = 0
    for index, token in enumerate(tokens):
        depth -= token.text in (")", "]", "}")
        if depth <= 0:
            yield index, token
        depth += token.text in ("(", "[", "{")


def find(tokens: Sequence[Token], *words: str) -> int | None:
    """Where the first of these words stands outside all brackets."""
    return next((index for index, token in outermost(tokens) if token.word in words), None)


def row_changes(tokens: Sequence[Token]) -> list[int]:
    """Where a change of rows starts: first of all, after a WITH clause, or inside a CTE."""
    return [
        at
        for at, token in enumerate(tokens[:-1])
        if token.word in VERBS and tokens[at + 1].kind != "symbol" and (at == 0 or tokens[at - 1].text in ("(", ")"))
    ]


def may_write(query: Sequence[Token]) -> bool:
    """Whether a CTE changes rows or copies. DuckDB runs such a query when it is only asked for its columns."""
    return bool(row_changes(query)) or any(a.text == "(" and b.word == "copy" for a, b in pairwise(query))


def is_query(tokens: Sequence[Token]) -> bool:
    return tokens[0].word in QUERY_STARTS and not row_changes(tokens)


def only_counts(tokens: Sequence[Token]) -> bool:
    """Whether it changes rows, and returns just their number."""
    return tokens[0].word in VERBS and find(tokens, "returning") is None


def dotted_name(tokens: Sequence[Token]) -> list[str]:
    """The parts of the qualified name that `tokens` start with."""
    parts = [token.name for token in tokens[:1]]
    while len(tokens) > 2 * len(parts) > 0 and tokens[2 * len(parts) - 1].text == ".":
        parts.append(tokens[2 * len(parts)].name)
    return parts


def _character_offsets(encoded: bytes, byte_offsets: list[int]) -> Iterator[int]:
    characters = previous = 0
    for offset in byte_offsets:
        characters += len(encoded[previous:offset].decode())
        previous = offset
        yield characters
