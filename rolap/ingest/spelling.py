"""How a file spells its numbers and dates, as far as its own values settle it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import duckdb

from rolap.errors import LoadError
from rolap.ingest.feed import FLAW, LINE, Feed, Field, Origin, shown
from rolap.ingest.options import Options
from rolap.quoting import literal

CURRENCY = "[$€£¥₹]"
SPACERS = " \u00a0\u202f\u2009'\u2019"
EXPONENT = r"([eE][-+]?\d+)?"
CLOCK = r"([ T]\d\d?:\d\d(:\d\d(\.\d+)?)?)?"
ZONE = r" ?(Z|UTC|[-+]\d\d(:?\d\d)?)"
ZONED = rf":[\d.]+{ZONE}$"
ISO_DATE = r"\d{4}[-/.]\d\d?[-/.]\d\d?"

_TIME = rf"{CLOCK}( ?[AaPp][Mm])?"
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]*"
_SMALL, _LARGE, _YEAR = "(0?[1-9]|1[0-2])", "(1[3-9]|2[0-9]|3[01])", r"[-/.]\d{4}" + _TIME

Order = Literal["day first", "month first"]
ORDERS: dict[Order, str] = {"day first": "%d/%m/%Y", "month first": "%m/%d/%Y"}

NUMBERS = frozenset(["whole", "spaced", "point", "comma", "point?", "comma?", "exponent"])
DATES = frozenset(["iso", "named", "formatted", "day first", "month first", "either first", "short year"])


def number_pattern(mark: str | None, group: str | None) -> str:
    """Unsigned numbers with this decimal mark. Thousands may be set apart by `group`, by spaces or by apostrophes."""
    wholes = [r"\d+", rf"[1-9]\d{{0,2}}([{SPACERS}]\d{{3}})+"]
    if group:
        wholes += [rf"[1-9]\d{{0,2}}([{group}]\d{{3}})+", rf"[1-9]\d?([{group}]\d\d)+[{group}]\d{{3}}"]  # and lakhs
    whole = f"({'|'.join(wholes)})"
    return rf"({whole}([{mark}]\d*)?|[{mark}]\d+)" if mark else whole


# The first pattern that a value matches is its form. Those of numbers see it without its sign and currency.
_DATE_FORMS = {
    "iso": f"{ISO_DATE}{_TIME}({ZONE})?",
    "day first": f"{_LARGE}[-/.]{_SMALL}{_YEAR}",
    "month first": f"{_SMALL}[-/.]{_LARGE}{_YEAR}",
    "either first": f"{_SMALL}[-/.]{_SMALL}{_YEAR}",
    "named": rf"(\d\d?[ -]{_MONTH}[ -]|{_MONTH} \d\d?,? )\d{{4}}{_TIME}",
    "short year": rf"(\d\d?/\d\d?/|[0-3]\d\.[01]\d\.|\d\d?[ -]{_MONTH}[ -])\d\d{_TIME}",
}
_NUMBER_FORMS = {
    "code": r"0\d+([.,]\d+)?|\d{19,}",
    "whole": r"\d+",
    "text": r"\d{1,3}(\.\d{3}){3}|\d+[.,]",  # an IP address, or an item of a list
    "spaced": number_pattern(None, None),
    "point?": r"[1-9]\d{0,2}\.\d{3}",
    "comma?": r"[1-9]\d{0,2},\d{3}",
    "point": number_pattern(".", ","),
    "comma": number_pattern(",", "."),
    "exponent": r"\d+([.,]\d+[eE][-+]?|[eE][-+])\d+",  # 12E3 is more likely a code
}


class Tally(NamedTuple):
    """The values of one form in one column."""

    form: str
    rows: int
    line: int
    example: str
    digits: int  # the most that are significant
    places: int  # the most after the last mark
    has_fraction: bool
    currency: str | None
    is_dressed: bool  # a currency, brackets, or a minus sign that SQL doesn't know
    has_time: bool
    has_zone: bool


@dataclass(frozen=True)
class Spelling:
    """What is None was not settled, and a value that would need it doesn't parse."""

    mark: str | None = None
    group: str | None = None
    currency: str | None = None
    is_dressed: bool = False
    order: Order | None = None
    date_format: str | None = None


def cleaned(sql: str) -> str:
    return f"nullif(trim({sql}), '')"


def formatted_date(text: str, formats: Sequence[str]) -> str:
    """SQL for a timestamp in one of the formats, with or without a time. `%Y` must not take 26 for the year 26."""
    times = ["", " %H:%M:%S", " %H:%M", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p", "T%H:%M:%S"]
    patterns = [date + time for date in formats for time in (times if "%M" not in date else [""])]
    parsed = f"try_strptime({text}, [{', '.join(map(literal, patterns))}])"
    return f"CASE WHEN year({parsed}) >= 1000 THEN {parsed} END"


def survey(
    feed: Feed, fields: Sequence[Field], options: Options, connection: duckdb.DuckDBPyConnection, limit: int | None
) -> dict[Field, list[Tally]]:
    """The forms that each field's values take in the first `limit` rows, in order of first appearance."""
    tallies: dict[Field, list[Tally]] = {field: [] for field in fields}
    if not fields:
        return tallies
    rows = f"FROM {feed.rows} WHERE {FLAW} IS NULL" + (f" LIMIT {limit}" if limit else "")
    values = ", ".join(f"trim({field.sql})" for field in fields)
    given = (
        f"WHEN {formatted_date('v', [options.date_format])} NOT NULL THEN 'formatted'" if options.date_format else ""
    )
    whole = "" if given else r"-?[1-9]\d{0,17}|0"  # with a format, 20260131 may be a date
    fraction = "" if given else r"-?\d+[.,]\d+"
    found = connection.execute(
        rf"""
        WITH cells AS (
            SELECT unnest(range({len(fields)})) AS field, unnest([{values}]) AS v, {LINE} AS line FROM ({rows})
        ), alike AS (  -- the patterns are slow, so only one of the values that are alike to them meets them
            SELECT field, is_whole, count(*) AS times, min(line) AS first_line, arg_min(v, line) AS example
            FROM (SELECT *, regexp_full_match(v, {literal(whole)}) AS is_whole FROM cells WHERE v <> '')
            GROUP BY field, is_whole, strlen(v), CASE WHEN is_whole THEN NULL
                WHEN regexp_full_match(v, {literal(fraction)}) THEN translate(v, '23456789', '11111111') ELSE v END
        ), bared AS (
            SELECT field, is_whole, times, first_line AS line, example AS v, {_bare("example")} AS n FROM alike
        ), formed AS (
            SELECT *, CASE {given} WHEN is_whole THEN 'whole'
                WHEN lower(v) IN ('true', 'false') THEN 'boolean' WHEN NOT regexp_matches(v, '\d') THEN 'text'
                WHEN regexp_full_match(v, '\+[\d ]{{7,}}') THEN 'code'
                {_cases("v", _DATE_FORMS)} {_cases("n", _NUMBER_FORMS)} ELSE 'text' END AS form,
                regexp_extract(n, '[.,](\d+)$', 1) AS fraction
            FROM bared
        )
        SELECT field, form, sum(times), min(line), arg_min(v, line),
            max(strlen(regexp_replace(n, '^[0.,]+|\D', '', 'g'))),
            max(strlen(fraction)), bool_or(fraction <> repeat('0', strlen(fraction))),
            min(CASE WHEN n <> v THEN nullif(regexp_extract(v, {literal(CURRENCY)}), '') END),
            bool_or(v NOT IN (n, '-' || n, '+' || n)), bool_or(contains(v, ':')),
            bool_or(CASE WHEN form = 'iso' THEN regexp_matches(v, {literal(ZONED)}) ELSE false END)
        FROM formed GROUP BY ALL ORDER BY min(line)
        """
    ).fetchall()
    for at, *tally in found:
        tallies[fields[at]].append(Tally(*tally))
    return tallies


def settle(
    feed: Feed,
    tallies: Mapping[Field, Sequence[Tally]],
    numbers: Collection[Field],
    dates: Collection[Field],
    options: Options,
) -> dict[Field, Spelling]:
    """A column's own values decide. Failing that, the file's other columns do, if they agree."""
    spelled = [tally for field in numbers if field.origin is not Origin.NUMBER for tally in tallies[field]]
    dated = [tally for field in dates for tally in tallies[field]]
    spellings = {field: _number_spelling(feed, field, tallies[field], spelled, options) for field in numbers}
    return spellings | {field: _date_spelling(feed, field, tallies[field], dated, options) for field in dates}


def cite(feed: Feed, field: Field, tally: Tally) -> str:
    return f"{feed.place(tally.line)}, column {field.name}: {shown(tally.example)}"


def _bare(text: str) -> str:
    """SQL for a number without what may stand around its digits."""
    before, after = rf"\(?[-+\x{{2212}}]?({CURRENCY} ?)?-?", rf"([ \x{{a0}}]?{CURRENCY})?[-)]?"
    return f"regexp_replace({text}, {literal(f'^{before}|{after}$')}, '', 'g')"


def _cases(text: str, forms: Mapping[str, str]) -> str:
    return " ".join(f"WHEN regexp_full_match({text}, {literal(rule)}) THEN '{form}'" for form, rule in forms.items())


def _number_spelling(
    feed: Feed, field: Field, own: Sequence[Tally], all_columns: Sequence[Tally], options: Options
) -> Spelling:
    numbers = [tally for tally in own if tally.form in NUMBERS or tally.form == "code"]
    doubtful = [tally for tally in own if tally.form in ("point?", "comma?")]
    mark = options.decimal if field.origin is not Origin.NUMBER else "."
    if not mark:
        marks, elsewhere = _marks(own), _marks(all_columns)
        if len(marks) == 1 or (marks and not doubtful):
            mark = marks[0]  # values with the other mark are bad ones
        elif len(elsewhere) == 1 and feed.usual_mark in (None, elsewhere[0]):
            mark = elsewhere[0]
        elif unsure := [t for t in doubtful if t.form == "comma?" or not feed.usual_mark or "," in elsewhere]:
            raise LoadError(
                f"{cite(feed, field, unsure[0])} may have a decimal mark or a thousands separator, and the file "
                "doesn't settle which. Name the decimal mark: --decimal . or --decimal ,"
            )
    is_proven = mark and (field.origin is not Origin.NUMBER or options.decimal == "." or "." in _marks(own))
    return Spelling(
        mark or feed.usual_mark,
        {".": ",", ",": "."}[mark] if mark and is_proven else None,
        next((tally.currency for tally in numbers if tally.currency), None),
        any(tally.is_dressed for tally in numbers),
    )


def _marks(tallies: Sequence[Tally]) -> list[str]:
    """The decimal marks that some value proves, the commoner first."""
    rows = {".": 0, ",": 0}
    for tally in tallies:
        if tally.form in ("point", "comma", "exponent"):
            is_comma = tally.form == "comma" or (tally.form == "exponent" and "," in tally.example)
            rows["," if is_comma else "."] += tally.rows
    return sorted((mark for mark in rows if rows[mark]), key=lambda mark: -rows[mark])


def _date_spelling(
    feed: Feed, field: Field, own: Sequence[Tally], all_columns: Sequence[Tally], options: Options
) -> Spelling:
    if options.date_format:
        return Spelling(date_format=options.date_format)
    forms = {tally.form: tally for tally in own}
    if short := forms.get("short year"):
        raise LoadError(
            f"{cite(feed, field, short)} has no four-digit year, so its parts could be in any order. "
            "Give a --date-format, such as %d/%m/%y or %m/%d/%y."
        )
    if len(_orders(own)) > 1:
        other = forms["month first"]
        raise LoadError(
            f"{cite(feed, field, forms['day first'])} has the day first, but {shown(other.example)} on {feed.unit} "
            f"{other.line} has the month first. Correct one, or say which is right with --date-format."
        )
    orders = _orders(own) or _orders(all_columns)
    if len(orders) != 1 and (either := forms.get("either first")):
        between = next(letter for letter in either.example if not letter.isdigit())
        choices = " or ".join(f"--date-format {form.replace('/', between)}" for form in ORDERS.values())
        raise LoadError(
            f"{cite(feed, field, either)} may have the day or the month first, and the file doesn't settle which. "
            f"Give {choices}."
        )
    return Spelling(order=orders[0] if len(orders) == 1 else None)


def _orders(tallies: Sequence[Tally]) -> list[Order]:
    return [order for order in ORDERS if any(tally.form == order for tally in tallies)]
