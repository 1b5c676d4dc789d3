"""Every classifier's error and time on seven UCI sets, beside scikit-learn's nearest equivalent.

    ROLAP_TEST_DATA=... python -m benchmarks.classifiers [--only CLASSIFIER...] [--sets SET...] [--results FILE]

adult has its official split, and the others ten folds, the same on both sides. Both sides use their defaults. A time
covers training and predicting from the raw table, and is the mean over the folds.
"""

import argparse
import json
import os
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from sklearn.model_selection import StratifiedKFold

import rolap
from benchmarks.classifier_peers import PEERS, peer_predictions
from benchmarks.harness import timed
from rolap.mining.registry import operators

SETS = ["adult", "kr_vs_kp", "mushroom", "sick_euthyroid", "spambase", "splice", "waveform"]
FOLDS = 10

Classify = Callable[[pa.Table, pa.Table], np.ndarray]


def main() -> None:
    trainers = [name for name, known in sorted(operators().items()) if known.learner and "target" in known.options]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=trainers, default=trainers, metavar="CLASSIFIER")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS, metavar="SET")
    parser.add_argument("--results", type=Path, help="a file that keeps each finished cell; those in it are not run")
    parser.add_argument("--again", action="store_true", help="run rolap's cells even if the file has them")
    arguments = parser.parse_args()
    if "ROLAP_TEST_DATA" not in os.environ:
        parser.error("ROLAP_TEST_DATA must name the folder of public test data")
    warnings.simplefilter("ignore")  # the peers' complaints about their own defaults

    lines = arguments.results.read_text().splitlines() if arguments.results and arguments.results.exists() else []
    kept = {(cell["classifier"], cell["set"]): cell for cell in map(json.loads, lines)}

    def row(title: str, name: str, classify: Classify, again: bool = False) -> None:
        for data_set in arguments.sets:
            if again or (name, data_set) not in kept:
                kept[name, data_set] = {"classifier": name, "set": data_set, **measure(classify, data_set)}
                with (arguments.results or Path(os.devnull)).open("a") as file:
                    print(json.dumps(kept[name, data_set]), file=file)
        cells = ["{error:.2%}, {seconds:.2f} s".format(**kept[name, data_set]) for data_set in arguments.sets]
        print(f"| {title} | {' | '.join(cells)} |", flush=True)

    print(f"| Error, time | {' | '.join(arguments.sets)} |\n|---|{'---:|' * len(arguments.sets)}")
    with rolap.connect() as db:
        for name in arguments.only:
            row(f"**`{name}`**", name, partial(our_predictions, db, name), arguments.again)
            if peer := PEERS.get(name):
                row(peer.title, peer.title, partial(peer_predictions, peer))


def measure(classify: Classify, data_set: str) -> dict[str, float]:
    wrong, times = [], []
    for training, test in splits(data_set):
        unknown = test.drop_columns("class")
        if not times:  # imports and compiled code are loaded beforehand
            classify(training.take(np.arange(0, len(training), len(training) // 300)), unknown[:10])
        seconds, predictions = timed(partial(classify, training, unknown))
        wrong.append(predictions != test["class"].to_numpy())
        times.append(seconds)
    return {"error": np.concatenate(wrong).mean(), "seconds": np.mean(times)}


def splits(data_set: str) -> Iterator[tuple[pa.Table, pa.Table]]:
    if data_set == "adult":
        yield read("adult_train"), read("adult_test")
        return
    table = read(data_set)
    for training, test in StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(table["class"], table["class"]):
        yield table.take(training), table.take(test)


def read(name: str) -> pa.Table:
    """The features, and then the target as text, named `class`."""
    table = pq.read_table(Path(os.environ["ROLAP_TEST_DATA"], "uci", f"{name}.parquet"))
    features = [column for column in table.column_names[:-1] if column not in ("id", "instance_name")]
    return table.select(features).append_column("class", pc.cast(table.columns[-1], pa.string()))


def our_predictions(db: rolap.Warehouse, name: str, training: pa.Table, unknown: pa.Table) -> np.ndarray:
    model = getattr(db.mine, name)(training, target="class").to_arrow_table()
    return db.mine.predict(model, unknown).to_arrow_table()["prediction"].to_numpy()


if __name__ == "__main__":
    main()
