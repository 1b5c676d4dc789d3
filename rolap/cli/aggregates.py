"""The commands that define a model, and that build, refresh, check and drop aggregates."""

from pathlib import Path
from typing import Any

import click

from rolap.cli.common import comma_list, open_warehouse, progress_bar, show, tell, warehouse_argument

_spark_option = click.option("--spark", metavar="URL", help="Scan Parquet facts on this Spark master, or sc:// server.")


@click.command()
@warehouse_argument
@click.argument("model", metavar="[MODEL.toml]", required=False, type=click.Path(path_type=Path))
def define(path: Path, wait: float, model: Path | None) -> None:
    """Store a model, from a file or inferred.

    An inferred model is printed as TOML, to save, edit and define again. Orphans, duplicate keys and broken
    hierarchies in the data are reported on stderr.

    \b
      rolap define shop.duckdb > model.toml
      rolap define shop.duckdb model.toml
    """
    with open_warehouse(path, wait) as db:
        report = db.define(model)
    if model is None:
        show(report.toml.rstrip("\n"))
    tell(report)


@click.command()
@warehouse_argument
@click.argument("cube", required=False)
@click.option(
    "--by", multiple=True, callback=comma_list, metavar="LEVEL,...", help="Build one, by these and their ancestors."
)
@click.option(
    "--measures",
    multiple=True,
    callback=comma_list,
    metavar="MEASURE,...",
    help="Names or SQL.  [default: all the cube's]",
)
@click.option("--name", metavar="NAME", help="What to call the aggregate of --by.")
@click.option("--workload", metavar="FILE|history", help="Fit the queries in a SQL file, or those asked so far.")
@click.option("--budget", metavar="SHARE|ROWS", help="The most rows to store.  [default: 10% of the fact rows]")
@click.option("--full", is_flag=True, help="Build every cuboid, of the levels in --by or of the whole cube.")
@click.option("--dry-run", is_flag=True, help="Open DB read-only, and print the choice with its sizes.")
@_spark_option
def materialize(path: Path, wait: float, cube: str | None, **options: Any) -> None:
    """Build aggregates, named or chosen for you.

    It works on one cube or, with none named, on all. Without --by, rolap chooses the aggregates that help most within
    the budget. If there is no model, it infers one.

    \b
      rolap materialize grocery.duckdb
      rolap materialize grocery.duckdb sales --by market.state,time.month --name state_month
      rolap materialize grocery.duckdb --workload history --budget 25% --dry-run
    """
    with open_warehouse(path, wait, read_only=options["dry_run"]) as db, progress_bar() as progress:
        report = db.materialize(cube, progress=progress, **options)
    show(report)


@click.command()
@warehouse_argument
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option("--rebuild", is_flag=True, help="Compute everything again from the base tables.")
@_spark_option
def refresh(path: Path, wait: float, names: tuple[str, ...], rebuild: bool, spark: str | None) -> None:
    """Bring aggregates and indexes up to date.

    Folds pending changes into the aggregates named, or all, and rebuilds the stale ones. Answers are right without
    it; it keeps them fast. Exits with 1 if one can't be rebuilt, for instance because its table is gone.
    """
    with open_warehouse(path, wait) as db, progress_bar() as progress:
        report = db.refresh(*names, rebuild=rebuild, spark=spark, progress=progress)
    show(report, failed=not report.ok)


@click.command()
@warehouse_argument
def verify(path: Path, wait: float) -> None:
    """Compare what is derived with the base tables.

    Opens DB read-only. Exits with 1 on any difference, which `rolap refresh --rebuild` repairs.
    """
    with open_warehouse(path, wait, read_only=True) as db, progress_bar() as progress:
        report = db.verify(progress)
    show(report, failed=not report.ok)


@click.command()
@warehouse_argument
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option("--index", metavar="CUBE", help="Drop this cube's index.")
@click.option("--all", "everything", is_flag=True, help="Drop everything that rolap derived.")
def drop(path: Path, wait: float, names: tuple[str, ...], index: str | None, everything: bool) -> None:
    """Drop aggregates or an index. No data is lost."""
    if bool(names) + (index is not None) + everything != 1:
        raise click.UsageError("Give the names of aggregates, or --index CUBE, or --all.")
    with open_warehouse(path, wait) as db:
        show(db.drop(*names, all=everything) if index is None else db.drop(index=index))
