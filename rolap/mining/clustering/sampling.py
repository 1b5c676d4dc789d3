"""Random points of a cloud, chosen by their values and not by their places."""

import numpy as np

from rolap.mining.features import row_hashes
from rolap.mining.threads import in_pieces
from rolap.progress import Progress

_PIECE = 1 << 15
_SHIFT = np.uint64(42)


def sample(points: np.ndarray, size: int, random: np.random.Generator, progress: Progress) -> np.ndarray:
    """The numbers of so many points, or of all, in random order. Of equal points, one may stand for the others.

    Places are drawn in the sorted list of the points' hashes, so a value that many rows have is drawn as often as it
    should be. Sorting only the hashes, and then looking for the few that were drawn, is much quicker than `argsort`.
    """
    hashes = np.concatenate(
        in_pieces(lambda first, last: row_hashes(list(points[first:last].T)), len(points), _PIECE, progress, "Sampling")
    )
    drawn = np.sort(hashes)[random.choice(len(points), min(size, len(points)), replace=False)]
    is_wanted = np.zeros(1 << 22, bool)
    is_wanted[drawn >> _SHIFT] = True
    likely = np.flatnonzero(is_wanted[(hashes >> _SHIFT).view(np.int64)])
    likely = likely[np.argsort(hashes[likely])]
    found: np.ndarray = likely[np.searchsorted(hashes[likely], drawn)]
    return found
