"""Training: breed a rule, set its rows aside, and go on with the others."""

from functools import partial

import numpy as np

from rolap.mining.genetic.evolution import Breeding, Genome, Judge, fittest_rule
from rolap.mining.genetic.genes import ANY, Gene, passes, state_of
from rolap.mining.training import Examples
from rolap.progress import Progress

MOST_JUDGED_ROWS = 32_768


def train(
    examples: Examples, breeding: Breeding, max_rules: int, seed: int, progress: Progress
) -> dict[str, np.ndarray]:
    """A model's state. The examples must be shuffled, since the first of them stand for all."""
    features, labels, weights = examples.encoder.features, examples.labels, examples.class_weights
    genes, values = [], np.empty((len(features), len(labels)), np.uint8)
    for at, (feature, column) in enumerate(zip(features, examples.columns, strict=True)):
        progress(f"Binning {feature.name}", 0)
        genes.append(Gene.fit(feature, column))
        values[at] = genes[at].bits_of(column)
    genome, random = Genome.of(values, [feature.is_number for feature in features]), np.random.default_rng(seed)

    rules, counts, left = list[np.ndarray](), list[np.ndarray](), np.arange(len(labels))
    while len(rules) + 1 < max_rules and np.ptp(labels[judged := left[:MOST_JUDGED_ROWS]]):
        judge = Judge(genome, sample := values[:, judged], labels[judged], weights)
        tell = partial(progress, f"Breeding rule {len(rules) + 1}", 1 - len(left) / len(labels))
        if (bred := fittest_rule(genome, judge, breeding, random, tell)) is None:
            break
        bred[(bred != genome.anything) & sample.all(axis=1)] &= ~1  # no test needs to name a NULL that no row has
        rules.append(np.array(list(map(Gene.finished, genes, bred.tolist(), genome.anything.tolist()))))
        covered = passes(rules[-1], values, left)
        counts.append(np.bincount(labels[left[covered]], minlength=examples.classes))
        left = left[~covered]

    rest = np.bincount(labels[left], minlength=examples.classes)
    while rules and (counts[-1] * weights).argmax() == (rest * weights).argmax():  # the last rule says that anyway
        rules.pop()
        rest += counts.pop()
    state = {"rules": np.array([*rules, [ANY] * len(genes)]), "counts": np.array([*counts, rest])}
    return {**state, "class_weights": weights, **state_of(genes)}
