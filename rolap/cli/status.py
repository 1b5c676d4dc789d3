"""`rolap status`: what a warehouse has, and what it lacks."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

import click
from rich.filesize import decimal

from rolap.cli.common import open_warehouse, show, warehouse_argument
from rolap.explore.text import harmless
from rolap.reports import AggregateStatus, CubeStatus, IndexStatus, Miss, Status, plural


@click.command()
@warehouse_argument
@click.option("--format", "mode", type=click.Choice(["text", "json"]), default="text", help="How to print it.")
def status(path: Path, wait: float, mode: str) -> None:
    """Show cubes, aggregates and missed queries.

    Gives the levels, rows, size, freshness and use of each aggregate and index, and the costliest queries that the
    base tables answered. Opens DB read-only.
    """
    with open_warehouse(path, wait, read_only=True) as db:
        report = db.status()
    show(json.dumps(asdict(report), indent=2, default=str) if mode == "json" else describe(report))


def describe(report: Status) -> str:
    misses = _section("The costliest queries that the base tables answered", map(_miss, report.misses))
    return "\n\n".join([describe_cubes(report), describe_aggregates(report), *([misses] if report.misses else [])])


def describe_cubes(report: Status) -> str:
    return _section("Cubes", map(_cube, report.cubes)) if report.cubes else "No cubes. `rolap define` finds them."


def describe_aggregates(report: Status) -> str:
    none = "No aggregates. `rolap materialize` chooses and builds some."
    aggregates = _section("Aggregates", map(_derived, report.aggregates)) if report.aggregates else none
    return f"{aggregates}\n\n{_section('Indexes', map(_derived, report.indexes))}" if report.indexes else aggregates


def _section(title: str, items: Iterable[list[str]]) -> str:
    lines = (f"{'    ' if at else '  '}{harmless(line)}" for item in items for at, line in enumerate(item))
    return "\n".join([title, *lines])


def _cube(cube: CubeStatus) -> list[str]:
    size = f"its table {cube.fact} is gone" if cube.rows is None else f"{plural(cube.rows, 'row')} of {cube.fact}"
    return [
        f"{cube.name}: {size}",
        f"joins {', '.join(cube.joins) or 'nothing'}",
        f"measures {', '.join(cube.measures) or 'nothing'}",
    ]


def _derived(item: AggregateStatus | IndexStatus) -> list[str]:
    size = f"{plural(item.rows, 'row')}, {decimal(item.bytes)}"
    word, names = ("by", item.levels.finest) if isinstance(item, AggregateStatus) else ("with", item.columns)
    return [
        f"{item.name}: {item.freshness}, {size}, used {plural(item.uses, 'time')}",
        f"{item.fact} {word} {', '.join(names) or 'nothing'}",
        *([item.reason] if item.reason else []),
    ]


def _miss(miss: Miss) -> list[str]:
    return [f"{miss.seconds:.3f} s in {plural(miss.times, 'run')}: {miss.query}"]
