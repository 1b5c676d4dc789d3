"""Finds the hierarchies of time in a dimension.

Dependencies can't: month 3 belongs to every year. But in date order, a month column keeps its value for about 30
days and a week column for 7, whatever they are called and however they are numbered.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, count, pairwise
from operator import ne

from rolap.ingest.inference.naming import column_names, is_period
from rolap.ingest.inference.tables import Kind, Rows, Table
from rolap.ingest.names import words
from rolap.quoting import quote

SAMPLE_ROWS = 10_000
SAMPLE_DAYS = 2_500  # enough for weeks to straddle several years


@dataclass(frozen=True)
class _Unit:
    names: tuple[str, ...]
    shortest: int  # in days, allowing for retail calendars of whole weeks
    longest: int


_YEAR = _Unit(("year", "yr"), 364, 371)
_HALF = _Unit(("half", "semester"), 181, 189)
_QUARTER = _Unit(("quarter", "qtr"), 84, 98)
_MONTH = _Unit(("month", "period"), 28, 35)
_WEEK = _Unit(("week", "wk"), 7, 7)


@dataclass(frozen=True)
class _Period:
    """A column that counts time in some unit, and the days on which its value changes."""

    column: str
    unit: _Unit
    starts: frozenset[int]


def time_hierarchies(table: Table, key: tuple[str, ...], rows: Rows) -> dict[str, tuple[str, ...]]:
    """A dimension's monthly, weekly and fiscal hierarchies, where it has the columns for them."""
    for date, day in _dates(table, key):
        columns = [
            c for c, kind in table.columns.items() if kind in (Kind.INTEGER, Kind.TEXT) and c not in (date, *key)
        ]
        selected = ", ".join([day, *(f"CAST({quote(column)} AS VARCHAR)" for column in columns)])
        sample = rows(
            f"SELECT {selected} FROM {table.sample(key, SAMPLE_ROWS)} WHERE {day} IS NOT NULL"
            f" QUALIFY dense_rank() OVER (ORDER BY {day}) <= {SAMPLE_DAYS} ORDER BY 1"
        )
        if sample:
            days, *values = zip(*sample, strict=True)
            if found := _arrange(_periods(table, days, dict(zip(columns, values, strict=True))), date):
                return found
    return _by_name(table)


def _dates(table: Table, key: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """The columns that may hold a row's date, each with the SQL for its day number."""
    names = column_names(table)
    typed = [column for column, kind in table.columns.items() if kind is Kind.DATE]
    spelled = [c for c in table.columns if c not in typed and (c in key or names[c].stem in ("date", "day"))]
    for column in [*typed[:3], *spelled]:
        text = f"CAST({quote(column)} AS VARCHAR)"
        date = quote(column) if column in typed else f"try_strptime({text}, ['%Y%m%d', '%Y-%m-%d'])"
        yield column, f"date_diff('day', DATE '1970-01-01', CAST({date} AS DATE))"


def _periods(table: Table, days: Sequence[int], values: dict[str, Sequence[str | None]]) -> list[_Period]:
    """The columns that count time, the best of each unit first: aptly named, numeric, repeating, and brief."""
    ranked = []
    for column, series in values.items():
        changes = list(compress(count(1), map(ne, series, series[1:])))
        runs = [(days[start], days[end - 1]) for start, end in pairwise([0, *changes, len(days)])]
        spellings = {value or "" for value in series}
        for unit in (_WEEK, _MONTH, _QUARTER, _HALF, _YEAR):
            named = any(name in column.lower() for name in unit.names)
            # With no name to go by, ask for days enough to see a pattern.
            is_year = unit is _YEAR and all(len(value) == 4 and value.isdigit() for value in spellings)
            telling = len(days) >= 4 * len(runs) and (len(runs) >= 4 or is_year)
            if (named or telling) and any(spellings) and _lasts(runs, unit):
                width = max(map(len, spellings))  # month 3 rather than 202603
                rank = (not named, table.columns[column] is Kind.TEXT, width, len(column))
                ranked.append((rank, _Period(column, unit, frozenset(run[0] for run in runs))))
                break
    return [period for _, period in sorted(ranked, key=lambda entry: entry[0])]


def _lasts(runs: list[tuple[int, int]], unit: _Unit) -> bool:
    """Whether runs, each a first and a last day, last about a unit. Days may be missing, or a last week short."""
    if len(runs) > 2 * (runs[-1][-1] - runs[0][0]) / unit.shortest + 4:
        return False
    room = [after[0] - before[-1] - 1 for before, after in zip(runs, runs[2:], strict=False)]
    too_long = sum(run[-1] - run[0] >= unit.longest for run in runs)
    too_short = sum(days < unit.shortest for days in room)
    return too_long <= len(runs) // 10 and too_short <= len(room) // 5


def _arrange(periods: list[_Period], date: str) -> dict[str, tuple[str, ...]]:
    fiscal = [period for period in periods if {"fiscal", "fy", "financial"} & set(words(period.column))]
    civil = [period for period in periods if period not in fiscal]
    chains = {
        "monthly": _chain(civil, _MONTH, _QUARTER, _HALF, _YEAR),
        "weekly": _chain(civil, _WEEK, _YEAR),
        "fiscal": _chain(fiscal, _MONTH, _QUARTER, _HALF, _YEAR),
    }
    if not any(period.unit is _WEEK for period in civil):
        del chains["weekly"]
    return {name: (*chain, date) for name, chain in chains.items() if chain}


def _chain(periods: list[_Period], *units: _Unit) -> list[str]:
    """A column for each unit, coarse to fine. Units come fine to coarse, so that each can nest in the next."""
    chain: list[_Period] = []
    for unit in units:
        options = [period for period in periods if period.unit is unit]
        nesting = [period for period in options if not chain or period.starts <= chain[-1].starts]
        # A week that straddles two years still needs one to tell it from the same week of the next.
        chain += (nesting or (options if unit is _YEAR else []))[:1]
    return [period.column for period in reversed(chain)]


def _by_name(table: Table) -> dict[str, tuple[str, ...]]:
    """With no dates to go by, as in a table of months or an empty one, take plain names at their word."""
    names = column_names(table)
    named = {name.stem: column for column, name in names.items() if is_period(name) or name.stem in ("isoyear", "date")}
    week_year = "isoyear" if "isoyear" in named else "year"
    chains = {"monthly": ("year", "quarter", "month"), "weekly": (week_year, "week")}
    return {
        name: tuple(named[stem] for stem in (*stems, "date") if stem in named)
        for name, stems in chains.items()
        if stems[0] in named and any(stem in named for stem in stems[1:])
    }
