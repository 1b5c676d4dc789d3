"""Decision trees."""

from typing import Annotated, Literal

import pyarrow as pa

from rolap.mining.options import Count, Within
from rolap.mining.registry import operator
from rolap.mining.training import Examples, Task
from rolap.progress import Progress

Criterion = Literal["gain", "gain_ratio", "gini"]


@operator()
def split_scores(data: pa.Table, *, task: Task, criterion: Criterion = "gain", progress: Progress) -> pa.Table:
    """Each feature's best split of the rows, the best first.

    Returns `feature`, `threshold`, the information `gain` in bits, the `gain_ratio`, and the `gini` index that is left
    after the split. Branches are weighted by their sizes.

    A number is split into `feature < threshold` and the rest, with NULL on the side that suits it. Dates count in days
    since 1970 here, and times in seconds. A category has a branch for each value, and no threshold. `criterion` ranks
    the features. As in C4.5, `'gain_ratio'` still places a threshold by its gain.
    """
    from rolap.mining.trees.training import best_split_scores

    return best_split_scores(Examples.of(data, task), criterion, progress)


@operator(learner="rolap.mining.trees.learner")
def decision_tree(
    data: pa.Table,
    *,
    task: Task,
    criterion: Criterion = "gain_ratio",
    prune: bool = True,
    confidence: Annotated[float, Within(0, 0.5, above=True)] = 0.25,
    min_leaf_size: Count | None = None,
    max_depth: Count | None = None,
    max_branches: Annotated[int, Within(2, 10**9)] = 8,
    progress: Progress,
) -> pa.Table:
    """A decision tree, after ID3 and C4.5. `model_tree` shows it, and `model_rules` gives a rule for each leaf.

    A number is split at a threshold, and all thresholds are tried. A category gets a branch for each value, or two
    groups of values if it has more than `max_branches` or a branch would be too small. NULL goes where it fitted best
    in training. A value that a node has not met follows its largest branch.

    Pruning turns a subtree into a leaf unless it has fewer errors on a pessimistic estimate; a lower `confidence`
    prunes more. With `prune := false` the tree grows until its leaves are pure or their rows are alike.
    `min_leaf_size` is 2 with pruning, and 1 without. The limit is 67 million rows.
    """
    from rolap.mining.trees.growing import Limits
    from rolap.mining.trees.training import train

    examples = Examples.of(data, task)
    limits = Limits(criterion, min_leaf_size or (2 if prune else 1), max_branches, max_depth, charges=prune)
    tree = train(examples, limits, confidence if prune else None, progress)
    options = {"criterion": criterion, "prune": prune, "confidence": confidence, "min_leaf_size": limits.min_leaf_size}
    return examples.model("decision_tree", options | {"max_depth": max_depth, "max_branches": max_branches}, tree.state)
