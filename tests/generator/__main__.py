"""The command line of a long campaign."""

import sys

import click

from tests.generator.campaign import Report, run_campaign


@click.command()
@click.option("--queries", default=10_000, show_default=True, help="How many queries to ask.")
@click.option("--seed", default=0, show_default=True, help="The seed of the first star.")
@click.option("--refusals", default=15, show_default=True, help="How many of the commonest refusals to list.")
@click.option("--route", type=click.Choice(["aggregate", "index"]), default="aggregate", help="What is to answer.")
def main(queries: int, seed: int, refusals: int, route: str) -> None:
    """Compare rolap with DuckDB on random stars, views and queries. Exits with 1 on any difference."""
    shown = 0

    def show_news(report: Report) -> None:
        nonlocal shown
        for difference in report.differences[shown:]:
            click.echo(f"\n{difference}\n")
        shown = len(report.differences)
        if sys.stderr.isatty():
            click.echo(f"{report}\r", nl=False, err=True)

    report = run_campaign(queries, seed, show_news, route)
    click.echo(report)
    for sentence, times in report.refusals.most_common(refusals):
        click.echo(f"{times:7,}  {sentence}")
    sys.exit(1 if report.differences else 0)


if __name__ == "__main__":
    main()
