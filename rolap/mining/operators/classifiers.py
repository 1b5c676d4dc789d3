"""Perceptrons, neural networks, support vector machines and naive Bayes."""

from dataclasses import asdict, dataclass
from typing import Annotated, Literal

import pyarrow as pa

from rolap.errors import MiningError
from rolap.mining.options import SEED, Count, Seed, Share, Within
from rolap.mining.registry import operator
from rolap.mining.training import Examples, Task, is_quantity
from rolap.progress import Progress

Amount = Annotated[float, Within(0, 10**9)]
Factor = Annotated[float, Within(0, 10**9, above=True)]

_NETWORKS = "rolap.mining.networks.learner"


@operator(learner=_NETWORKS)
def perceptron(
    data: pa.Table,
    *,
    task: Task,
    epochs: Annotated[int, Within(1, 10**6)] | None = None,
    learning_rate: Factor = 1.0,
    seed: Seed = SEED,
    progress: Progress,
) -> pa.Table:
    """A neuron with a step activation, trained by the perceptron rule: one for two classes, or else one for each.

    If its last weights part the classes, it keeps them. If not, it keeps their mean over the whole of training, which
    predicts better. `epochs` defaults to between 5 and 1,000, fewer for more rows. A probability is estimated from the
    row's distance to the boundary.

    In `model_weights`, a row's score is the `(bias)` plus each `weight` times its number, or times 1 if its condition
    holds. A NULL number counts as the mean. A `scaled_weight` is for one standard deviation, so those can be compared.
    """
    from rolap.mining.networks import margins

    examples = Examples.of(data, task).shuffled(seed)
    epochs = epochs or min(max(200_000 // len(examples.labels), 5), 1000)
    options = {"epochs": epochs, "learning_rate": learning_rate, "seed": seed}
    return examples.model("perceptron", options, margins.perceptron(examples, options, progress).state)


@dataclass(frozen=True, kw_only=True)
class Learning:
    activation: Literal["sigmoid", "tanh", "relu"] = "sigmoid"
    optimizer: Literal["adam", "sgd"] = "adam"
    learning_rate: Factor = 0.01
    decay: Amount | None = None
    epochs: Count = 1000
    min_improvement: Amount = 0.001
    min_weight_change: Amount = 0
    target_error: Share | None = None
    seed: Seed = SEED


@operator(learner=_NETWORKS)
def neural_network(
    data: pa.Table, *, task: Task, hidden: list[Count] | None = None, learning: Learning, progress: Progress
) -> pa.Table:
    """A network of neurons, trained by backpropagation.

    `hidden` lists the sizes of the hidden layers: `[32]` by default, and `[]` for a single neuron. `optimizer := 'sgd'`
    is plain gradient descent with momentum. `decay` is the penalty on the squares of the weights: by default 1, and
    less in proportion for under 1,000 rows.

    Training stops at the first of these, and the model's `notes` say which:

    - it has run `epochs` times through the rows;
    - the mean log loss has not fallen by `min_improvement` for 300 batches of 200 rows, nor for 3 epochs (0 for never);
    - no weight has changed by `min_weight_change` in an epoch;
    - the share of training rows that are misclassified is at most `target_error`.

    `model_weights` is as for `perceptron`, with each weight's `layer` and `unit`. The limit is 10 million weights.
    """
    from rolap.mining.networks.backpropagation import train

    examples = Examples.of(data, task).shuffled(learning.seed)
    options = {"hidden": [32] if hidden is None else hidden, **asdict(learning)}
    if learning.decay is None:
        options["decay"] = min(len(examples.labels) / 1000, 1)
    network, why_stopped = train(examples, options, progress)
    return examples.model("neural_network", options, network.state, [why_stopped])


@operator(learner=_NETWORKS)
def svm(
    data: pa.Table,
    *,
    task: Task,
    kernel: Literal["rbf", "polynomial", "linear"] = "rbf",
    c: Factor = 1.0,
    gamma: Factor | None = None,
    degree: Annotated[int, Within(1, 10)] = 3,
    regression: bool | None = None,
    epsilon: Amount = 0.1,
    progress: Progress,
) -> pa.Table:
    """A support vector machine, which predicts a class or a number.

    `regression` defaults to true for a numeric target that has fractions, or more than 20 values, or a value for every
    other row. Errors within `epsilon` standard deviations of the target then cost nothing.

    `c` is the cost of a row on the wrong side of the margin. `gamma` scales the kernel, by default to the spread of the
    features. With three classes or more, each is set against the rest. A probability is estimated from the row's
    distance to the boundary.

    `kernel := 'linear'` squares its errors, takes millions of rows, and has `model_weights` as `perceptron` does. The
    other kernels take 100,000 rows, divided by the square root of the number of classes if there are more than two.
    """
    from rolap.mining.networks import margins

    regression = is_quantity(data[task.target]) if regression is None else regression
    if regression and task.class_weight:
        raise MiningError(f"A regression has no classes to weigh. Give regression := false to classify {task.target}.")
    examples = Examples.of(data, task, regression).shuffled(SEED)
    options = {"kernel": kernel, "c": c, "gamma": gamma, "degree": degree, "regression": regression, "epsilon": epsilon}
    network, is_settled = margins.svm(examples, options, progress)
    notes = [] if is_settled else ["Training stopped before the weights settled. Give a lower c, gamma or degree."]
    return examples.model("svm", network.options, network.state, notes)


@operator(learner="rolap.mining.bayes")
def naive_bayes(
    data: pa.Table,
    *,
    task: Task,
    estimate: Literal["gaussian", "binned", "kernel"] = "gaussian",
    bins: Annotated[int, Within(2, 10_000)] | None = None,
    smoothing: Amount | None = None,
    progress: Progress,
) -> pa.Table:
    """A classifier that takes the features to be independent within each class.

    `estimate` says how a number's distribution is learned. `'gaussian'` fits a bell curve. `'binned'` counts in `bins`
    of equal frequency or, by default, in as many as the classes call for. `'kernel'` counts in a window around the
    value, as `semi_naive_bayes` does. The last two suit skewed numbers better.

    NULL is a value like any other, and a value that training did not meet is ignored. `smoothing`, 1 by default, is
    added to each count of a Gaussian or binned model. With 0, a row that every class rules out is predicted NULL.

    In `model_weights`, a `weight` is the chance of the condition within the class, and a Gaussian has its `mean` and
    `deviation`.
    """
    from rolap.mining import bayes
    from rolap.mining.lazy import bayes as kernel_bayes

    if bins and estimate != "binned":
        raise MiningError("bins is for estimate := 'binned'.")
    examples = Examples.of(data, task)
    if estimate == "kernel":
        if smoothing is not None:
            raise MiningError("smoothing is for estimate := 'gaussian' or 'binned'.")
        options, state = kernel_bayes.train(examples)
    else:
        options = {"bins": bins, "smoothing": 1 if smoothing is None else smoothing}
        state = bayes.train(examples.shuffled(SEED), estimate == "binned", bins, progress)
    return examples.model("naive_bayes", {"estimate": estimate, **options}, state)
