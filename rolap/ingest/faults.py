"""Finding a batch's bad rows and repeated keys, and saying where they are."""

import re
from collections.abc import Sequence
from shlex import quote as shell_quote
from typing import NamedTuple

from rolap.errors import LoadError
from rolap.ingest.batch import Batch, Check, Plan
from rolap.ingest.conversion import PADDED, is_date, is_number, places
from rolap.ingest.feed import LINE, shown
from rolap.ingest.guessing import serial_advice
from rolap.ingest.names import column_list
from rolap.ingest.options import Options
from rolap.ingest.spelling import ZONED
from rolap.ingest.target import Slot, Target
from rolap.quoting import literal, quote
from rolap.store.session import Session

REJECT_COLUMNS = [
    Slot("source", "VARCHAR"),
    Slot("line", "BIGINT"),
    Slot("column_name", "VARCHAR"),
    Slot("value", "VARCHAR"),
    Slot("reason", "VARCHAR"),
    Slot("record", "JSON"),
    Slot("rejected_at", "TIMESTAMP"),
]

_SHOWN = 5
_MISSING = re.compile(r"n/?a|null|none|nan|nil|-+|\?|\\N|#.*", re.IGNORECASE)


class _BadRow(NamedTuple):
    line: int
    check: int
    value: str | None
    reason: str
    total: int  # how many bad rows its batch has


def count_rows(session: Session, batch: Batch) -> tuple[int, int]:
    """How many rows are good, and how many bad."""
    [(rows, bad)] = session.rows(f"SELECT count(*), count(CASE WHEN {batch.is_bad} THEN 1 END) FROM {batch.rows}")
    return rows - bad, bad


def describe_bad_rows(session: Session, batch: Batch, is_new: bool) -> str:
    """The first few, and the options that would deal with the first."""
    return _describe(batch, _bad_rows(session, batch), is_new)


def check_words(session: Session, plan: Plan, is_new: bool) -> None:
    """Report a few words among numbers or dates at once: planning from all rows would not make them fit."""
    for batch in plan.batches:
        found = _bad_rows(session, batch)
        for row in found:
            column = batch.checks[row.check].column
            is_word = row.value is not None and not re.search(r"\d", row.value)
            if not (column and is_word and len(found) == row.total < plan.words_to_turn.get(column.name, 0)):
                return
        if found:
            raise LoadError(_describe(batch, found, is_new))


def _bad_rows(session: Session, batch: Batch) -> list[_BadRow]:
    found = session.rows(
        f"SELECT {LINE}, {_first(batch, [str(at) for at in range(len(batch.checks))])},"
        f" {_first(batch, [check.value for check in batch.checks])},"
        f" {_first(batch, [check.reason for check in batch.checks])}, count(*) OVER ()"
        f" FROM {batch.rows} WHERE {batch.is_bad} ORDER BY 1 LIMIT {_SHOWN}"
    )
    return [_BadRow(*row) for row in found]


def _describe(batch: Batch, found: Sequence[_BadRow], is_new: bool) -> str:
    lines, count = [], found[0].total
    for line, at, value, reason, _ in found:
        column = batch.checks[at].column
        place = batch.feed.place(line) + (f", column {column.name}" if column else "")
        lines.append(f"{place}: {'' if value is None else shown(value) + ' '}{reason[:200]}.")
    if count > len(found):
        lines.append(f"... and {count - len(found):,} more.")
    advice = _advice(batch.checks[found[0].check], found[0].value, is_new)
    return "\n".join([*lines, *advice, "Nothing was loaded. --rejects TABLE loads the good rows and keeps the bad."])


def rejects_sql(batch: Batch) -> str:
    """The bad rows, in the columns of a table of rejects."""
    record = ", ".join(f"{literal(field.name)}, {field.sql}" for field in batch.feed.fields)
    names = [literal(check.column.name) if check.column else "NULL" for check in batch.checks]
    return (
        f"SELECT {literal(batch.feed.name)}, {LINE}, {_first(batch, names)},"
        f" {_first(batch, [check.value for check in batch.checks])},"
        f" {_first(batch, [check.reason for check in batch.checks])}, json_object({record}), now() AT TIME ZONE 'UTC'"
        f" FROM {batch.rows} WHERE {batch.is_bad}"
    )


def check_unique(session: Session, batch: Batch, has_bad: bool, target: Target, key: Sequence[str]) -> None:
    """Two rows for one key leave it open which is right."""
    rows = batch.keys(key, has_bad)
    if target.columns:  # the union takes on the table's collations
        rows = f"SELECT 0 AS {LINE}, {column_list(key)} FROM {target.sql} WHERE false UNION ALL {rows}"
    for first, last, *values in session.rows(
        f"SELECT min({LINE}), max({LINE}), {_as_text(key)} FROM ({rows})"
        f" GROUP BY {column_list(key)} HAVING count(*) > 1 ORDER BY 1 LIMIT 1"
    ):
        raise LoadError(
            f"{batch.feed.name}, {batch.feed.unit}s {first} and {last} have the same key, {_key(key, values)}. "
            "Nothing was loaded."
        )


def check_keys_are_new(session: Session, batch: Batch, has_bad: bool, target: Target) -> None:
    key = target.primary_key
    for line, *values in session.rows(
        f"SELECT {LINE}, {_as_text(key)} FROM ({batch.keys(key, has_bad)}) AS incoming"
        f" SEMI JOIN {target.sql} USING ({column_list(key)}) ORDER BY 1 LIMIT 1"
    ):
        raise LoadError(
            f"{batch.feed.place(line)}: {target.name} already has a row with {_key(key, values)}. "
            "Nothing was loaded. --mode upsert replaces such rows."
        )


def check_upsert(
    session: Session, batch: Batch, has_bad: bool, target: Target, key: Sequence[str], options: Options
) -> None:
    """With too short a key, one new row would take the place of many."""
    check_unique(session, batch, has_bad, target, key)
    if not target.columns or options.force or set(key) == set(target.primary_key):
        return
    for rows, *values in session.rows(
        f"SELECT count(*), {_as_text(key)} FROM {target.sql} AS stored"
        f" SEMI JOIN ({batch.keys(key, has_bad)}) AS incoming USING ({column_list(key)})"
        f" GROUP BY {column_list(key)} HAVING count(*) > 1 ORDER BY ALL DESC LIMIT 1"
    ):
        raise LoadError(
            f"{target.name} has {rows:,} rows with {_key(key, values)}, and one row of {batch.feed.name} would "
            "replace them all. Add columns to --key, or give --force if that is what you want."
        )


def _first(batch: Batch, values: Sequence[str]) -> str:
    """SQL for the value that goes with the first check that a row fails."""
    cases = (f"WHEN {check.condition} THEN {value}" for check, value in zip(batch.checks, values, strict=True))
    return f"CASE {' '.join(cases)} END"


def _as_text(key: Sequence[str]) -> str:
    return ", ".join(f"{quote(name)}::VARCHAR" for name in key)


def _key(key: Sequence[str], values: Sequence[str]) -> str:
    return " and ".join(f"{name} {shown(value)}" for name, value in zip(key, values, strict=True))


def _advice(check: Check, value: str | None, is_new: bool) -> list[str]:
    column = check.column
    if column is None or value is None:
        return []
    value, advice = value.strip(), []
    cast = f"To allow that, give --set {shell_quote(f'{column.name}={quote(column.name)}::{column.type}')}."
    if _MISSING.fullmatch(value):
        advice.append(f"If that means no value, give --null {shell_quote(value)}.")
    elif is_date(column.type) and re.fullmatch(r"\d{5}", value):
        advice.append(serial_advice(column.name))
    elif is_date(column.type) and (re.search(ZONED, value) or (":" in value and column.type == "DATE")):
        advice.append(f"The type would drop its time or zone. {cast}")
    elif places(column.type) == 0 and re.fullmatch(PADDED, value):
        advice.append(f"The type would drop its leading zeros, which a VARCHAR column keeps. {cast}")
    elif is_date(column.type):
        advice.append("If it is a date, give its --date-format, such as %d/%m/%Y.")
    elif places(column.type) is not None and re.fullmatch(r"-?[\d.,]+", value):
        advice.append(
            "Numbers are never rounded or cut to fit. Widen the column, round with --set, or check --decimal."
        )
    elif is_number(column.type):
        advice.append("--set COLUMN=SQL can clean such values.")
    if is_new:
        advice.append(f"To keep the column as text, give --type {shell_quote(f'{column.name}=VARCHAR')}.")
    return [" ".join(advice)] if advice else []
