"""Rules by evolution."""

from dataclasses import asdict
from typing import Annotated

import pyarrow as pa

from rolap.errors import MiningError
from rolap.mining.options import SEED, Count, Seed, Share, Within
from rolap.mining.registry import operator
from rolap.mining.training import Examples, Task
from rolap.progress import Progress

MOST_FEATURES = 1000


@operator(learner="rolap.mining.genetic.learner")
def genetic_rules(
    data: pa.Table,
    *,
    task: Task,
    population: Annotated[int, Within(2, 5000)] = 400,
    generations: Count = 200,
    crossover: Share = 0.6,
    mutation: Share = 0.9,
    max_rules: Count = 200,
    seed: Seed = SEED,
    progress: Progress,
) -> pa.Table:
    """A model that is an ordered list of rules, each bred by a genetic algorithm on the rows that the others leave.

    A rule is a bit string, with a bit for each value of each feature that it lets pass, and a class: the commonest
    among its rows. Numbers are cut into 32 bins, of which a rule takes a run. Of a category's values the 60 commonest
    have a bit each, and the others share one.

    Parents are chosen by tournament from the `population`. `crossover` is the chance that two of one class mix their
    features' bits, and `mutation` that a child's bits for one feature change. Fitness is accuracy on the training rows
    (on 32,768 of them, if there are more), marked down for few rows and many tests. A rule is bred for `generations`,
    or until it stops improving. The list ends at `max_rules`, or when no rule is better than chance would give.

    The first rule that fits a row decides it and is its `reason`; the last is `true`. So `model_rules` counts, for each
    rule, only the rows that no earlier one takes. There may be 1,000 features at most.
    """
    from rolap.mining.genetic.covering import train
    from rolap.mining.genetic.evolution import Breeding

    examples = Examples.of(data, task)
    if (features := len(examples.columns)) > MOST_FEATURES:
        raise MiningError(
            f"genetic_rules takes {MOST_FEATURES:,} features at most, not {features:,}. Use decision_tree."
        )
    breeding = Breeding(population, generations, crossover, mutation)
    state = train(examples.shuffled(seed), breeding, max_rules, seed, progress)
    return examples.model("genetic_rules", {**asdict(breeding), "max_rules": max_rules, "seed": seed}, state)
