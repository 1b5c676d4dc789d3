"""CSV and its kin.

DuckDB reads the file as it is where it can. It refuses some ordinary files, such as those with two kinds of line end,
and can't say which line a row came from. Such a file is first copied in a regular form, with its line numbers.
"""

import csv
import re
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain, islice, zip_longest
from pathlib import Path

import duckdb

from rolap.errors import LoadError
from rolap.ingest import plain
from rolap.ingest.blocks import count_lines, is_found, line_blocks, map_blocks
from rolap.ingest.feed import FLAW, LINE, Feed, Field, Origin, Workspace, file_literal, numbered, search_text, slot
from rolap.ingest.layout import HEAD, Layout, Row, find_layout
from rolap.ingest.options import Options
from rolap.ingest.totals import TAIL, check_totals, seldom_blank
from rolap.quoting import literal
from rolap.reports import plural

_DELIMITERS = "\t;,|"
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*')
_LONGEST_LINE = 1 << 21  # DuckDB's own limit
_BUFFER_BYTES = 1 << 23  # a quarter of DuckDB's own, so that a look at the top rows costs less
_TAIL_BYTES = 1 << 16
_UNNAMED = "it has a value in a column that the header doesn't name"

_Claims = Mapping[str, tuple[str, str]]  # a field's type, and the pattern of its plain spelling


@dataclass(frozen=True)
class _File:
    name: str
    path: Path
    delimiter: str
    quote: str

    def rows(self) -> Iterator[Row]:
        with self.path.open(encoding="utf-8-sig", newline="") as text:
            yield from self.split(text)

    def split(self, lines: Iterable[str]) -> Iterator[Row]:
        reader = csv.reader(
            lines,
            delimiter=self.delimiter,
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            skipinitialspace=self.delimiter != " ",
            strict=True,
        )
        line = 1
        try:
            for cells in reader:
                yield Row(line, cells)
                line = reader.line_num + 1
        except csv.Error as error:
            raise LoadError(
                f"{self.name}, line {line}: a quoted value doesn't end where it should ({error}). "
                "If quotes in this file are ordinary characters, give --quote ''."
            ) from error

    def reader(self, types: Sequence[str], option: str) -> str:
        """SQL for its rows. Nothing is left to DuckDB's detection."""
        columns = ", ".join(f"{slot(at)}: {literal(kind)}" for at, kind in enumerate(types))
        return (
            f"read_csv({file_literal(self.path)}, auto_detect = false, header = false, columns = {{{columns}}},"
            f" delim = {literal(self.delimiter)}, quote = {literal(self.quote)}, escape = {literal(self.quote)},"
            f" compression = 'none', hive_partitioning = false, buffer_size = {_BUFFER_BYTES}, {option})"
        )

    def search(self, skip: int, patterns: tuple[str, ...]) -> Collection[str]:
        """The patterns that are found after the first `skip` lines."""
        if self.path.stat().st_size < plain.LEAST_BYTES:
            with self.path.open(encoding="utf-8", errors="replace") as lines:
                return search_text("".join(islice(lines, skip, None)))(patterns)
        boundaries = line_blocks(self.path, skip) or line_blocks(self.path, 0)
        found = map_blocks(self.path, boundaries, lambda data: [one for one in patterns if is_found(one, data)])
        return set(chain.from_iterable(found))

    def last_rows(self) -> list[Row]:
        """The last few that aren't blank, backwards."""
        with self.path.open("rb") as file:
            file.seek(max(0, self.path.stat().st_size - _TAIL_BYTES))
            lines = file.read().decode(errors="replace").splitlines()
        rows: list[Row] = []
        with suppress(LoadError):  # it is the end of a value of several lines
            rows += islice((row for line in reversed(lines) for row in self.split([line]) if row.filled), TAIL)
        return rows


def read_delimited(name: str, path: Path, known: Sequence[str], options: Options, space: Workspace) -> Feed:
    """The feed of a UTF-8 file."""
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_LINE))
    file = _File(name, path, options.delimiter or _find_delimiter(name, path, options.quote), options.quote)
    head = list(islice(file.rows(), HEAD + (options.header or 0)))
    if head and _EXCEL_HINT.fullmatch(file.delimiter.join(head[0].cells)):
        head[0] = Row(1, [])
    if head and any("\0" in cell for cell in head[0].cells):
        raise LoadError(f"{name} is not UTF-8 text. If it is text, name its --encoding, such as utf-16-le.")
    layout = find_layout(name, "line", head, known, options.header)
    body = head[layout.skip :]
    if options.footer is None and body:
        filled = [row for row in body if row.filled]
        check_totals(name, "line", filled, file.last_rows()[: len(filled)])
    # Where commas separate fields, a point is the decimal mark. Semicolons suggest, but don't prove, a comma.
    mark = "." if file.delimiter == "," else None
    needed = tuple(slot(at) for at in seldom_blank(body) if at < len(layout.names))
    skipped = body[0].line - 1 if body else 0
    feed = Feed(name, "", fields_of(layout), "line", mark, layout.notes, is_grid=True, seldom_blank=needed)
    feed = replace(feed, search=cache(partial(file.search, skipped)))

    def tidied() -> Feed:
        copy = write_tidy(islice(file.rows(), layout.skip, None), layout, options.footer or 0, space)
        return replace(feed, rows=tidy_rows(copy, layout))

    if options.footer or not body:
        return tidied()
    reader = file.reader(["VARCHAR"] * len(layout.names), f"skip = {skipped}")
    if not _starts_with(reader, body, space):
        return tidied()
    direct = replace(feed, rows=_direct_rows(reader, skipped, layout, f"{slot(0)} BETWEEN '!' AND '~'"))
    is_large = path.stat().st_size >= plain.LEAST_BYTES and file.quote == '"' and file.delimiter in _DELIMITERS
    return replace(
        direct,
        recheck=lambda: direct if _count_rows(reader, space) == count_lines(path) - skipped else tidied(),
        read_typed=partial(_read_typed, file, layout, body) if is_large else None,
    )


def fields_of(layout: Layout) -> tuple[Field, ...]:
    return tuple(Field(name, slot(at), Origin.CELL) for at, name in enumerate(layout.names) if name)


def write_tidy(rows: Iterable[Row], layout: Layout, footer: int, space: Workspace) -> Path:
    """Copy rows to a CSV file in which each has the layout's fields, then its line number and its flaw."""
    path, size, width = space.new_file(), len(layout.names), layout.width
    unnamed = [at for at, name in enumerate(layout.names) if not name]
    with path.open("w", encoding="utf-8", newline="") as file:
        write = csv.writer(file, quoting=csv.QUOTE_ALL).writerow
        for line, cells in _all_but_last((row for row in rows if any(map(str.strip, row.cells))), footer):
            flaw = ""
            if len(cells) != size:
                if len(cells) < width or any(map(str.strip, cells[size:])):
                    flaw = f"it has {plural(len(cells), 'field')}, where the header has {size}"
                    cells = [*cells[: width - 1], ",".join(cells[width - 1 :])]  # so that a reject loses nothing
                cells = [*cells, *[""] * size][:size]
            if unnamed and any(cells[at].strip() for at in unnamed):
                flaw = _UNNAMED
            write([*cells, line, flaw])
    return path


def tidy_rows(path: Path, layout: Layout) -> str:
    """A feed's rows, from what `write_tidy` wrote."""
    size = len(layout.names)
    # DuckDB would take the first line break for the kind that ends rows, even inside quotes.
    reader = _File("", path, ",", '"').reader(["VARCHAR"] * (size + 2), r"new_line = '\r\n'")
    return f"(SELECT *, {slot(size)}::BIGINT AS {LINE}, {slot(size + 1)} AS {FLAW} FROM {reader})"


def _all_but_last(rows: Iterator[Row], count: int) -> Iterator[Row]:
    waiting = deque(islice(rows, count))
    for row in rows:
        waiting.append(row)
        yield waiting.popleft()


def _find_delimiter(name: str, path: Path, quote: str) -> str:
    """The one that splits the most rows alike."""
    with path.open(encoding="utf-8-sig", newline="") as text:
        lines = list(islice(text, HEAD))
    if lines and (hint := _EXCEL_HINT.fullmatch(lines[0])):
        return hint[1]

    def regularity(delimiter: str) -> tuple[int, int]:
        widths = Counter[int]()
        with suppress(LoadError):  # the wrong delimiter misplaces quotes
            widths.update(len(row.cells) for row in _File(name, path, delimiter, quote).split(lines) if row.filled)
        rows, width = max(((rows, width) for width, rows in widths.items()), default=(0, 1))
        # Commas are common within values, so another delimiter that does as well wins.
        return (rows, 1 if delimiter == "," else width) if width > 1 else (0, int(delimiter == ","))

    return max(_DELIMITERS, key=regularity)


def _read_typed(
    file: _File, layout: Layout, body: Sequence[Row], wanted: _Claims
) -> tuple[str, Collection[str]] | None:
    """Claim the columns that are plain in the top rows, and keep the claims that hold on all."""
    slots, skipped = [slot(at) for at in range(len(layout.names))], body[0].line - 1

    def line(claims: _Claims) -> str:
        return plain.line_pattern([claims[name][1] if name in claims else None for name in slots], file.delimiter)

    claims = _upheld(wanted, body)
    if not claims or (misfits := plain.misfits(file.path, skipped, line(claims))) is None:
        return None
    with suppress(LoadError):  # half a quoted value fits no line
        claims = _upheld(claims, file.split(misfits))
    if not claims or not plain.all_match(line(claims), memoryview("\n".join([*misfits, ""]).encode())):
        return None
    reader = file.reader([claims[name][0] if name in claims else "VARCHAR" for name in slots], f"skip = {skipped}")
    return _direct_rows(reader, skipped, layout, f"{next(iter(claims))} IS NOT NULL"), claims


def _upheld(claims: _Claims, rows: Iterable[Row]) -> _Claims:
    columns = {slot(at): cells for at, cells in enumerate(zip_longest(*(row.cells for row in rows)))}
    return {
        name: (kind, pattern)
        for name, (kind, pattern) in claims.items()
        if all(map(re.compile(pattern or r"\S(.*\S)?").fullmatch, filter(None, columns.get(name, ()))))
    }


def _starts_with(reader: str, body: Sequence[Row], space: Workspace) -> bool:
    """Whether DuckDB sees the rows that the layout was found from. A stray quote in a title makes it see none."""
    expected = [row.filled for row in body if row.filled]
    try:
        rows = space.spare.execute(f"FROM {reader} LIMIT {len(body)}").fetchall()
    except duckdb.InvalidInputException:
        return False
    found = [filled for row in rows if (filled := Row(0, [cell or "" for cell in row]).filled)]
    return bool(expected) and found[: len(expected)] == expected


def _count_rows(reader: str, space: Workspace) -> int | None:
    """None if DuckDB can't read every field."""
    try:
        return int(space.spare.execute(f"SELECT count(*), count(COLUMNS(*)) FROM {reader}").fetchall()[0][0])
    except duckdb.InvalidInputException:
        return None


def _any_filled(positions: Iterable[int]) -> str:
    return f"trim(concat({', '.join(map(slot, positions))})) <> ''"


def _unnamed_values(layout: Layout) -> str:
    unnamed = [at for at, name in enumerate(layout.names) if not name]
    return f"CASE WHEN {_any_filled(unnamed)} THEN {literal(_UNNAMED)} END" if unnamed else "NULL"


def _direct_rows(reader: str, skipped: int, layout: Layout, surely_filled: str) -> str:
    """A feed's rows, less the blank ones. `surely_filled` is a cheap test that nearly every other row passes."""
    is_filled = f"CASE WHEN {surely_filled} THEN true ELSE {_any_filled(range(len(layout.names)))} END"
    return f"(FROM {numbered(reader, skipped, _unnamed_values(layout))} WHERE {is_filled})"
