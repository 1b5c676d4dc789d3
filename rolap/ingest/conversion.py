"""SQL that turns a source's value into a column's type, or into NULL where that would change what it says.

A plain CAST is too forgiving: it rounds 1.5 to 2, drops the time from a date, and ignores PM and time zones.
"""

import re

from rolap.ingest.feed import Field, Origin
from rolap.ingest.spelling import (
    CLOCK,
    EXPONENT,
    ISO_DATE,
    ORDERS,
    SPACERS,
    ZONE,
    Spelling,
    cleaned,
    formatted_date,
    number_pattern,
)
from rolap.quoting import literal

PADDED = r"0\d{2,}"

_NAMED_DATES = ["%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%d-%B-%Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"]
_NOISE = 1e-15  # the share of a number that a trip through binary floating point may change


def places(kind: str) -> int | None:
    """The decimal places of an exact type of number; None for any other type."""
    if decimal := re.fullmatch(r"DECIMAL\(\d+, ?(\d+)\)", kind):
        return int(decimal[1])
    return 0 if re.fullmatch(r"U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)", kind) else None


def is_number(kind: str) -> bool:
    return places(kind) is not None or kind in ("FLOAT", "DOUBLE")


def is_date(kind: str) -> bool:
    return bool(re.fullmatch(r"DATE|TIMESTAMP[A-Z_ ]*", kind))


def present(field: Field) -> str:
    """The condition that a field has a value."""
    return f"{cleaned(field.sql) if field.type == 'VARCHAR' else field.sql} IS NOT NULL"


def convert(field: Field, kind: str, spelling: Spelling, is_guess: bool) -> str:
    """A type that `is_guess` takes only values that would have led to the same guess: 007 is then no number."""
    value = field.sql
    if field.type != "VARCHAR":
        if is_number(field.type) and is_date(kind):  # 20260131
            return _date(f"{value}::VARCHAR", kind, spelling, is_guess)
        cast = _cast(value, field.type, kind)
        # Dropping a zone reads the clock of this machine's. That is meant only by a --set expression, such as now().
        if field.type == "TIMESTAMP WITH TIME ZONE" and is_date(kind) and "ZONE" not in kind and not field.failed:
            return f"CASE WHEN {value}::TIMESTAMP = {value} AT TIME ZONE 'UTC' THEN {cast} END"
        return cast
    if kind == "VARCHAR":
        return cleaned(value) if field.origin in (Origin.CELL, Origin.NUMBER) else value
    if is_number(kind):
        return _number(value, kind, spelling, is_guess)
    if is_date(kind):
        return _date(value, kind, spelling, is_guess)
    text = cleaned(value)
    if kind == "BOOLEAN" and is_guess:
        return f"CASE lower({text}) WHEN 'true' THEN true WHEN 'false' THEN false END"
    if kind == "TIME":
        twelve_hour = f"try_strptime({text}, ['%I:%M %p', '%I:%M:%S %p'])::TIME"
        return f"CASE WHEN {_matches(text, '[0-9:.]+')} THEN TRY_CAST({text} AS TIME) ELSE {twelve_hour} END"
    return _cast(text, "VARCHAR", kind)


def _cast(value: str, source: str, kind: str) -> str:
    if source == kind:
        return value
    cast = f"TRY(CAST({value} AS {kind}))"
    if source in ("FLOAT", "DOUBLE") and kind == "VARCHAR":  # pandas holds the code 12 as 12.0 in a column with gaps
        return _replaced(cast, r"\.0$", "")
    if source == "DOUBLE" and places(kind) is not None:
        return f"CASE WHEN {_is_close(cast, value)} THEN {cast} END"
    if (item := kind.partition("[")[0]) != kind and places(item) is not None:  # [1.5] is no list of integers
        before, after = (f"TRY_CAST({side}::VARCHAR AS {kind.replace(item, 'DOUBLE')})" for side in (value, cast))
        return f"CASE WHEN {before} = {after} THEN {cast} END"
    if (is_number(source) and (places(kind) is not None or kind == "BOOLEAN")) or (is_date(source) and is_date(kind)):
        return f"CASE WHEN TRY_CAST({cast} AS {source}) = {value} THEN {cast} END"
    return cast


def _number(value: str, kind: str, spelling: Spelling, is_guess: bool) -> str:
    """A cheap test picks out the values that are spelled plainly, which are nearly all."""
    scale, mark = places(kind), spelling.mark
    if scale == 0:
        plain, is_plain = f"TRY_CAST({value} AS {kind})", f"TRY_CAST({value} AS {kind})::VARCHAR = {value}"
    else:
        fraction = rf"([{mark}]\d{{1,{scale or 30}}})?" if mark else ""
        whole = r"-?(0|[1-9]\d{0,14})"
        pointed = f"replace({value}, ',', '.')" if mark == "," else value
        plain = f"TRY_CAST({pointed} AS {kind})"
        is_plain = _matches(value, whole + fraction)
    return f"CASE WHEN {is_plain} THEN {plain} ELSE {_any_number(f'trim({value})', kind, spelling, is_guess)} END"


def _any_number(text: str, kind: str, spelling: Spelling, is_guess: bool) -> str:
    if spelling.currency:
        text = _replaced(text, rf"[ \x{{a0}}]?[{spelling.currency}] ?", "")
    if spelling.is_dressed:
        text = _replaced(text, r"^(?:\((.*)\)|(.*)-|\x{2212}(.*))$", r"-\1\2\3")
    valid = _matches(text, f"[-+]?{number_pattern(spelling.mark, spelling.group)}{EXPONENT}")
    if is_guess:
        is_code = _matches(text, r"[-+]?0\d.*|\+[\d ]{7,}|\d+[eE]\d+|\d{19,}")
        valid += f" AND NOT {is_code}"
    elif places(kind) == 0:  # 07 is July, but 007 is a code
        valid += f" AND NOT {_matches(text, PADDED)}"
    elif places(kind) is None:
        valid += f" OR {_matches(text, '(?i)[-+]?(nan|inf|infinity)')}"
    separators = SPACERS + (spelling.group or "")
    digits = f"replace({_replaced(text, f'[{separators}]', '')}, ',', '.')"
    cast = f"TRY_CAST({digits} AS {kind})"
    if (scale := places(kind)) is not None:
        # In a large number, a whole place is too small for a double to tell from noise.
        is_rounded = _matches(digits, rf"[-+]?\d{{{max(15 - scale, 1)},}}\.\d{{{scale}}}0*[1-9]\d*")
        valid += f" AND NOT {is_rounded} AND {_is_close(cast, f'TRY_CAST({digits} AS DOUBLE)')}"
    return f"CASE WHEN {valid} THEN {cast} END"


def _date(value: str, kind: str, spelling: Spelling, is_guess: bool) -> str:
    text, given = f"trim({value})", spelling.date_format
    wide = "TIMESTAMP" if kind == "DATE" else kind
    readings = [formatted_date(text, [given])] if given else []
    # A spreadsheet's true dates arrive in ISO form, whatever the format of those that were typed as text.
    if takes_iso := not (given and given.startswith("%Y-%d")):
        iso = ISO_DATE + CLOCK + _zones(kind, is_guess)
        readings.append(f"CASE WHEN {_matches(text, iso)} THEN TRY_CAST({_dashed(text)} AS {wide}) END")
    if not given:
        numeric = ["%Y/%m/%d", *([ORDERS[spelling.order]] if spelling.order else [])]
        readings.append(formatted_date(_replaced(text, r"^(\d+)[-.](\d+)[-.]", r"\1/\2/"), numeric))
        readings.append(formatted_date(text, _NAMED_DATES))
        if not is_guess:
            readings.append(f"CASE WHEN strlen({text}) = 8 THEN try_strptime({text}, '%Y%m%d') END")
    moment = f"coalesce({', '.join(f'TRY_CAST({reading} AS {wide})' for reading in readings)})"
    if kind != "DATE":
        return moment
    day = f"list_transform([{moment}], lambda moment: CASE WHEN moment::DATE = moment THEN moment::DATE END)[1]"
    plain = f"TRY_CAST({value} AS DATE)"
    return f"CASE WHEN {plain}::VARCHAR = {value} THEN {plain} ELSE {day} END" if takes_iso else day


def _zones(kind: str, is_guess: bool) -> str:
    """A type without a time zone can take UTC as it is. Any other offset would be dropped."""
    return f"({ZONE})?" if "ZONE" in kind else "" if is_guess else r"( ?(Z|UTC|\+00(:?00)?))?"


def _dashed(text: str) -> str:
    return f"replace(left({text}, 8), '.', '-') || substr({text}, 9)"


def _is_close(exact: str, floating: str) -> str:
    return f"isfinite({floating}) AND abs({exact}::DOUBLE - {floating}) <= {_NOISE} * abs({floating})"


def _matches(text: str, pattern: str) -> str:
    return f"regexp_full_match({text}, {literal(pattern)})"


def _replaced(text: str, pattern: str, replacement: str) -> str:
    return f"regexp_replace({text}, {literal(pattern)}, {literal(replacement)}, 'g')"
