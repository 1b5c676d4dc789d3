"""`rolap load`."""

import re
from pathlib import Path
from typing import Any

import click

from rolap.cli.common import open_warehouse, progress_bar, show, tell, warehouse_argument
from rolap.ingest.sources import expand, stem


def _names(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> list[str]:
    return [name.strip() for value in values for name in value.split(",")]


def _pairs(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    pairs = [value.partition("=") for value in values]
    for name, equals, value in pairs:
        if not (name.strip() and value.strip()):
            raise click.BadParameter(f"{name + equals + value!r} is not of the form {option.metavar}.")
    return {name.strip(): value.strip() for name, _, value in pairs}


def _delimiter(context: click.Context, option: click.Parameter, value: str | None) -> str | None:
    return "\t" if value in ("tab", r"\t") else value


@click.command()
@warehouse_argument
@click.argument("names", metavar="[TABLE] FILE...", nargs=-1, required=True)
@click.option(
    "--mode",
    type=click.Choice(["append", "replace", "upsert"]),
    default="append",
    help="What becomes of the table's rows.",
    show_default=True,
)
@click.option("--key", metavar="COLUMN,...", multiple=True, callback=_names, help="What an upsert matches rows by.")
@click.option("--replace-where", metavar="SQL", help="First delete the rows that meet this condition.")
@click.option("--force", is_flag=True, help="Load it even if that may repeat or lose rows.")
@click.option("--rejects", metavar="TABLE", help="Load the good rows, and keep the bad ones here.")
@click.option("--rename", metavar="OLD=NEW", multiple=True, callback=_pairs, help="Give a file's column another name.")
@click.option("--set", metavar="COLUMN=SQL", multiple=True, callback=_pairs, help="Compute a column from the file's.")
@click.option("--ignore", metavar="COLUMN,...", multiple=True, callback=_names, help="Leave columns of the file out.")
@click.option("--type", "types", metavar="COLUMN=TYPE", multiple=True, callback=_pairs, help="A type for a new table.")
@click.option("--encoding", metavar="NAME", help="Such as cp1252 or utf-16.  [default: utf-8]")
@click.option("--delimiter", metavar="CHAR", callback=_delimiter, help="What separates fields: a character, or 'tab'.")
@click.option("--quote", metavar="CHAR", default='"', help="What encloses fields; '' for nothing.")
@click.option(
    "--header", metavar="LINE", type=click.IntRange(min=0), help="The line that names the columns; 0 if none."
)
@click.option("--footer", metavar="ROWS", type=click.IntRange(min=0), help="How many rows at the end to leave out.")
@click.option("--sheet", metavar="NAME", help="The sheet of a workbook.")
@click.option("--date-format", metavar="FORMAT", help="Such as %d/%m/%Y.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark.")
@click.option("--null", metavar="TEXT", multiple=True, help="Text that means no value, such as n/a.")
def load(path: Path, wait: float, names: tuple[str, ...], **options: Any) -> None:
    """Load files into a new or an existing table.

    A FILE is CSV, TSV, JSON lines, Parquet or xlsx, perhaps compressed; a pattern; or - for standard input.
    With no TABLE, each file goes into the table of its own name.

    \b
      rolap load shop.duckdb exports/*.csv
      rolap load shop.duckdb sales 'sales-*.csv.gz'
      rolap load shop.duckdb sales fix.csv --replace-where "day = '2026-03-14'"
      rolap load shop.duckdb product products.xlsx --mode upsert --key product_id
    """
    if _is_file_name(path.name):
        raise click.UsageError(f"The warehouse comes first, and {path} is named like a file of data.")
    tables = _by_table(names)
    with open_warehouse(path, wait, must_exist=False) as db:
        for table, sources in tables.items():
            with progress_bar() as progress:
                loaded = db.load(table, *sources, progress=progress, **options)
            for remark in (*loaded.notes, *loaded.findings):
                tell(remark)
            show(loaded.summary)


def _by_table(names: tuple[str, ...]) -> dict[str, list[Any]]:
    first, *rest = names
    if not (_is_file_name(first) or Path(first).name != first or "*" in first or first == "-"):
        if not rest:
            raise click.UsageError(f"Name the files to load into {first}, or - for standard input.")
        return {first: expand(rest)}
    if "-" in names:
        raise click.UsageError("Name the TABLE that standard input goes into.")
    tables: dict[str, list[Any]] = {}
    for file in expand(names):
        tables.setdefault(re.sub(r"\W+", "_", stem(file.name)).strip("_"), []).append(file)
    return tables


def _is_file_name(name: str) -> bool:
    return stem(name) != name
