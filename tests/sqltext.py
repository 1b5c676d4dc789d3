"""Just enough scanning of SQL for the oracle, which must not share a parser, or its blind spots, with rolap."""

import re
from collections.abc import Iterator

_TOKEN = re.compile(r"""--[^\n]*|/\*.*?\*/|'[^']*'|"[^"]*"|ORDER\s+BY(?:\s+ALL\b)?|\$?\w+|\S""", re.I | re.S)


def statements(script: str) -> list[str]:
    """The statements of a script, without their semicolons and leading comments."""
    found, start = [], None
    for token, position in _outermost_tokens(script + "\n;"):
        if token != ";":
            start = position if start is None else start
        elif start is not None:
            found.append(script[start:position].strip())
            start = None
    return found


def is_ordered(query: str) -> bool:
    return any(token.startswith("ORDER BY") for token, _ in _outermost_tokens(query))


def with_tie_breakers(query: str, terms: str) -> str:
    """The query with more terms at the end of its outermost ORDER BY. ORDER BY ALL has no ties to break."""
    ordering = False
    for token, position in _outermost_tokens(query):
        if ordering and token in ("LIMIT", "OFFSET", "FETCH", ";"):
            return f"{query[:position]}, {terms} {query[position:]}"
        ordering |= token == "ORDER BY"
    return f"{query}\n, {terms}" if ordering else query


def _outermost_tokens(sql: str) -> Iterator[tuple[str, int]]:
    depth = 0
    for match in _TOKEN.finditer(sql):
        token = " ".join(match[0].upper().split())
        if depth == 0 and not token.startswith(("--", "/*")):
            yield token, match.start()
        depth += (token == "(") - (token == ")")
