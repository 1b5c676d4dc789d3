"""The classifiers that count on P-trees. They keep the training rows, and do their work in `predict`."""

from typing import Annotated, Literal

import pyarrow as pa

from rolap.mining.options import Count, Positive, Within
from rolap.mining.registry import operator
from rolap.mining.training import Examples, Task
from rolap.progress import Progress

Metric = Literal["euclidean", "manhattan", "chebyshev", "hobbit", "exponential_hobbit", "interval"]


@operator(learner="rolap.mining.lazy.voting")
def knn(
    data: pa.Table,
    *,
    task: Task,
    k: Count | None = None,
    metric: Metric = "euclidean",
    standardize: bool = True,
    progress: Progress,
) -> pa.Table:
    """A model in which the `k` nearest training rows vote, along with every row that is as near as the last of them.

    Without `k`, it is chosen by leaving training rows out one at a time, and the model's `options` show it. Numbers are
    measured in standard deviations, or with `standardize := false` in their own units. Different categories are 1
    apart. The [metrics](ptree-classifiers.md#metrics) `hobbit`, `exponential_hobbit` and `interval` are after Denton.
    """
    from rolap.mining.lazy import voting

    examples = Examples.of(data, task)
    k, state = voting.train(examples, metric, standardize, "nearest", k, progress)
    return examples.model("knn", {"k": k, "metric": metric, "standardize": standardize}, state)


@operator(learner="rolap.mining.lazy.voting")
def kernel_density(
    data: pa.Table,
    *,
    task: Task,
    kernel: Literal["gaussian", "step"] = "gaussian",
    bandwidth: Positive | None = None,
    metric: Metric = "euclidean",
    standardize: bool = True,
    progress: Progress,
) -> pa.Table:
    """A model that sums a kernel of the distance over the training rows of each class, after Denton.

    `bandwidth` is the Gaussian's standard deviation, or the step's radius. Without it, it is chosen by leaving training
    rows out one at a time. Where a step holds no row, the nearest rows vote. Distances are those of `knn`.
    """
    from rolap.mining.lazy import voting

    examples = Examples.of(data, task)
    bandwidth, state = voting.train(examples, metric, standardize, kernel, bandwidth, progress)
    options = {"kernel": kernel, "bandwidth": min(bandwidth, 1e300), "metric": metric, "standardize": standardize}
    return examples.model("kernel_density", options, state)


@operator(learner="rolap.mining.lazy.rules")
def lazy_rules(
    data: pa.Table,
    *,
    task: Task,
    paths: Annotated[int, Within(1, 200)] = 20,
    min_gain: Annotated[float, Within(0, 1000)] = 4.0,
) -> pa.Table:
    """A model that grows rules around each row when it is asked to classify it, after Denton.

    A path narrows the training rows by one test after another, each a category or an interval that the row itself is
    in. It stops when one class is left, or when no test gains `min_gain`: a split that chance would give once in
    e^`min_gain` times. Each of the `paths` starts with a different test, and they vote. `predict` adds a `reason`, the
    SQL condition of the path that is surest of the prediction.
    """
    from rolap.mining.lazy import rules

    examples = Examples.of(data, task)
    return examples.model("lazy_rules", {"paths": paths, "min_gain": min_gain}, rules.train(examples))


@operator(learner="rolap.mining.lazy.bayes")
def semi_naive_bayes(
    data: pa.Table,
    *,
    task: Task,
    threshold: Annotated[float, Within(0)] = 0.3,
    rounds: Annotated[int, Within(1, 100)] = 2,
    anticorrelation: bool = False,
    bandwidth: Annotated[float, Within(0, 1, above=True)] | None = None,
) -> pa.Table:
    """A kernel naive Bayes model that joins the features that are correlated at the row to classify, after Denton.

    Two features are joined if rows resemble this one in both of them more than 1 + `threshold` times as often as
    independence would have it; with `anticorrelation`, also if less than 1 - `threshold` times. Each of the `rounds`
    joins pairs, so two rounds join up to four features. With `threshold := 'inf'::DOUBLE` it is kernel naive Bayes.
    `bandwidth` is the share of the rows on either side of a number that resemble it; without it, each feature gets
    the one that fits best. It takes up to 1,000 features.
    """
    from rolap.mining.lazy import bayes

    examples = Examples.of(data, task)
    return examples.model("semi_naive_bayes", *bayes.train(examples, bandwidth, threshold, rounds, anticorrelation))
