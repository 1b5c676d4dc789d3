"""Rows of totals among a grid's rows. One would double every sum, and looks like data in all but its label.

"Total" is label enough. "West total" could be a name, as "Colgate Total" is, so it takes a second sign: a blank where
other rows have a value, or a number that is the sum of other rows.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from functools import partial
from itertools import takewhile, zip_longest
from operator import eq

import duckdb

from rolap.errors import LoadError
from rolap.ingest.feed import LINE, Feed, shown
from rolap.ingest.layout import HEAD, VALUE, Row
from rolap.quoting import literal

TAIL = 5
"""How many of the last rows are searched for totals."""

_TOTAL = re.compile(
    r"((grand |sub-? ?)?totals?|totale|totaal|total général|sum|summe|gesamt(summe|ergebnis)?|итого|合计|合計)\s*:?",
    re.IGNORECASE,
)
_TOTAL_OF = re.compile(r"(grand |sub-? ?)?totals?\b.*|.+ ((sub-?)?total|ergebnis)", re.IGNORECASE)
_SELDOM = 0.1
_IN_TOTALS = ("ota", "OTA", "Sum", "SUM", "rgebnis", "RGEBNIS", "Gesamt", "того", "合")
_TOTAL_WORD = r"(?i)\s*\b(grand |sub-? ?)?(totals?|ergebnis)\b[\s:]*"
_AT_AN_EDGE = r"(?i)(total|ergebnis) *([^\w ]|$)|(^|[^\w ]) *(grand |sub-? ?)?totals?\b"
_IN_LABELS = ("otal", "OTAL", "rgebnis", "RGEBNIS")
_BY_CHANCE = 10  # below this, as in 1 + 2 = 3, a sum proves little
_MOST_SUBTOTALS = 100  # under one total

_Sums = Sequence[Decimal]  # a count of rows, then a sum for each column


def check_totals(source: str, unit: str, top: Sequence[Row], last: Sequence[Row]) -> None:
    """`top` are the first rows of data, and `last` the last few that aren't blank, the very last first."""
    is_labelled = all(row.cells[0].strip() for row in top[:-1] if row.filled)
    is_total = partial(_is_total, seldom_blank(top))
    for count, row in enumerate(last, 1):
        if is_total(row) or (count == 1 < len(top) and is_labelled and _is_bare_total(row)):
            raise LoadError(
                f"{source} has what looks like a row of totals at its end: {shown(', '.join(row.filled))}. "
                f"Give --footer {count} to leave it out, or --footer 0 to load it."
            )
    for row in filter(is_total, top):
        raise LoadError(
            f"{source}, {unit} {row.line} looks like a row of totals: {shown(', '.join(row.filled))}. "
            "Remove such rows, or give --footer 0 to load them."
        )


def seldom_blank(top: Sequence[Row]) -> list[int]:
    """The columns that ordinary rows fill. "North Total" leaves one of them blank, and "Colgate Total" does not."""
    rows = [row.cells for row in top[:HEAD] if row.filled[1:] and not _TOTAL_OF.fullmatch(row.filled[0])]
    blanks = (sum(not cell.strip() for cell in column) for column in zip_longest(*rows, fillvalue=""))
    return [at for at, count in enumerate(blanks) if count <= _SELDOM * len(rows)]


def total_sql(feed: Feed, typed: Collection[str]) -> str | None:
    """`_is_total` as SQL, if the feed's text may have one. The cells that are `typed` hold numbers or dates."""
    cells = [field.sql for field in feed.fields]
    if len(cells) <= max(1, len(typed)) or not (found := feed.search(_IN_TOTALS)):
        return None
    has_gap = " OR ".join(f"trim(concat({cell})) = ''" for cell in feed.seldom_blank) or "false"
    texts = f"list_filter([{', '.join(f'{cell}::VARCHAR' for cell in cells)}], lambda cell: trim(cell) <> '')"
    label = f"trim({texts}[1])"
    is_label = f"{_matches(label, _TOTAL)} OR ({_matches(label, _TOTAL_OF)} AND ({has_gap}))"
    are_values = f"list_bool_and([regexp_matches(trim(cell), {literal('^' + VALUE.pattern)}) FOR cell IN {texts}[2:]])"
    # Almost every row is spared that: it starts with a number or a date, or its first text lacks these letters.
    has_label = " AND ".join(f"{cell} IS NULL" for cell in takewhile(typed.__contains__, cells)) or "true"
    # DuckDB reads an empty field as NULL.
    first = f"coalesce({', '.join(cell for cell in cells if cell not in typed)})"
    may_be = " OR ".join(f"contains({first}, {literal(letters)})" for letters in sorted(found))
    return f"CASE WHEN NOT ({has_label}) THEN false WHEN {may_be} THEN ({is_label}) AND {are_values} END"


def _matches(text: str, pattern: re.Pattern[str]) -> str:
    return f"regexp_full_match({text}, {literal(pattern.pattern)}, 'i')"


def _is_total(needed: Collection[int], row: Row) -> bool:
    label, *rest = row.filled or [""]
    gaps = (at for at, cell in enumerate(row.cells) if not cell.strip())
    is_label = _TOTAL.fullmatch(label) or (_TOTAL_OF.fullmatch(label) and any(at in needed for at in gaps))
    return bool(is_label and rest and all(map(VALUE.match, rest)))


def _is_bare_total(row: Row) -> bool:
    is_sparse = not row.cells[0].strip() and 2 * len(row.filled) <= len(row.cells)
    return is_sparse and all(map(VALUE.fullmatch, row.filled))


def mentions_totals(feed: Feed) -> bool:
    """Whether a cell may start or end like a total's label. Each search is slower and stricter than the last."""
    return all(map(feed.search, [_IN_TOTALS, _IN_LABELS, (_AT_AN_EDGE,)]))


def find_sums(
    rows: str, texts: Sequence[str], numbers: Sequence[str], connection: duckdb.DuckDBPyConnection
) -> list[int]:
    """The lines that are labelled like totals in one of `texts`, and add up other rows in one of `numbers`.

    Those are the rows since an earlier total or the top, or the rows that the label names.
    """
    cells = f"[{', '.join(texts)}]"
    labels = (f"CASE WHEN {_matches(f'trim({text})', _TOTAL_OF)} THEN trim({text}) END" for text in texts)
    label = f"coalesce({', '.join(labels)})"
    amounts = [f"coalesce(TRY_CAST({number} AS DECIMAL(30,6)), 0)" for number in numbers]
    running = ", ".join(f"sum({amount}) OVER above" for amount in amounts)
    labelled = connection.execute(
        f"SELECT {LINE}, {label}, [1, {', '.join(amounts)}], [count(*) OVER above, {running}] FROM {rows}"
        f" WINDOW above AS (ROWS UNBOUNDED PRECEDING) QUALIFY {label} IS NOT NULL ORDER BY 1"
    ).fetchall()
    if not labelled:
        return []
    subjects = {name: re.sub(_TOTAL_WORD, "", name) for _, name, _, _ in labelled}
    named = dict(
        connection.execute(
            f"SELECT rolap_values, [count(*), {', '.join(f'sum({amount})' for amount in amounts)}]"
            f" FROM (SELECT *, trim(unnest({cells})) AS rolap_values FROM {rows} WHERE {label} IS NULL)"
            " WHERE rolap_values IN (SELECT unnest(?)) GROUP BY 1",
            [list(subjects.values())],
        ).fetchall()
    )
    return _adding_up(labelled, {name: named.get(subject) for name, subject in subjects.items()})


def _adding_up(labelled: Sequence[tuple[int, str, _Sums, _Sums]], named: Mapping[str, _Sums | None]) -> list[int]:
    """Each row has its line, its label, its own numbers, and the sums of all rows down to itself."""
    in_totals: _Sums = [Decimal(0)] * len(labelled[0][2])
    starts, found = [in_totals], {}
    for line, label, own, running in labelled:
        above = _less(_less(running, own), in_totals)
        wanted = _less(above, own)[1:]  # where a span that it adds up would start
        near = (start for start in (starts[0], *starts[-_MOST_SUBTOTALS:]) if any(map(eq, start[1:], wanted)))
        spans = [_less(above, start) for start in near]
        sizes = [span[0] for span in spans if _is_sum(own, span)]
        if (group := named[label]) and (_is_sum(own, group) or _is_small_sum(own, group)):
            sizes.append(group[0])
        if sizes:
            found[line] = label, max(sizes)
            in_totals = _less(running, above)
            starts.append(above)
    # A name adds up only now and then. And "Colgate Total" may well cost as much as the one "Colgate" above it.
    times, sums = Counter(row[1] for row in labelled), Counter(label for label, _ in found.values())
    kept = {line: size for line, (label, size) in found.items() if 2 * sums[label] > times[label]}
    return list(kept) if max(kept.values(), default=0) > 1 else []


def _is_sum(own: _Sums, span: _Sums) -> bool:
    """Years and averages don't add up, so one column will do. But any row may share a number with one other row."""
    if span[0] == 1:
        return list(own) == list(span)
    return any(mine == theirs and abs(mine) > _BY_CHANCE for mine, theirs in zip(own[1:], span[1:], strict=True))


def _is_small_sum(own: _Sums, group: _Sums) -> bool:
    """It counts if no other column speaks against it: each has the sum too, or the mean, as a year has."""
    pairs = list(zip(own[1:], group[1:], strict=True))
    adds_up = any(mine == theirs != 0 for mine, theirs in pairs)
    return adds_up and all(theirs in (mine, mine * group[0]) for mine, theirs in pairs)


def _less(sums: _Sums, others: _Sums) -> _Sums:
    return [mine - theirs for mine, theirs in zip(sums, others, strict=True)]
