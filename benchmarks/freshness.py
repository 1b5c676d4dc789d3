"""Refreshing a 0.1% change against rebuilding, and the Star Schema Benchmark's queries while it is pending."""

from benchmarks import ssb_queries
from benchmarks.aggregates import declare
from benchmarks.harness import report, ssb_arguments, ssb_pair, timed

# Both changes are spread evenly over the table, so they touch as many groups as they can.
_CHANGES = {
    "append": "INSERT INTO lineorder FROM lineorder WHERE hash(lo_orderkey, lo_linenumber) % 1000 = 0",
    "delete": "DELETE FROM lineorder WHERE hash(lo_orderkey, lo_linenumber) % 1000 = 1",
}


def main() -> None:
    with ssb_pair(ssb_arguments(__doc__).parse_args(), writes=True) as pair:
        declare(pair.db)
        rebuild, _ = timed(lambda: pair.db.refresh(rebuild=True))
        queries = ssb_queries.standard()
        for change, sql in _CHANGES.items():
            pair.write(sql)
            report(f"The first queries after the {change}", (pair.each_once(n, [sql]) for n, sql in queries.items()))
            report(f"With the {change} pending", (pair.repeated(name, sql, runs=3) for name, sql in queries.items()))
            seconds, done = timed(pair.db.refresh)
            assert not done.rebuilt
            print(
                f"\nRefreshing the {change}: {seconds:.2f} s. Rebuilding: {rebuild:.1f} s"
                f", {rebuild / seconds:.1f} times as long"
            )
            for name, sql in queries.items():
                pair.each_once(name, [sql])


if __name__ == "__main__":
    main()
