"""Growing a tree that mines the rows of each node, and splits on the best pattern (Fan et al., KDD 2008)."""

from collections import deque

import numpy as np

from rolap.mining.levels import Levels
from rolap.mining.nodes import Nodes
from rolap.mining.patterns.candidates import Sample, candidates
from rolap.mining.patterns.pattern import Pattern, matches, to_state
from rolap.mining.training import Examples
from rolap.progress import Progress

_SPLITS = 16
_CONFIDENCE = 0.25


def train(
    examples: Examples, min_support: float, max_size: int, max_depth: int | None, progress: Progress
) -> dict[str, np.ndarray]:
    levels = Levels.fit(examples.encoder.features, examples.columns)
    codes, weights = levels.encode(examples.columns), examples.relative_weights

    def best_pattern(rows: np.ndarray, labels: np.ndarray) -> Pattern:
        sample = Sample.of(codes, rows, labels, weights[labels])
        found = candidates(sample, levels, _SPLITS, min_support, max_size)
        return found.pattern(int(found.worths.argmax())) if found.worths.max(initial=0) > 0 else ()

    patterns: list[Pattern] = []
    parents, counts, settled = [], [], 0
    waiting = deque([(np.arange(codes.shape[1]), -1, 0)])
    while waiting:
        progress(f"Node {len(patterns) + 1:,}", settled / codes.shape[1])
        rows, parent, depth = waiting.popleft()
        labels = examples.labels[rows]
        pattern = best_pattern(rows, labels) if depth != max_depth and (labels != labels[0]).any() else ()
        if pattern:
            is_match = matches(pattern, levels, codes, rows)
            waiting += [(side, len(patterns), depth + 1) for side in (rows[is_match], rows[~is_match])]
        else:
            settled += len(rows)
        patterns.append(pattern)
        parents.append(parent)
        counts.append(np.bincount(labels, minlength=examples.classes))

    nodes = Nodes(np.array(parents), np.array(counts), weights)
    is_kept, splits = nodes.pruned(_CONFIDENCE)
    kept = to_state([patterns[node] if splits[node] else () for node in np.flatnonzero(is_kept)])
    return levels.state | kept | {"counts": nodes.counts[is_kept], "class_weights": weights}
