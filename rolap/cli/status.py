"""`rolap status`: what a warehouse has, and what it lacks."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

import click
from rich.filesize import decimal

from rolap.cli.common import open_warehouse, show, warehouse_argument
from rolap.explore.text import harmless
from rolap.reports import AggregateStatus, CubeStatus, Miss, Status, plural


@click.command()
@warehouse_argument
@click.option("--format", "mode", type=click.Choice(["text", "json"]), default="text", help="How to print it.")
def status(path: Path, wait: float, mode: str) -> None:
    """Show cubes, aggregates and missed queries.

    Opens DB read-only.
    """
    with open_warehouse(path, wait, read_only=True) as db:
        report = db.status()
    show(json.dumps(asdict(report), indent=2, default=str) if mode == "json" else describe(report))


def describe(report: Status) -> str:
    misses = [_section("The costliest queries that no aggregate answered", map(_miss, report.misses))]
    return "\n\n".join([describe_cubes(report), describe_aggregates(report), *(misses if report.misses else [])])


def describe_cubes(report: Status) -> str:
    return _section("Cubes", map(_cube, report.cubes)) if report.cubes else "No cubes. `rolap define` finds them."


def describe_aggregates(report: Status) -> str:
    if not report.aggregates:
        return "No aggregates. `rolap materialize` chooses and builds some."
    return _section("Aggregates", map(_aggregate, report.aggregates))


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


def _aggregate(aggregate: AggregateStatus) -> list[str]:
    size = f"{plural(aggregate.rows, 'row')}, {decimal(aggregate.bytes)}"
    return [
        f"{aggregate.name}: {aggregate.freshness}, {size}, used {plural(aggregate.uses, 'time')}",
        f"{aggregate.fact} by {', '.join(aggregate.levels) or 'nothing'}",
        *([aggregate.reason] if aggregate.reason else []),
    ]


def _miss(miss: Miss) -> list[str]:
    return [f"{miss.seconds:.3f} s in {plural(miss.times, 'run')}: {miss.query}"]
