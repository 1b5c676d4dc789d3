"""Fuzzy membership and logic. Each function is written once, as a SQL macro, and DuckDB always computes it."""

import re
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

    @property
    def macro(self) -> str:
        """The statement that defines it. All is computed in doubles, and NULL or NaN in any argument gives NULL."""
        if not self.needs:
            # A macro repeats an argument wherever it is named, so a chain of these would double with each link.
            degree = re.sub(r"\b([ab])\b", r"coalesce(CAST(\1 AS DOUBLE), 'nan')", self.formula)
            return f"CREATE TEMP MACRO {self.signature} AS list_filter([{degree}], lambda d: NOT isnan(d))[1]"
        cases = f"WHEN {' OR '.join(f'coalesce(isnan({name}), true)' for name in self.parameters)} THEN NULL"
        names = re.compile(rf"\b({'|'.join(self.parameters)})\b")

        def cast(sql: str) -> str:
            return names.sub(r"CAST(\1 AS DOUBLE)", sql)

        # error() is volatile, which would keep every query that it is in from being accelerated.
        complaint = f"CAST({literal(f'{self.name} needs {self.needs}')} AS DOUBLE)"
        check = f" WHEN NOT ({cast(self.needs)}) THEN {complaint}"
        return f"CREATE TEMP MACRO {self.signature} AS CASE {cast(cases)}{check} ELSE {cast(self.formula)} END"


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
        # NaN is the greatest number, so `least` would hide it.
        Scalar("fuzzy_and", ("a", "b"), "0 - greatest(-a, -b)", "The lesser of two degrees."),
        Scalar("fuzzy_or", ("a", "b"), "greatest(a, b)", "The greater of two degrees."),
        Scalar("fuzzy_not", ("a",), "1 - a", "One minus a degree."),
    )
}
