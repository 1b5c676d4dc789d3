"""Fuzzy sets over a column."""

from collections.abc import Iterator

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from rolap.errors import MiningError, suggestion
from rolap.mining.calculator import calculator
from rolap.mining.features import Feature
from rolap.mining.fuzzy import SCALARS, Scalar
from rolap.mining.options import Column
from rolap.mining.registry import operator
from rolap.mining.tables import Added, sql_type, with_sql_types
from rolap.progress import Progress
from rolap.quoting import fold

Shape = list[float] | dict[str, list[float]]

_SHAPES = {name.removeprefix("fuzzy_"): scalar for name, scalar in SCALARS.items() if scalar.parameters[0] == "x"}


@operator()
def fuzzify(data: pa.Table, *, feature: Column, sets: dict[str, Shape], progress: Progress) -> Added:
    """The input, plus each row's degree, from 0 to 1, in each fuzzy set: `income_high` for the set 'high' of `income`.

    `sets` gives each set's shape: three numbers for a triangle, four for a trapezoid, `{'gaussian': [centre, spread]}`
    or `{'sigmoid': [centre, slope]}`. The degrees are those of `fuzzy_triangle`, `fuzzy_trapezoid`, `fuzzy_gaussian`
    and `fuzzy_sigmoid`, and need not add up to 1. NULL and NaN give NULL.
    """
    degrees = _degrees(data, feature, sets, progress)
    return Added(pa.table({f"{feature}_{name}": column for name, column in degrees}))


@operator(reads_only_named=True)
def fuzzy_sets(data: pa.Table, *, feature: Column, sets: dict[str, Shape], progress: Progress) -> pa.Table:
    """A row for each fuzzy set: its `name`, its `support` and its `kernel`.

    The support is the sorted list of the feature's values whose degree is above 0, and the kernel of those whose degree
    is 1. `support_count` and `kernel_count` count their rows. `cardinality` is the sum of all rows' degrees, and
    `height` the greatest. `sets` is as in `fuzzify`.
    """
    data = data.select([feature]).sort_by(feature)  # so that no sum depends on the order of the rows
    values, rows = data[feature], []
    for name, degrees in _degrees(data, feature, sets, progress):
        parts = {"support": values.filter(pc.greater(degrees, 0)), "kernel": values.filter(pc.equal(degrees, 1))}
        row = {
            "name": [name],
            **{part: pa.ListArray.from_arrays([0, len(u := pc.unique(held))], u) for part, held in parts.items()},
            **{f"{part}_count": [len(held)] for part, held in parts.items()},
            "cardinality": [float(degrees.drop_null().to_numpy().sum())],
            "height": [pc.max(degrees).as_py() or 0.0],
        }
        rows.append(pa.table(row))
    kind = sql_type(data.field(feature))
    return with_sql_types(pa.concat_tables(rows), support=kind and f"{kind}[]", kernel=kind and f"{kind}[]")


def _degrees(
    data: pa.Table, feature: str, sets: dict[str, Shape], progress: Progress
) -> Iterator[tuple[str, pa.ChunkedArray]]:
    if Feature.of(feature, data[feature].slice(0, 0)).kind != "number":
        raise MiningError(f"{feature} is not a number. Cast it, or take a number from it, as year() does.")
    if not sets:
        raise MiningError("sets names no set.")
    with calculator() as connection:
        values = connection.from_arrow(pa.table({"held": data[feature]}))
        for done, (name, shape) in enumerate(sets.items()):
            progress(f"Grading {name}", done / len(sets))
            scalar, numbers = _function(name, shape)
            constants = [f"'{number!r}'" for number in numbers]
            try:
                if data[feature].null_count == len(data):  # no row would show a wrong shape
                    connection.execute(f"SELECT {scalar.call('0', *constants)}").fetchall()
                degrees = values.project(scalar.call("held", *constants)).to_arrow_table()
            except duckdb.ConversionException as error:
                raise MiningError(
                    f"The set {name!r} is {numbers}, but {scalar.signature} needs {scalar.needs}."
                ) from error
            yield name, degrees.column(0)


def _function(name: str, shape: Shape) -> tuple[Scalar, list[float]]:
    if isinstance(shape, list):
        if len(shape) not in (3, 4):
            raise MiningError(f"The set {name!r} needs three numbers for a triangle, or four for a trapezoid.")
        shape = {"triangle" if len(shape) == 3 else "trapezoid": shape}
    if len(shape) != 1:
        raise MiningError(f"The set {name!r} must have one shape, such as {{'gaussian': [centre, spread]}}.")
    ((kind, numbers),) = shape.items()
    if not (scalar := _SHAPES.get(fold(kind))):
        raise MiningError(f"There is no shape {kind!r}.{suggestion(kind, _SHAPES)}")
    if len(numbers) != len(scalar.parameters) - 1:
        raise MiningError(f"The set {name!r} needs the numbers [{', '.join(scalar.parameters[1:])}].")
    return scalar, numbers
