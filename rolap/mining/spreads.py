"""Putting numbers on a common scale."""

from typing import Literal

import numpy as np

from rolap.mining.dense import centre_and_spread

Spread = Literal["standard_deviation", "mean_absolute_deviation", "range"]


def origin_and_unit(values: np.ndarray, spread: Spread) -> tuple[float, float]:
    """What to subtract and what to divide by, ignoring NaN. The unit is never 0."""
    known = values[~np.isnan(values)]
    if not len(known):
        return 0, 1
    if spread == "range":
        origin, unit = known.min(), np.ptp(known)
    else:
        known.sort()  # so that no sum depends on the order of the rows
        origin, unit = centre_and_spread(known)
        unit = abs(known - origin).mean() if spread == "mean_absolute_deviation" else unit
    return float(origin), float(unit) or 1
