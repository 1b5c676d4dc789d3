"""`rolap index`."""

from pathlib import Path

import click

from rolap.cli.common import open_warehouse, progress_bar, show, warehouse_argument


@click.command()
@warehouse_argument
@click.argument("cube", required=False)
def index(path: Path, wait: float, cube: str | None) -> None:
    """Index a cube, for queries that no aggregate covers.

    The index goes in the folder DB.index. Without CUBE, all the model's cubes are indexed.
    """
    with open_warehouse(path, wait) as db, progress_bar() as progress:
        report = db.index(cube, progress=progress)
    show(report)
