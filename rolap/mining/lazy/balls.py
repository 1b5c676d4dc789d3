"""The kernel that grows a ball around a point, and counts the rows of each class in it."""

import numpy as np

from rolap.mining.lazy.counting import SCRATCH, VERTICAL, Scratch, choose, mark
from rolap.mining.lazy.vertical import Vertical
from rolap.ptree.bits import Integers, count_ones, kernel, reads, writes


@kernel(VERTICAL, SCRATCH, reads("int64", 4), "int64", writes("int64", 3), allocates=False)
def count_balls(table: Vertical, scratch: Scratch, ranges: Integers, enough: int, counts: Integers) -> None:
    """`ranges` has each axis's low and high, by point and radius. A ball stops growing once it has enough rows."""
    points, radii, axes, _ = ranges.shape
    for point in range(points):
        for radius in range(radii):
            ball = scratch.everything
            for axis in range(axes):
                mark(table, scratch, axis, axis, ranges[point, radius, axis, 0], ranges[point, radius, axis, 1])
                choose(scratch, ball, axis)
                ball = scratch.chosen
                if not ball.starts[-1]:
                    break
            rows = 0
            for label in range(counts.shape[2]):
                for at in range(ball.starts[label], ball.starts[label + 1]):
                    counts[point, radius, label] += np.int64(count_ones(ball.words[at]))
                rows += counts[point, radius, label]
            if rows >= enough:
                break
