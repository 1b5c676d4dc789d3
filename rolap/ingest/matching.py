"""Which of a source's fields fills which column, after renaming, computing and ignoring."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from shlex import quote as shell_quote

import duckdb

from rolap.errors import LoadError, suggestion
from rolap.ingest.feed import Feed, Field, Origin
from rolap.ingest.names import find_name, name_key, plain_name
from rolap.ingest.options import Options, enclosed, first_line
from rolap.ingest.spelling import cleaned
from rolap.ingest.target import Slot, Target
from rolap.quoting import literal, quote
from rolap.tokens import tokenize

_RESERVED = re.compile(r"rolap_(line|flaw|values|(set_|failed_)?\d+)")


@dataclass(frozen=True)
class Match:
    """A feed with its fields by the name of the column that they fill."""

    feed: Feed
    fields: Mapping[str, Field]


def match_feeds(
    feeds: Sequence[Feed], target: Target, options: Options, connection: duckdb.DuckDBPyConnection
) -> list[Match]:
    """A new table gets the columns of the first feed."""
    names = [field.name for feed in feeds for field in feed.fields]
    columns = [column.name for column in target.columns]
    # A file that already has the new name needs no renaming, so one command can serve old and new exports.
    present = set(map(name_key, names))
    _check_names("--rename", [old for old, new in options.rename.items() if name_key(new) not in present], names)
    absent = [name for name in options.ignore if not find_name(name, names)]
    accounted_for = [*options.ignore, *options.rename, *options.types, *columns]
    _check_ignored(absent, [name for name in names if not find_name(name, accounted_for)])
    matches: list[Match] = []
    for feed in feeds:
        feed, fields = _reshape(feed, options, connection)
        if not target.columns and not matches:
            if not fields:
                raise LoadError(f"--ignore leaves no column of {feed.name}.")
            columns = list(fields)
        slots = target.columns or [Slot(name, "") for name in columns]
        matches.append(Match(feed, _pair(feed, fields, slots, target, options)))
    _check_names("--type", options.types, columns)
    return matches


def _check_names(option: str, given: Iterable[str], names: Sequence[str]) -> None:
    for name in given:
        if find_name(name, names) is None:
            raise LoadError(f"{option}: there is no column {name!r}.{suggestion(name, names)}")


def _check_ignored(ignored: Iterable[str], new: Sequence[str]) -> None:
    """A source need not have an ignored column, but a slip of the pen must not let one in."""
    for name in ignored:
        if near := get_close_matches(name_key(name), map(name_key, new), n=1, cutoff=0.85):
            raise LoadError(f"--ignore: there is no column {name!r}.{suggestion(near[0], new)}")


def _reshape(feed: Feed, options: Options, connection: duckdb.DuckDBPyConnection) -> tuple[Feed, dict[str, Field]]:
    """The feed's fields by their new names."""
    fields = [_with_nulls(field, options.null) for field in feed.fields]
    kept = [field for field in fields if not find_name(field.name, options.ignore)]
    names = [plain_name(options.rename.get(find_name(f.name, options.rename) or "", f.name)) for f in kept]
    for key, times in Counter(map(name_key, names)).items():
        if times > 1:
            raise LoadError(f"{feed.name} has {times} columns named {key!r}. Name them apart, or --ignore them.")
        if not key or _RESERVED.fullmatch(key):
            raise LoadError(f"{feed.name} has a column named {key!r}, which can't be loaded. --rename or --ignore it.")
    by_name = dict(zip(names, kept, strict=True))
    if options.set:
        visible = {name_key(field.name): field for field in fields}
        feed, computed = _compute(feed, visible | {name_key(n): f for n, f in by_name.items()}, options, connection)
        by_name |= {find_name(field.name, by_name) or field.name: field for field in computed}
    return feed, by_name


def _with_nulls(field: Field, nulls: Sequence[str]) -> Field:
    if not nulls or field.type != "VARCHAR":
        return field
    marks = ", ".join(map(literal, nulls))
    return replace(field, sql=f"CASE WHEN trim({field.sql}) NOT IN ({marks}) THEN {field.sql} END")


def _compute(
    feed: Feed, visible: Mapping[str, Field], options: Options, connection: duckdb.DuckDBPyConnection
) -> tuple[Feed, list[Field]]:
    """Add the expressions to the feed's rows. One that fails on a row makes that row a bad one."""
    inputs = (
        f"{cleaned(field.sql) if field.origin is Origin.CELL else field.sql} AS {quote(name)}"
        for name, field in visible.items()
    )
    rows = f"(SELECT *, {', '.join(inputs)} FROM {feed.rows})"
    fields, outputs = [], []
    for at, (name, sql) in enumerate(options.set.items()):
        value, failed = enclosed(sql), "false"
        try:
            # A condition can't be an aggregate or an unnest, which would change the number of rows.
            kind = str(connection.sql(f"SELECT {value} FROM {rows} WHERE {value} IS NULL").types[0])
        except duckdb.Error as error:
            advice = " A file's values are text: cast them, as in qty::INTEGER." if "VARCHAR" in str(error) else ""
            raise LoadError(
                f"--set {name}, on {feed.name}: {first_line(error).replace('WHERE clause', 'it')}.{advice}"
            ) from error
        with suppress(duckdb.BinderException):  # TRY takes no subquery and no volatile function
            connection.sql(f"SELECT TRY({value}) FROM {rows}")
            value, failed = f"TRY({value})", f"TRY([{value}]) IS NULL"
        outputs.append(f"{value} AS rolap_set_{at}, {failed} AS rolap_failed_{at}")
        fields.append(Field(name, f"rolap_set_{at}", Origin.TYPED, kind, f"rolap_failed_{at}"))
    return replace(feed, read_typed=None, rows=f"(SELECT COLUMNS('^rolap_'), {', '.join(outputs)} FROM {rows})"), fields


def _pair(
    feed: Feed, fields: Mapping[str, Field], slots: Sequence[Slot], target: Target, options: Options
) -> dict[str, Field]:
    names = [slot.name for slot in slots]
    paired: dict[str, Field] = {}
    extra = []
    used = {name_key(token.spelling) for sql in options.set.values() for token in tokenize(sql) if not token.is_literal}
    for name, field in fields.items():
        if (column := find_name(name, names)) and column not in paired:
            paired[column] = field
        elif field.failed or not (used & {name_key(name), name_key(field.name)} or find_name(name, target.generated)):
            extra.append(name)
    missing = [slot.name for slot in slots if slot.name not in paired and not slot.has_default]
    if extra or missing or not paired:
        raise LoadError(_mismatch(feed, str(target.name), extra, missing))
    return {name: paired[name] for name in names if name in paired}


def _mismatch(feed: Feed, table: str, extra: Sequence[str], missing: Sequence[str]) -> str:
    lines = [f"The columns of {feed.name} are not those of {table}."]
    if extra:
        lines.append(f"Not in the table: {', '.join(extra)}. Leave a column out with --ignore {shell_quote(extra[0])}.")
    if missing:
        lines.append(
            f"Not in the source: {', '.join(missing)}. Fill a column with --set {shell_quote(f'{missing[0]}=NULL')}, "
            "or any other expression."
        )
    if extra and missing:
        pairs = [(old, new) for old in extra for new in get_close_matches(old.lower(), missing, n=1)]
        old, new = (pairs or [(extra[0], missing[0])])[0]
        lines.append(f"If two are the same column, say so, as in --rename {shell_quote(f'{old}={new}')}.")
    return "\n".join(lines)
