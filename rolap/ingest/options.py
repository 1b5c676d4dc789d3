"""What the caller asked of a load."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal, get_args

import duckdb

from rolap.errors import LoadError, suggestion
from rolap.tokens import tokenize

Mode = Literal["append", "replace", "upsert"]


@dataclass(frozen=True)
class Options:
    """The keywords of `Warehouse.load`. Messages call them by their command-line names."""

    mode: Mode = "append"
    key: Sequence[str] = ()
    replace_where: str | None = None
    force: bool = False
    rejects: str | None = None
    rename: Mapping[str, str] = field(default_factory=dict)
    set: Mapping[str, str] = field(default_factory=dict)
    ignore: Sequence[str] = ()
    types: Mapping[str, str] = field(default_factory=dict)
    encoding: str | None = None
    delimiter: str | None = None
    quote: str = '"'
    header: int | None = None
    footer: int | None = None
    sheet: str | None = None
    date_format: str | None = None
    decimal: str | None = None
    null: Sequence[str] = ()

    @staticmethod
    def of(given: Mapping[str, Any]) -> "Options":
        """None stands for an option's default, and one name for a list of one."""
        known = [option.name for option in fields(Options)]
        for name in given.keys() - known:
            raise TypeError(f"load has no option {name!r}.{suggestion(name, known)}")
        values = {name: value for name, value in given.items() if value is not None}
        for name in values.keys() & {"key", "ignore", "null"}:
            values[name] = [values[name]] if isinstance(values[name], str) else list(values[name])
        return Options(**values)

    @property
    def action(self) -> str:
        return self.mode if self.replace_where is None else "replace-where"

    def check(self, connection: duckdb.DuckDBPyConnection) -> None:
        """Refuse what can't be meant. `connection` is a spare one, since a syntax error would end a transaction."""
        if self.mode not in get_args(Mode):
            raise LoadError(f"There is no mode {self.mode!r}.{suggestion(str(self.mode), get_args(Mode))}")
        if self.key and self.mode != "upsert":
            raise LoadError("--key is for --mode upsert.")
        if self.replace_where is not None and self.mode == "upsert":
            raise LoadError("Give either --replace-where or --mode upsert, not both.")
        if self.decimal not in (None, ".", ","):
            raise LoadError(f"--decimal is '.' or ',', not {self.decimal!r}.")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in f"\r\n{self.quote}"):
            raise LoadError(f"--delimiter takes one character that is not the quote, not {self.delimiter!r}.")
        if len(self.quote) > 1:
            raise LoadError(f"--quote takes one character, or '' for none, not {self.quote!r}.")
        if min(self.header or 0, self.footer or 0) < 0:
            raise LoadError("--header and --footer can't be negative.")
        if self.encoding:
            _check_encoding(self.encoding)
        if self.date_format is not None:
            _check_date_format(self.date_format, connection)
        if self.replace_where is not None:
            _check_expression("--replace-where", self.replace_where, connection)
        for column, sql in self.set.items():
            _check_expression(f"--set {column}", sql, connection)


def enclosed(sql: str) -> str:
    """A user's expression as one term, even if it ends in a comment."""
    return f"({sql}\n)"


def first_line(error: Exception) -> str:
    return str(error).partition("\n")[0].rstrip(".!")


def _check_encoding(encoding: str) -> None:
    try:
        "a".encode(encoding)
    except (LookupError, ValueError) as error:
        raise LoadError(f"There is no --encoding {encoding!r}. Common ones are cp1252, latin-1 and utf-16.") from error


def _check_date_format(date_format: str, connection: duckdb.DuckDBPyConnection) -> None:
    try:
        written = connection.execute("SELECT strftime(TIMESTAMP '2013-11-25', $1)", [date_format]).fetchall()
        read = connection.execute("SELECT try_strptime($1, $2)::DATE::VARCHAR", [written[0][0], date_format]).fetchall()
    except duckdb.Error:
        read = []
    if read not in ([("2013-11-25",)], [("2013-11-01",)]):
        raise LoadError(f"--date-format takes a pattern such as %d/%m/%Y or %m/%d/%y, not {date_format!r}.")


def _check_expression(option: str, sql: str, connection: duckdb.DuckDBPyConnection) -> None:
    depth = 0
    for token in tokenize(sql):
        depth += (token.text == "(") - (token.text == ")")
        if depth < 0 or token.text == ";":
            raise LoadError(f"{option} takes one SQL expression, not {sql!r}.")
    try:
        connection.extract_statements(f"SELECT {enclosed(sql)}")
    except duckdb.Error as error:
        raise LoadError(f"{option}: {first_line(error)}.") from error
