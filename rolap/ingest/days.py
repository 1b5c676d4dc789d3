"""A calendar dimension: one row a day."""

from datetime import date, datetime

from rolap.errors import LoadError
from rolap.ingest.names import find_name
from rolap.ingest.target import Slot, Target
from rolap.quoting import literal, quote

# Each column's type, and its value for the date `d`.
_COLUMNS = {
    "time_id": ("INTEGER", "year(d) * 10000 + month(d) * 100 + day(d)"),
    "date": ("DATE", "d"),
    "year": ("INTEGER", "year(d)"),
    "quarter": ("INTEGER", "quarter(d)"),
    "month": ("INTEGER", "month(d)"),
    "month_name": ("VARCHAR", "monthname(d)"),
    "day": ("INTEGER", "day(d)"),
    "iso_year": ("INTEGER", "isoyear(d)"),
    "week": ("INTEGER", "week(d)"),
    "weekday": ("INTEGER", "isodow(d)"),
    "weekday_name": ("VARCHAR", "dayname(d)"),
    "is_weekend": ("BOOLEAN", "isodow(d) > 5"),
}

CALENDAR_COLUMNS = [Slot(name, kind) for name, (kind, _) in _COLUMNS.items()]


def insert_days_sql(target: Target, start: date | str, end: date | str) -> str:
    """An INSERT of the days from `start` to `end` that the table lacks, in whichever of the columns it has."""
    first, last = _day(start), _day(end)
    if first > last:
        raise LoadError(f"The calendar would end on {last}, before it starts on {first}.")
    columns = target.columns or CALENDAR_COLUMNS
    values = {slot.name: _COLUMNS[name][1] for slot in columns if (name := find_name(slot.name, _COLUMNS))}
    unknown = [slot.name for slot in columns if slot.name not in values and not slot.has_default]
    day = find_name("date", values)
    if unknown or not day:
        problem = f"can't fill {', '.join(unknown)}" if unknown else "needs the column date"
        raise LoadError(f"A calendar in {target.name} {problem}. Its columns are {', '.join(_COLUMNS)}.")
    series = f"generate_series(DATE {literal(str(first))}, DATE {literal(str(last))}, INTERVAL 1 DAY)"
    return (
        f"INSERT INTO {target.sql} ({', '.join(map(quote, values))}) SELECT {', '.join(values.values())}"
        f" FROM (SELECT unnest({series})::DATE AS d) AS days ANTI JOIN {target.sql} AS stored"
        f" ON stored.{quote(day)} = days.d ORDER BY d"
    )


def _day(value: date | str) -> date:
    if isinstance(value, date):
        return value.date() if isinstance(value, datetime) else value
    try:
        return date.fromisoformat(value)
    except (TypeError, ValueError) as error:
        raise LoadError(f"{value!r} is not a date such as '2026-01-31'.") from error
