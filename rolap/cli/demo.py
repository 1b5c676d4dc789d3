"""`rolap demo`: a grocery chain's warehouse, and a CUBE over it with and without rolap."""

import shlex
import sys
import timeit
from pathlib import Path
from tempfile import TemporaryDirectory

import click

import rolap
from rolap.cli import grocery
from rolap.cli.common import open_warehouse, progress_bar, show, tell
from rolap.cli.shell import interact
from rolap.cli.shell.output import Output
from rolap.cli.shell.session import Shell, duration
from rolap.plan import Route

_AGGREGATES = {
    "region_category_year": ["market.region", "product.category", "time.year"],
    "city_category_month": ["market.city", "product.category", "time.month"],
    "region_product_quarter": ["market.region", "product.name", "time.quarter", "customer.segment"],
}
_CUBE = """\
SELECT region, category, sum(sales_amt) AS revenue
FROM sales JOIN market USING (market_id) JOIN product USING (product_id)
GROUP BY CUBE (region, category)
ORDER BY region NULLS LAST, category NULLS LAST"""
_RUNS = 5


@click.command()
@click.argument("path", metavar="[DB]", default="grocery.duckdb", type=click.Path(path_type=Path))
@click.option(
    "--rows",
    metavar="N",
    type=click.IntRange(min=1),
    default=2_000_000,
    show_default=True,
    help="Rows of sales.",
)
def demo(path: Path, rows: int) -> None:
    """Make a sample warehouse, and try it.

    Generates a grocery chain's sales in DB (grocery.duckdb), builds aggregates, times a CUBE with and without them,
    and opens the shell if there is a terminal. It never overwrites a file, and an interrupted run leaves none.
    """
    path = path.expanduser()
    _require_new(path)
    # The file gets its name only when it is whole.
    with TemporaryDirectory(dir=path.parent, prefix=".rolap-demo-") as folder:
        draft = Path(folder, path.name)
        _build(draft, rows)
        _require_new(path)
        draft.rename(path)
    with open_warehouse(path, wait=0) as db:
        _compare(db)
        if sys.stdin.isatty() and sys.stdout.isatty():
            interact(db, path)
        else:
            tell(f"Explore it with: rolap shell {shlex.quote(str(path))}")


def _require_new(path: Path) -> None:
    if path.exists() or path.is_symlink():
        again = f"rolap shell {shlex.quote(str(path))}"
        raise rolap.OpenError(f"{path} exists, and the demo never overwrites. Name a new file, or open it: {again}")
    if not path.parent.is_dir():
        raise rolap.OpenError(f"There is no folder {path.parent}.")


def _build(path: Path, rows: int) -> None:
    with open_warehouse(path, wait=0, must_exist=False) as db:
        with progress_bar() as progress:
            grocery.generate(db.sql, rows, progress=progress)
        tell(f"Generated {rows:,} rows of sales, with their markets, products, days and customers.")
        db.define(grocery.MODEL)
        for name, levels in _AGGREGATES.items():
            with progress_bar() as progress:
                report = db.materialize(by=levels, name=name, progress=progress)
            tell(report)


def _compare(db: rolap.Warehouse) -> None:
    show(f"\n{_CUBE};")
    Shell(db, Output()).query(_CUBE)
    without, with_rolap = _best_time(db, "base"), _best_time(db, "auto")
    (source,) = db.explain(_CUBE).sources
    show(f"DuckDB alone  {duration(without):>7}  reading all {source.fact_rows:,} rows of sales")
    show(f"With rolap    {duration(with_rolap):>7}  {source}")
    show(f"{without / with_rolap:.1f} times as fast, at the best of {_RUNS} runs each.\n")


def _best_time(db: rolap.Warehouse, route: Route) -> float:
    return min(timeit.repeat(lambda: db.sql(_CUBE, route=route).fetchall(), number=1, repeat=_RUNS))
