"""The plan of a load: the table's types, and for each source, SQL for its rows in those types."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf

import duckdb

from rolap.errors import LoadError
from rolap.ingest import guessing
from rolap.ingest.conversion import convert, is_date, is_number, present
from rolap.ingest.feed import FLAW, LINE, Feed, Field, Origin
from rolap.ingest.matching import Match
from rolap.ingest.names import column_list, find_name
from rolap.ingest.options import Options, enclosed, first_line
from rolap.ingest.plain import plain_pattern
from rolap.ingest.spelling import Spelling, Tally, cite, settle, survey
from rolap.ingest.target import Slot, Target
from rolap.ingest.totals import find_sums, mentions_totals, total_sql
from rolap.quoting import literal, quote

_Tallies = Mapping[Field, Sequence[Tally]]

_BOM = "\ufeff"


@dataclass(frozen=True)
class Check:
    """One way for a row to be bad. The first three are SQL over a batch's rows."""

    condition: str
    reason: str
    value: str = "NULL"
    column: Slot | None = None


@dataclass(frozen=True)
class Batch:
    """`rows` has the table's columns beside the feed's own, with NULL for each value that doesn't convert."""

    feed: Feed
    columns: Mapping[str, str]  # each one's item in the SELECT of `rows`
    rows: str
    checks: tuple[Check, ...]

    @property
    def is_bad(self) -> str:
        return " OR ".join(f"({check.condition})" for check in self.checks)

    def good_rows(self, skip_bad: bool) -> str:
        """A bad row that isn't skipped fails the statement, so that nothing unchecked is ever stored."""
        otherwise = "false" if skip_bad else "error('the source has a bad row')"
        return f"{self.rows} WHERE CASE WHEN {self.is_bad} THEN {otherwise} ELSE true END"

    def keys(self, key: Sequence[str], has_bad: bool) -> str:
        """The good rows' lines and keys. With no bad row, DuckDB is spared the other columns' long SQL."""
        if has_bad:
            return f"SELECT {LINE}, {column_list(key)} FROM {self.good_rows(skip_bad=True)}"
        return f"SELECT {LINE}, {', '.join(self.columns[name] for name in key)} FROM {self.feed.rows}"


@dataclass(frozen=True)
class Plan:
    columns: list[Slot]
    batches: list[Batch]
    notes: list[str]
    words_to_turn: Mapping[str, float]  # for each column of numbers or dates, how many would change its type


def plan_load(
    matches: Sequence[Match],
    target: Target,
    key: Sequence[str],
    options: Options,
    connection: duckdb.DuckDBPyConnection,
    sample: int | None,
) -> Plan:
    """Plan from the first `sample` rows of each source, or from all. A later row that doesn't fit is a bad one."""
    known = {slot.name: slot.type for slot in target.columns} or _given_types(matches, options, connection)
    tallies = [survey(m.feed, _to_survey(m, known), options, connection, sample) for m in matches]
    seen = {
        name: [tally for match, found in zip(matches, tallies, strict=True) for tally in found[match.fields[name]]]
        for name in matches[0].fields
        if name not in known
    }
    if seen and not any(seen.values()) and not any(_has_rows(match.feed, connection) for match in matches):
        raise LoadError(f"{matches[0].feed.name} has no rows, so the types of a new table can't be told from it.")
    families = {name: guessing.family(matches[0].fields[name], seen[name]) for name in seen}
    numbers = {name for name in families if families[name] == "number"} | {n for n in known if is_number(known[n])}
    dates = {name for name in families if families[name] == "date"} | {n for n in known if is_date(known[n])}
    spellings = [
        settle(m.feed, found, _among(m, found, numbers), _among(m, found, dates), options)
        for m, found in zip(matches, tallies, strict=True)
    ]

    def guess(name: str) -> str:
        if name in numbers:
            sources = zip((match.fields[name] for match in matches), tallies, spellings, strict=True)
            return guessing.number_type(
                matches[0].fields[name], [(t, spelled[f]) for f, found, spelled in sources for t in found[f]]
            )
        if name in dates:
            return guessing.date_type(seen[name])
        return "BOOLEAN" if families[name] == "boolean" else "VARCHAR"

    columns = list(target.columns) or [Slot(name, known.get(name) or guess(name)) for name in matches[0].fields]
    # A column that is empty so far must stay empty, or the guess is made again from all rows.
    guesses = {name: bool(seen[name]) for name in seen}
    batches, notes = [], []
    for match, found, spelled in zip(matches, tallies, spellings, strict=True):
        batch = _batch(
            _typed_if_plain(match, columns, spelled, guesses), columns, spelled, guesses, target, key, options
        )
        batches.append(_with_sums_checked(batch, match, numbers, options, connection))
        notes += [*match.feed.notes, *_notes(match, columns, found, spelled, guesses, options)]
    words_to_turn = {
        name: guessing.words_to_turn(matches[0].fields[name], seen[name]) if name in seen else inf
        for name in numbers | dates
    }
    return Plan(columns, batches, notes, words_to_turn)


def _has_rows(feed: Feed, connection: duckdb.DuckDBPyConnection) -> bool:
    return bool(connection.execute(f"SELECT 1 FROM {feed.rows} LIMIT 1").fetchall())


def _given_types(matches: Sequence[Match], options: Options, connection: duckdb.DuckDBPyConnection) -> dict[str, str]:
    """The types of a new table that need no guessing."""
    types = {
        name: field.type if field.type != '"NULL"' else "VARCHAR"
        for match in reversed(matches)
        for name, field in match.fields.items()
        if field.origin is Origin.TYPED
    }
    for name, kind in options.types.items():
        try:
            with connection.cursor() as spare:
                types[find_name(name, matches[0].fields) or name] = str(spare.sqltype(kind))
        except duckdb.Error as error:
            raise LoadError(f"--type {name}: {first_line(error)}.") from error
    return types


def _to_survey(match: Match, known: Mapping[str, str]) -> list[Field]:
    return [
        field
        for name, field in match.fields.items()
        if field.type == "VARCHAR" and (name not in known or is_number(known[name]) or is_date(known[name]))
    ]


def _among(match: Match, surveyed: _Tallies, names: set[str]) -> list[Field]:
    return [field for name, field in match.fields.items() if name in names and field in surveyed]


def _typed_if_plain(
    match: Match, columns: Sequence[Slot], spellings: Mapping[Field, Spelling], guesses: Mapping[str, bool]
) -> Match:
    """Let the reader convert the fields that it can't get wrong."""
    wanted = {}
    for column in columns:
        if (field := match.fields.get(column.name)) in match.feed.fields and field and guesses.get(column.name, True):
            pattern = "" if column.type == "VARCHAR" else plain_pattern(column.type, spellings.get(field, Spelling()))
            if pattern is not None:
                wanted[field.sql] = column.type, pattern
    if not (typed := match.feed.read_typed and match.feed.read_typed(wanted)):
        return match
    rows, converted = typed
    fields = {
        name: replace(field, origin=Origin.TYPED, type=wanted[field.sql][0]) if field.sql in converted else field
        for name, field in match.fields.items()
    }
    return Match(replace(match.feed, rows=rows), fields)


def _batch(
    match: Match,
    columns: Sequence[Slot],
    spellings: Mapping[Field, Spelling],
    guesses: Mapping[str, bool],
    target: Target,
    key: Sequence[str],
    options: Options,
) -> Batch:
    """`guesses` has the columns whose type was guessed, and whether any value went into the guess."""
    values, checks = {}, [Check(f"{FLAW} IS NOT NULL", FLAW)]
    checks += _strays(match, options) if match.feed.is_grid else []
    for column in columns:
        if (field := match.fields.get(column.name)) is None:
            continue
        name, has_basis = quote(column.name), guesses.get(column.name, True)
        value = convert(field, column.type, spellings.get(field, Spelling()), column.name in guesses)
        values[column.name] = f"{value if has_basis else 'NULL::VARCHAR'} AS {name}"
        if field.failed:
            checks.append(Check(field.failed, literal("its --set expression fails on this row"), column=column))
        if field.type != column.type or not has_basis:
            reason = literal(f"is not a valid {column.type}")
            checks.append(Check(f"{name} IS NULL AND {present(field)}", reason, f"{field.sql}::VARCHAR", column))
        if column.is_required or column.name in key:
            checks.append(Check(f"{name} IS NULL", literal("it is empty, but needs a value"), column=column))
    if options.replace_where is not None:
        reason = literal("it is outside --replace-where, so loading it again would count it twice")
        checks.append(Check(f"{enclosed(options.replace_where)} IS NOT TRUE", reason))
    rows = f"(SELECT *, {', '.join(values.values())} FROM {match.feed.rows}) AS {quote(target.name.name)}"
    return Batch(match.feed, values, rows, tuple(checks))


def _strays(match: Match, options: Options) -> list[Check]:
    """The rows that a grid's layout is checked for at its top, wherever they are."""
    cells, checks = {cell.sql: cell.name for cell in match.feed.fields}, []
    typed = {field.sql for field in match.fields.values() if field.sql in cells and field.type != "VARCHAR"}
    if (reason := _against_totals(options)) and (is_total := total_sql(match.feed, typed)):
        checks.append(Check(is_total, reason))
    if options.header is None and not typed and len(cells) > 1:
        # Files that were joined end to end may each have brought a byte order mark.
        is_header = " AND ".join(f"{cell} IN ({literal(name)}, {literal(_BOM + name)})" for cell, name in cells.items())
        checks.append(Check(is_header, literal("it repeats the header; with --header, such rows are loaded")))
    return checks


def _with_sums_checked(
    batch: Batch, match: Match, numbers: set[str], options: Options, connection: duckdb.DuckDBPyConnection
) -> Batch:
    """Some totals are told only by adding up the other rows."""
    reason = _against_totals(options)
    fields = {name: field for name, field in match.fields.items() if name in numbers}
    amounts = [quote(name) for name, field in fields.items() if not guessing.is_key(field)]  # ids 10 and 20, then 30
    numeric = {field.sql for field in fields.values()}
    texts = [f"{cell.sql}::VARCHAR" for cell in match.feed.fields if cell.sql not in numeric]
    if not (reason and amounts and texts and mentions_totals(match.feed)):
        return batch
    if lines := find_sums(batch.rows, texts, amounts, connection):
        return replace(batch, checks=(Check(f"{LINE} IN (SELECT unnest({lines}))", reason), *batch.checks))
    return batch


def _against_totals(options: Options) -> str | None:
    """Why a row of totals is bad, if it is. Leaving out the grand total says nothing of the subtotals above it."""
    cure, takes_totals = ("--force", options.force) if options.footer else ("--footer 0", options.footer == 0)
    return None if takes_totals else literal(f"it looks like a row of totals; {cure} loads such rows")


def _notes(
    match: Match,
    columns: Sequence[Slot],
    tallies: _Tallies,
    spellings: Mapping[Field, Spelling],
    guesses: Mapping[str, bool],
    options: Options,
) -> list[str]:
    """Whatever was decided for the user."""
    feed, notes, empty = match.feed, [], []
    readings: dict[str, list[str]] = {}
    for column in columns:
        field = match.fields.get(column.name)
        if field is None:
            notes.append(f"{feed.name} has no column {column.name}, so new rows get its default.")
        elif field in tallies:
            if column.name in guesses and not guesses[column.name]:
                empty.append(field.name)
            if column.name in guesses and (doubt := guessing.doubt(field, column.type, tallies[field])):
                notes.append(f"{cite(feed, field, doubt[0])} {doubt[1]}")
            if reading := _reading(spellings.get(field, Spelling()), tallies[field], options):
                readings.setdefault(reading, []).append(field.name)
    if empty:
        what = "the column is" if len(empty) == 1 else "those columns are"
        notes.append(f"{feed.name} has no values in {', '.join(empty)}, so {what} text. --type names a type.")
    return notes + [f"{feed.name}: read {', '.join(names)} with {how}." for how, names in readings.items()]


def _reading(spelling: Spelling, tallies: Sequence[Tally], options: Options) -> str:
    forms = {tally.form for tally in tallies}
    ways = {
        f"the {spelling.order}": spelling.order and forms & {"day first", "month first", "either first"},
        "a decimal comma": spelling.mark == "," and not options.decimal and forms & {"comma", "comma?"},
        "points between thousands": spelling.mark == "," and not options.decimal and "point?" in forms,
        "commas between thousands": spelling.mark == "." and not options.decimal and "comma?" in forms,
        f"the {spelling.currency} left off": spelling.currency,
        "(1) and 1- as negative": spelling.is_dressed and not spelling.currency,
    }
    return " and ".join(way for way, applies in ways.items() if applies)
