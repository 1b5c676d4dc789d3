"""Fuzzy membership and logic. Each function is written once, as a SQL macro, and DuckDB always computes it."""

from dataclasses import dataclass

from rolap.quoting import literal


@dataclass(frozen=True)
class Scalar:
    name: str
    parameters: tuple[str, ...]
    formula: str
    summary: str
    needs: str = ""  # of the parameters

    @property
    def signature(self) -> str:
        return f"{self.name}({', '.join(self.parameters)})"

    def call(self, *arguments: str) -> str:
        """In SQL. All is computed in doubles, and NULL or NaN in any argument gives NULL."""
        unknown = " OR ".join(f"coalesce(isnan({name}), true)" for name in self.parameters)
        # error() is volatile, which would keep every query that it is in from being accelerated.
        complaint = f"CAST({literal(f'{self.name} needs {self.needs}')} AS DOUBLE)"
        check = f" WHEN NOT ({self.needs}) THEN {complaint}" * bool(self.needs)
        # A macro alone would compute an argument anew wherever the formula names it.
        function = f"lambda {', '.join(self.parameters)}: CASE WHEN {unknown} THEN NULL{check} ELSE {self.formula} END"
        return f"invoke({function}, {', '.join(f'CAST({argument} AS DOUBLE)' for argument in arguments)})"

    @property
    def macro(self) -> str:
        """The statement that defines it."""
        return f"CREATE TEMP MACRO {self.signature} AS {self.call(*self.parameters)}"


def _trapezoid(a: str, b: str, c: str, d: str) -> str:
    # A side whose foot is at infinity never falls.
    return (
        f"CASE WHEN x BETWEEN {b} AND {c} OR (x < {b} AND isinf({a})) OR (x > {c} AND isinf({d})) THEN 1"
        f" WHEN x <= {a} OR x >= {d} THEN 0"
        f" WHEN x < {b} THEN (x - {a}) / ({b} - {a}) ELSE ({d} - x) / ({d} - {c}) END"
    )


SCALARS = {
    scalar.name: scalar
    for scalar in (
        Scalar(
            "fuzzy_triangle",
            ("x", "a", "b", "c"),
            _trapezoid("a", "b", "b", "c"),
            "A degree that rises from 0 at `a` to 1 at `b`, and falls to 0 at `c`.",
            needs="a <= b AND b <= c",
        ),
        Scalar(
            "fuzzy_trapezoid",
            ("x", "a", "b", "c", "d"),
            _trapezoid("a", "b", "c", "d"),
            "A degree that rises from 0 at `a` to 1 at `b`, stays there until `c`, and falls to 0 at `d`.",
            needs="a <= b AND b <= c AND c <= d",
        ),
        Scalar(
            "fuzzy_gaussian",
            ("x", "centre", "spread"),
            "exp(-0.5 * pow((x - centre) / spread, 2))",
            "A degree that is 1 at `centre`, on a bell whose standard deviation is `spread`.",
            needs="spread > 0 AND isfinite(spread) AND isfinite(centre)",
        ),
        Scalar(
            "fuzzy_sigmoid",
            ("x", "centre", "slope"),
            "1 / (1 + exp(slope * (centre - x)))",
            "A degree that rises through 0.5 at `centre`, or falls if `slope` is negative.",
            needs="slope <> 0 AND isfinite(slope) AND isfinite(centre)",
        ),
        Scalar("fuzzy_and", ("a", "b"), "least(a, b)", "The lesser of two degrees."),
        Scalar("fuzzy_or", ("a", "b"), "greatest(a, b)", "The greater of two degrees."),
        Scalar("fuzzy_not", ("a",), "1 - a", "One minus a degree."),
    )
}
