"""Training an SVM with a kernel, by solving its dual problem a few rows at a time.

The problem is to minimize `w K w / 2 - aims w`, where the weights add up to 0 and each lies between its bounds. A
weight's pull is its aim less `(K w)`. It is solved when no weight that can rise pulls harder than one that can fall.

The rows that break this most are solved for while the others wait. Their part of K fits in memory, and they are taken
by pairs, as in LIBSVM (Fan, Chen and Lin, 2005). Unlike a call of LIBSVM, this can be stopped.
"""

from collections.abc import Callable

import numpy as np

from rolap.errors import MiningError
from rolap.mining.networks.network import Kernel, pieces
from rolap.mining.threads import in_parallel, one_thread
from rolap.ptree.bits import kernel, reads, writes

_TOLERANCE = 1e-3
_MOST_STEPS = 10_000_000
_STEPS_AT_ONCE = 50_000
_LEAST_PART, _MOST_PART = 64, 2048
_ROOM = 1.5  # of a part, for each weight that is between its bounds
_CLOSER = 0.1  # how much of its gap a part is left with, since the rows that wait will move it again
_WORTH_THREADS = 8  # pieces


def solve(
    function: Kernel, rows: np.ndarray, aims: np.ndarray, bounds: np.ndarray, tell: Callable[[], None]
) -> tuple[np.ndarray, float, bool]:
    """The weights, the bias, and whether they settled. A weight lies between 0 and its bound, which may be negative."""
    lefts, lows, highs = function.left(rows), bounds.clip(max=0), bounds.clip(min=0)
    weights, pulls, changed, steps = np.zeros(len(aims)), aims.copy(), np.zeros(0, int), 0
    with one_thread(), np.errstate(all="ignore"):
        while True:
            up, down = np.where(weights < highs, pulls, -np.inf), np.where(weights > lows, -pulls, -np.inf)
            is_free, gap = np.isfinite(up + down), up.max() + down.max()
            if gap < _TOLERANCE or steps >= _MOST_STEPS:
                bias = pulls[is_free].mean() if is_free.any() else (up.max() - down.max()) / 2
                return weights, bias, gap < _TOLERANCE
            part = _next_part(up, down, is_free, changed)
            products, moved = function(lefts[part], function.right(lefts[part])), weights[part]
            _check(products.diagonal())  # which holds the largest
            wanted = max(_TOLERANCE, _CLOSER * gap)
            steps += _step_by_pairs(products, lows[part], highs[part], moved, pulls[part], wanted, _STEPS_AT_ONCE)
            changes, weights[part] = moved - weights[part], moved
            order = np.argsort(-abs(changes), kind="stable")[: np.count_nonzero(changes)]
            changed = part[order]
            pulls -= _sums(function, lefts, changed, changes[order], tell)
            _check(pulls)


def _next_part(up: np.ndarray, down: np.ndarray, is_free: np.ndarray, changed: np.ndarray) -> np.ndarray:
    """The rows that pull hardest each way. Some that changed last stay, or two parts would undo each other's work."""
    size = int(np.clip(_ROOM * np.count_nonzero(is_free), _LEAST_PART, _MOST_PART))
    if size >= len(up):
        return np.arange(len(up))
    kept = changed[is_free[changed]][: size // 2]
    up[kept] = down[kept] = -np.inf
    fresh = (size - len(kept)) // 2
    return np.unique(np.concatenate([kept, *(np.argpartition(-urges, fresh)[:fresh] for urges in (up, down))]))


def _sums(
    function: Kernel, lefts: np.ndarray, rows: np.ndarray, weights: np.ndarray, tell: Callable[[], None]
) -> np.ndarray:
    """`K w`, where only these rows have weight."""
    rights, work, sums = function.right(lefts[rows]), pieces(len(lefts), len(rows) + 1), np.empty(len(lefts))

    def add_up(piece: slice) -> None:
        with np.errstate(all="ignore"):
            sums[piece] = function(lefts[piece], rights) @ weights

    for _ in (in_parallel if len(work) > _WORTH_THREADS else map)(add_up, work):
        tell()
    return sums


def _check(values: np.ndarray) -> None:
    if not abs(values).max() < np.finfo(np.float32).max:  # they are squared and multiplied yet
        raise MiningError("The kernel's values overflowed. Give a lower gamma or degree.")


@kernel(reads("float64", 2), *[reads("float64")] * 2, *[writes("float64")] * 2, "float64", "int64", allocates=False)
def _step_by_pairs(
    products: np.ndarray,
    lows: np.ndarray,
    highs: np.ndarray,
    weights: np.ndarray,
    pulls: np.ndarray,
    tolerance: float,
    most_steps: int,
) -> int:
    """Move weight to the row that pulls up hardest, from the one whose loss of it gains most."""
    for step in range(most_steps):
        rising, hardest = 0, -np.inf
        for row in range(len(pulls)):
            pull = pulls[row] if weights[row] < highs[row] else -np.inf
            if pull > hardest:
                rising, hardest = row, pull
        falling, gap, best, best_curve = 0, 0.0, 0.0, 1.0
        for row in range(len(pulls)):
            slope = max(hardest - pulls[row], 0.0) if weights[row] > lows[row] else 0.0
            curve = max(products[rising, rising] + products[row, row] - 2 * products[rising, row], 1e-12)
            gap = max(gap, slope)
            if slope * slope * best_curve > best * best * curve:
                falling, best, best_curve = row, slope, curve
        if gap < tolerance:
            return step + 1
        room_up, room_down = highs[rising] - weights[rising], weights[falling] - lows[falling]
        moved = min(best / best_curve, room_up, room_down)
        weights[rising] = highs[rising] if moved == room_up else weights[rising] + moved
        weights[falling] = lows[falling] if moved == room_down else weights[falling] - moved
        for row in range(len(pulls)):
            pulls[row] -= moved * (products[rising, row] - products[falling, row])
    return most_steps
