"""The types of a new table's columns, from the forms that their values take."""

import re
from collections.abc import Sequence
from typing import Literal

from rolap.ingest.feed import Field, Origin
from rolap.ingest.names import words
from rolap.ingest.spelling import DATES, NUMBERS, Spelling, Tally

Family = Literal["number", "date", "boolean", "text"]

# A key is a number if it looks like a whole one. A code is text even then: the next file may have 01234.
_KEY_WORDS = frozenset({"id", "key", "code", "no", "nr", "number", "ref", "version", "account"})
_CODE_WORDS = frozenset({"zip", "zipcode", "postal", "postcode", "plz", "phone", "fax", "ean", "upc", "isbn"})
_WITH_UNIT = re.compile(r"[-+]?\d[\d,. ]*\s?([%°]|[^\W\d]{1,3})|[A-Z]{3} ?[-+]?\d[\d ]*[.,]\d\d")
MOST_PLACES = 6  # more than money has
_DOUBLE_DIGITS = 17
_SERIAL_DAYS = range(20_000, 60_000)


def family(field: Field, tallies: Sequence[Tally]) -> Family:
    """What most values are. The others then count as bad, since one `n/a` should not make text of all the amounts."""
    rows = sum(tally.rows for tally in tallies)
    forms = {tally.form for tally in tallies}
    if 2 * sum(tally.rows for tally in tallies if tally.form in DATES) > rows:
        return "date"
    if field.origin is Origin.STRING or "code" in forms:
        return "text"
    if forms == {"boolean"}:
        return "boolean"
    if _is_code(field) or (is_key(field) and not all(map(_is_whole, tallies))):
        return "text"
    return "number" if 2 * sum(tally.rows for tally in tallies if tally.form in NUMBERS) > rows else "text"


def words_to_turn(field: Field, tallies: Sequence[Tally]) -> int:
    """How many more values without a digit would make text of a column of numbers or dates."""
    most = max(sum(tally.rows for tally in tallies if tally.form in forms) for forms in (NUMBERS, DATES))
    return 1 if is_key(field) else 2 * most - sum(tally.rows for tally in tallies)


def number_type(field: Field, seen: Sequence[tuple[Tally, Spelling]]) -> str:
    """Amounts get an exact type, with room for cents and for larger amounts to come."""
    numbers = [(tally, _places(tally, spelling)) for tally, spelling in seen if tally.form in NUMBERS]
    scale, digits = max(places for _, places in numbers), max(tally.digits for tally, _ in numbers)
    if any(tally.form == "exponent" for tally, _ in numbers) or (scale > MOST_PLACES and digits <= _DOUBLE_DIGITS):
        return "DOUBLE"
    if not scale or is_key(field):
        return "BIGINT"
    scale = max(scale, 2)
    return f"DECIMAL({18 if digits + scale <= 18 else 38},{scale})" if scale <= 20 else "DOUBLE"


def date_type(tallies: Sequence[Tally]) -> str:
    dates = [tally for tally in tallies if tally.form in DATES]
    if any(tally.has_zone for tally in dates):
        return "TIMESTAMP WITH TIME ZONE"
    return "TIMESTAMP" if any(tally.has_time for tally in dates) else "DATE"


def doubt(field: Field, kind: str, tallies: Sequence[Tally]) -> tuple[Tally, str] | None:
    """A value that suggests that the type is not what the user expects, and the rest of a sentence about it."""
    forms = {tally.form: tally for tally in tallies}
    if kind == "VARCHAR" and field.origin is not Origin.STRING and (text := forms.get("text")):
        is_code = "code" in forms or _is_code(field) or is_key(field)
        if not is_code and (forms.keys() & (NUMBERS | DATES) or _WITH_UNIT.fullmatch(text.example)):
            return text, "is no number or date, so the column is text. --set can convert it."
    if kind == "VARCHAR" and field.origin is Origin.STRING and "point" in forms and forms.keys() <= NUMBERS:
        return forms["point"], "is in quotes, so the column is text. --type names another type."
    is_dated = kind == "BIGINT" and words(field.name)[-1:] in (("date",), ("day",)) and "whole" in forms
    if is_dated and forms["whole"].example.isdigit() and int(forms["whole"].example) in _SERIAL_DAYS:
        return forms["whole"], f"was loaded as a number. {serial_advice(field.name)}"
    return None


def serial_advice(name: str) -> str:
    return f"""If it counts a spreadsheet's days, give --set "{name}=DATE '1899-12-30' + {name}::INT"."""


def is_key(field: Field) -> bool:
    return not _KEY_WORDS.isdisjoint(words(field.name)[-1:])


def _is_code(field: Field) -> bool:
    """Such as `zip`, `postal_code` and `phone_number`, but not `phone_sales`."""
    return not _CODE_WORDS.isdisjoint([word for word in words(field.name) if word not in ("code", "number")][-1:])


def _is_whole(tally: Tally) -> bool:
    """pandas writes 12.0 for 12 in a column with gaps."""
    return not tally.is_dressed and (tally.form == "whole" or (tally.form == "point" and not tally.has_fraction))


def _places(tally: Tally, spelling: Spelling) -> int:
    if tally.form in ("point?", "comma?"):
        return 3 if (tally.form == "point?") == (spelling.mark == ".") else 0
    return tally.places
