"""The demo's data: three years of an invented grocery chain, with patterns in it to find.

Products have seasons and regional followings, each customer segment has its own tastes and basket size, and the
ingredients of a meal are bought together. The SQL files beside this one say how.
"""

from collections.abc import Callable, Iterator
from datetime import date
from itertools import accumulate, pairwise
from pathlib import Path
from string import Template

from rolap.progress import Progress, silent
from rolap.quoting import literal

_HERE = Path(__file__).parent

MODEL = _HERE / "model.toml"
"""The star's model, for `Warehouse.define`."""

_YEARS = range(2024, 2027)
_YEARLY_GROWTH = 1.08
_TRADE_BY_MONTH = (92, 88, 96, 96, 101, 102, 105, 102, 97, 100, 113, 124)
_ROWS_PER_CUSTOMER = 250
_FEWEST_CUSTOMERS = 200


def generate(run: Callable[[str], object], rows: int, seed: int = 0, progress: Progress = silent) -> None:
    """Create the tables sales, market, product, time and customer, with exactly `rows` rows in sales.

    `run` executes one SQL statement, always on the same connection: the work uses temporary tables, and drops them
    at the end. Every random choice is a hash of the seed and a row's number, so threads can't change the outcome.
    """
    if rows < 1:
        raise ValueError(f"there must be at least one row of sales, not {rows}")

    def run_script(name: str, **values: int | str) -> None:
        script = Template((_HERE / name).read_text(encoding="utf-8")).substitute(values)
        for statement in script.rstrip(";\n").split(";\n"):
            run(statement)

    customers = max(_FEWEST_CUSTOMERS, rows // _ROWS_PER_CUSTOMER)
    progress("Stocking the shelves", 0.0)
    run_script("schema.sql")
    run_script("chance.sql", seed=literal(str(seed)))
    run_script("time.sql", first_year=_YEARS[0], last_year=_YEARS[-1])
    run_script("markets.sql")
    run_script("products.sql")
    run_script("customers.sql", customers=customers)
    run_script("tastes.sql")

    for month, start, end in _monthly_rows(rows):
        progress(f"Ringing up {month:%B %Y}", start / rows)
        run_script("sales.sql", year=month.year, month=month.month, rows=end - start, customers=customers)

    run_script("cleanup.sql")
    progress("Closing the tills", 1.0)


def _monthly_rows(rows: int) -> Iterator[tuple[date, int, int]]:
    """Share the rows out by how busy each month is: the month, where its rows start, and where they end."""
    trade = {
        date(year, month, 1): round(usual * _YEARLY_GROWTH**age)
        for age, year in enumerate(_YEARS)
        for month, usual in enumerate(_TRADE_BY_MONTH, start=1)
    }
    total = sum(trade.values())
    bounds = (rows * so_far // total for so_far in accumulate(trade.values(), initial=0))
    for month, (start, end) in zip(trade, pairwise(bounds), strict=True):
        if start < end:
            yield month, start, end
