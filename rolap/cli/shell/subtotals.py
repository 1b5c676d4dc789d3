"""Telling a subtotal's NULL from a NULL in the data, by asking DuckDB for one more column.

SELECT region, sum(x)                   FROM sales GROUP BY ROLLUP (region)
SELECT region, sum(x), grouping(region) FROM sales GROUP BY ROLLUP (region)
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rolap.explore.grid import TOTAL, Cells, Grid
from rolap.tokens import Token, dotted_name, find, split, tokenize

Tokens = Sequence[Token]

_AFTER_GROUP_BY = ("having", "window", "qualify", "order", "limit", "offset", "fetch", "using", "select")


@dataclass(frozen=True)
class Marked:
    """A query whose last column has a bit for each of the columns `keys`, set where that one is summed over."""

    sql: str
    keys: list[int]

    def label(self, grid: Grid) -> Grid:
        """The user's own columns, with their totals named."""
        return Grid(grid.columns[:-1], grid.numeric[:-1], map(self._label, grid.rows))

    def _label(self, row: Cells) -> Cells:
        *cells, bits = row
        for bit, at in enumerate(reversed(self.keys)):
            if int(bits or 0) >> bit & 1:
                cells[at] = TOTAL
        return cells


def mark(sql: str) -> Marked | None:
    """None unless the outermost SELECT shows subtotals, and one more column can't change its rows."""
    tokens = tokenize(sql)
    select, group = find(tokens, "select"), find(tokens, "group")
    if select is None or group is None or tokens[0].word not in ("select", "from", "with"):
        return None
    if find(tokens, "union", "except", "intersect", "insert", "update", "delete", "merge") is not None:
        return None
    listed, grouped = (
        _clause(tokens[select + 1 :], "from", "where", "group"),
        _clause(tokens[group + 2 :], *_AFTER_GROUP_BY),
    )
    items = list(filter(None, split(listed, ",")))
    if not items or not find([tokens[0], *grouped], "cube", "rollup", "sets") or any(map(_upsets_places, items)):
        return None

    ordered = _clause(tokens[find(tokens, "order") or len(tokens) :][2:], "limit", "offset")
    if any(_names(term[:1]) == [str(len(items) + 1)] for term in split(ordered, ",")):  # an error, and must stay one
        return None

    keys, parts = list(_keys(grouped)), list(map(_without_alias, items))
    # In GROUP BY, a column comes before an alias of the same name.
    others = [_names(key) for key in keys if not any(_same(key, expression) for expression, _ in parts)]
    shown = {}
    for at, (expression, alias) in enumerate(parts):
        if [alias] in others or any(_same(key, expression) or _names(key) == [str(at + 1)] for key in keys):
            shown[at] = sql[expression[0].start : expression[-1].end]
    end = items[-1][-1].end
    return Marked(f"{sql[:end]}, grouping({', '.join(shown.values())}){sql[end:]}", list(shown)) if shown else None


def _clause(tokens: Tokens, *ends: str) -> Tokens:
    return tokens[: find(tokens, *ends)]


def _upsets_places(item: Tokens) -> bool:
    """Whether an item may stand for several columns, or is under a DISTINCT that would see the new one."""
    is_star = item[0].text == "*" or ".*" in "".join(token.text for token in item)
    return is_star or item[0].word == "distinct" or any(token.word in ("columns", "unnest") for token in item)


def _keys(tokens: Tokens) -> Iterator[Tokens]:
    """The expressions of a GROUP BY, however its sets nest."""
    for part in filter(None, split(tokens, ",")):
        opening = find(part, "(")
        head = _names(part[:opening])
        if (
            opening is not None
            and head in ([], ["cube"], ["rollup"], ["grouping", "sets"])
            and find(part, ")") == len(part) - 1
        ):
            yield from _keys(part[opening + 1 : -1])
        else:
            yield part


def _without_alias(item: Tokens) -> tuple[Tokens, str | None]:
    if len(item) > 2 and item[1].text == ":":
        return item[2:], item[0].name
    if len(item) > 2 and item[-2].word == "as":
        return item[:-2], item[-1].name
    follows_a_value = len(item) > 1 and (item[-2].kind != "symbol" or item[-2].text == ")")
    if follows_a_value and item[-1].kind == "word" and item[-1].word not in ("end", "null"):
        return item[:-1], item[-1].name
    return item, None


def _same(one: Tokens, other: Tokens) -> bool:
    """Whether two expressions are spelled alike, or are one column with and without its table."""
    short, long = sorted((one, other), key=len)
    is_column = len(long) == 2 * len(dotted_name(long)) - 1
    return _names(short) == _names(long[-len(short) :] if is_column else long)


def _names(tokens: Tokens) -> list[str | None]:
    return [token.name for token in tokens]
