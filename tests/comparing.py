"""What it means for two answers to be the same: floats within rounding, and everything else exactly."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

Row = tuple[Any, ...]


@dataclass(frozen=True)
class Likeness:
    """How far two values may differ and still be the same answer."""

    tolerance: float = 1e-9
    case_blind: bool = False  # for NOCASE groups, where any spelling may stand for the rest

    def same(self, left: Row, right: Row) -> bool:
        (left_exact, left_floats), (right_exact, right_floats) = self._split(left), self._split(right)
        return left_exact == right_exact and self._close(left_floats, right_floats)

    def unmatched(self, expected: Sequence[Row], actual: Sequence[Row]) -> tuple[list[Row], list[Row]]:
        """The rows missing from `actual`, and those that it has too many of, whatever their order."""
        waiting = defaultdict(list)
        for row in expected:
            exact, floats = self._split(row)
            waiting[exact].append((floats, row))

        unexpected = []
        for row in actual:
            exact, floats = self._split(row)
            for place, (candidate, _) in enumerate(waiting[exact]):
                if self._close(candidate, floats):
                    del waiting[exact][place]
                    break
            else:
                unexpected.append(row)
        return [row for rows in waiting.values() for _, row in rows], unexpected

    def _split(self, row: Row) -> tuple[str, list[float]]:
        """A row as text with its floats taken out, and those floats. A repr tells 1.5 from 1.50, and 1 from True."""
        floats = []

        def mask(value: Any) -> Any:
            match value:
                case float():
                    floats.append(value)
                    return float
                case str() if self.case_blind:
                    return value.lower()
                case list() | tuple():
                    return [mask(item) for item in value]
                case dict():
                    return {key: mask(item) for key, item in value.items()}
            return value

        return repr(mask(row)), floats

    def _close(self, left: list[float], right: list[float]) -> bool:
        return all(
            math.isclose(a, b, rel_tol=self.tolerance, abs_tol=self.tolerance) or (math.isnan(a) and math.isnan(b))
            for a, b in zip(left, right, strict=True)
        )
