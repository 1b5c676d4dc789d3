"""Itemsets and rules beside pyfim and mlxtend (pip install pyfim mlxtend), with every answer compared.

Each side starts from a DuckDB table of (basket_id, item_id) and ends with an Arrow table. ROLAP_TEST_DATA names the
folder that holds baskets/*.parquet.
"""

import argparse
import gc
import math
import os
import statistics
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow as pa

import rolap
from benchmarks.harness import timed
from rolap.cli import grocery

SUPPORTS = {"groceries": 0.001, "retail": 0.001, "t10i4d100k": 0.001, "mushroom": 0.2, "chess": 0.6}
COLUMNS = "basket := basket_id, item := item_id"
CONFIDENCE = 0.8


def main() -> None:
    steps = {kind: partial(beside_pyfim, kind) for kind in ("all", "closed", "maximal", "rules")}
    steps |= {"mlxtend": beside_mlxtend, "large": large}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=steps, action="append", help="a step to run (default: all)")
    gc.disable()  # as timeit does: collections would be charged to the peers, which make many Python objects
    for step in parser.parse_args().only or steps:
        with rolap.connect() as db:
            for name in SUPPORTS if step != "large" else ():
                file = Path(os.environ["ROLAP_TEST_DATA"], "baskets", f"{name}.parquet")
                db.sql(f"CREATE TABLE {name} AS FROM read_parquet(?)", [str(file)])
            steps[step](db)


def beside_pyfim(kind: str, db: rolap.Warehouse) -> None:
    import fim

    print(
        f"\n### {kind}\n\n| Data | Support | Rows | pyfim's best | Its call alone, ms | pyfim, ms | rolap, ms | Ratio |"
    )
    print("|---|---:|---:|---|---:|---:|---:|---:|")
    for name, support in SUPPORTS.items():
        baskets = baskets_of(db, name)
        options = {"target": kind[0], "supp": -math.ceil(round(support * len(baskets), 6)), "report": "a"}
        algorithms = [fim.eclat, fim.fpgrowth, fim.apriori]
        if kind == "rules":
            options |= {"conf": 100 * CONFIDENCE, "zmin": 2, "mode": "o"}
        else:
            algorithms += [fim.sam, fim.relim]
        # All are tried at a higher support first, and the best three go on: some are very slow on some sets.
        trial = options | {"supp": max(2 * options["supp"], (options["supp"] - len(baskets)) // 2)}
        algorithms.sort(key=lambda algorithm: timed(partial(algorithm, baskets, **trial))[0])
        alone, _, best = min(
            (median(partial(one, baskets, **options)), at, one) for at, one in enumerate(algorithms[:3])
        )

        def theirs(best: Callable = best, name: str = name, options: dict = options) -> pa.Table:
            names = ["consequent", "antecedent", "count"] if kind == "rules" else ["items", "count"]
            return pa.table(list(zip(*best(baskets_of(db, name), **options), strict=True)), names)

        found, expected = ours(db, name, kind), theirs()
        # pyfim leaves out an itemset that is in every basket.
        if as_set(found, len(baskets)) != as_set(expected, len(baskets)):
            raise AssertionError(f"{name}: rolap's answer is not pyfim's")
        their_time, our_time = median(theirs, 5), median(partial(ours, db, name, kind), 9)
        times = " | ".join(f"{seconds * 1000:,.1f}" for seconds in (alone, their_time, our_time))
        print(f"| {name} | {support:.1%} | {len(found):,} | {best.__name__} | {times} | {their_time / our_time:.1f} |")


def beside_mlxtend(db: rolap.Warehouse) -> None:
    """One run of FP-growth. Its Apriori needs many gigabytes for the sparse sets."""
    import pandas as pd
    from mlxtend.frequent_patterns import fpgrowth

    def theirs(name: str) -> pa.Table:
        lines = db.sql(f"FROM {name}").df()
        counts, (rows, keys) = lines.item_id.value_counts(), pd.factorize(lines.basket_id)
        items = counts.index[counts / len(keys) >= SUPPORTS[name]]
        columns = items.get_indexer(lines.item_id)
        matrix = np.zeros((len(keys), len(items)), bool)  # rare items are left out, which spares it much
        matrix[rows[columns >= 0], columns[columns >= 0]] = True
        found = fpgrowth(pd.DataFrame(matrix, columns=items), SUPPORTS[name], use_colnames=True)
        return pa.table({"items": found.itemsets.map(list), "support": found.support})

    print("\n### mlxtend\n\n| Data | Support | mlxtend, ms | rolap, ms | Ratio |\n|---|---:|---:|---:|---:|")
    for name, support in SUPPORTS.items():
        their_time, expected = timed(partial(theirs, name))
        if len(ours(db, name, "all")) != len(expected):
            raise AssertionError(f"{name}: rolap's answer is not mlxtend's")
        our_time = median(partial(ours, db, name, "all"), 7)
        times = f"{their_time * 1000:,.0f} | {our_time * 1000:,.1f} | {their_time / our_time:,.0f}"
        print(f"| {name} | {support:.1%} | {times} |", flush=True)


def large(_: rolap.Warehouse) -> None:
    print("\n### 10 million rows of the grocery star\n")
    print("| Call | Rows | Seconds | Peak memory so far, GB |\n|---|---:|---:|---:|", flush=True)
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:  # for a peak of its own, with the table and its making
        pool.submit(mine_the_star).result()


def mine_the_star() -> None:
    named, options = "(FROM sales JOIN product USING (product_id))", "basket := basket_id, min_support := 0.0005"
    calls = {
        "itemsets of product ids": f"frequent_itemsets(sales, item := product_id, {options})",
        "closed itemsets of names": f"frequent_itemsets({named}, item := name, kind := closed, {options})",
        "rules of names": f"association_rules({named}, item := name, {options})",
        "itemsets of categories": f"frequent_itemsets({named}, item := category, {options})",
    }
    with rolap.connect() as db:
        grocery.generate(db.sql, 10_000_000)
        db.sql("FROM association_rules(range(3))")
        for name, call in calls.items():
            seconds, found = timed(lambda call=call: db.sql(f"FROM {call}").to_arrow_table())
            peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9
            print(f"| {name} | {len(found):,} | {seconds:.2f} | {peak:.1f} |", flush=True)


def ours(db: rolap.Warehouse, name: str, kind: str) -> pa.Table:
    arguments = f"{name}, {COLUMNS}, min_support := {SUPPORTS[name]}"
    if kind == "rules":
        return db.sql(f"FROM association_rules({arguments}, min_confidence := {CONFIDENCE})").to_arrow_table()
    return db.sql(f"FROM frequent_itemsets({arguments}, kind := '{kind}')").to_arrow_table()


def baskets_of(db: rolap.Warehouse, name: str) -> list[list[int]]:
    return db.sql(f"SELECT list(item_id) FROM {name} GROUP BY basket_id").to_arrow_table()[0].to_pylist()


def as_set(table: pa.Table, baskets: int) -> set[tuple]:
    """Those in fewer than all baskets. pyfim's consequent is an item, where rolap's is a list."""
    is_rules = "antecedent" in table.column_names
    sets, counts = table["antecedent" if is_rules else "items"].to_pylist(), table["count"].to_pylist()
    heads = table["consequent"].to_pylist() if is_rules else [None] * len(table)
    return {
        (frozenset(items), head[0] if isinstance(head, list) else head, count)
        for items, head, count in zip(sets, heads, counts, strict=True)
        if count < baskets
    }


def median(work: Callable[[], object], runs: int = 3) -> float:
    return statistics.median(timed(work)[0] for _ in range(runs))


if __name__ == "__main__":
    main()
