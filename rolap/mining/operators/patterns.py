"""Classifiers on frequent patterns."""

from typing import Annotated

import pyarrow as pa

from rolap.mining.options import SEED, Count, Seed, Share, Within
from rolap.mining.registry import operator
from rolap.mining.training import Examples, Task
from rolap.progress import Progress

PatternSize = Annotated[int, Within(1, 4)]


@operator(learner="rolap.mining.patterns.linear")
def pattern_classifier(
    data: pa.Table,
    *,
    task: Task,
    min_support: Share = 0.05,
    max_size: PatternSize = 3,
    max_patterns: Annotated[int, Within(0, 2000)] = 100,
    seed: Seed = SEED,
    progress: Progress,
) -> pa.Table:
    """Logistic regression on the features and on their most telling combinations, after Cheng et al. (2007).

    A pattern is up to `max_size` tests, such as `age >= 30 AND plan = 'basic'`. For each class, the tests are the two
    sides of the 32 splits that say most of it, and the patterns are those that `min_support` of its rows match. Up to
    `max_patterns` in all are kept, for high information gain and little overlap. Of those that match the same rows,
    and so make one closed pattern, only the shortest is. A trial on held-out rows decides how strongly their weights
    are held back, so they do little harm where single features say it all.

    `model_rules` lists the patterns, each with the class that it was mined for. `model_weights` gives what each feature
    and pattern adds to a class's log odds: `weight` in the column's own units, and `scaled_weight` for a standard
    deviation. A prediction's `reason` is the weightiest of its class's patterns that the row matches, if there is one.

    Patterns are mined on at most 10,000 rows, and weights fitted on at most 50 million numbers. The samples, which
    `seed` draws, spare the rare classes.
    """
    from rolap.mining.patterns.fitting import Wanted, train

    examples = Examples.of(data, task).shuffled(seed)
    state, rows = train(examples, Wanted(min_support, max_size, max_patterns), progress)
    notes = [f"The weights were fitted on a sample of {rows:,} rows."] * (rows < len(examples.labels))
    options = {"min_support": min_support, "max_size": max_size, "max_patterns": max_patterns, "seed": seed}
    return examples.model("pattern_classifier", options, state, notes)


@operator(learner="rolap.mining.patterns.tree")
def pattern_tree(
    data: pa.Table,
    *,
    task: Task,
    min_support: Share = 0.05,
    max_size: PatternSize = 3,
    max_depth: Count | None = None,
    seed: Seed = SEED,
    progress: Progress,
) -> pa.Table:
    """A tree that splits on combinations of tests, mined anew at each node, after Fan et al. (2008).

    A pattern is up to `max_size` tests, such as `age >= 30 AND plan = 'basic'`. At each node, the tests are the two
    sides of the 16 splits that say most of the class, and the patterns are those that `min_support` of the node's rows
    match. So a pattern that is rare in the table is reached further down. The one with the highest information gain,
    less a charge for each test, parts the rows that match from the rest. The tree is pruned as in C4.5.

    `model_tree` shows it, `model_rules` gives a rule for each leaf, and a prediction's `reason` is its leaf's rule.
    A node of more than 10,000 rows mines a sample, which `seed` draws and which spares the rare classes.
    """
    from rolap.mining.patterns.growing import train

    examples = Examples.of(data, task).shuffled(seed)
    options = {"min_support": min_support, "max_size": max_size, "max_depth": max_depth, "seed": seed}
    return examples.model("pattern_tree", options, train(examples, min_support, max_size, max_depth, progress))
