"""The advisor's choices and a full cube on the Star Schema Benchmark, beside plain DuckDB."""

from benchmarks import ssb_queries
from benchmarks.harness import Pair, report, ssb_arguments, ssb_pair, timed, unseen_queries

SIX_LEVELS = ["date.d_year", "customer.c_region", "supplier.s_region", "part.p_mfgr", "lo_shipmode", "lo_discount"]
_CUBE = f"""
    CREATE TABLE whole_cube AS
    SELECT {", ".join(level.rpartition(".")[2] for level in SIX_LEVELS)}, sum(lo_revenue), count(*)
    FROM lineorder JOIN date ON lo_orderdate = d_datekey JOIN customer ON lo_custkey = c_custkey
    JOIN supplier ON lo_suppkey = s_suppkey JOIN part ON lo_partkey = p_partkey
    GROUP BY CUBE (1, 2, 3, 4, 5, 6)
"""


def advise(pair: Pair, title: str, workload: list[str] | None) -> None:
    choosing, _ = timed(lambda: pair.db.materialize(workload=workload, dry_run=True))
    both, done = timed(lambda: pair.db.materialize(workload=workload))
    rows = sum(built.rows for built in done.aggregates)
    print(
        f"\n{title}: {len(done.aggregates)} aggregates of {rows:,} rows ({rows / done.aggregates[0].fact_rows:.1%}), "
        f"chosen in {choosing:.1f} s and built in {both - choosing:.1f} s"
    )
    unseen = unseen_queries(5)
    report(f"{title}, first seen", (pair.each_once(name, texts[1:]) for name, texts in unseen.items()))
    report(f"{title}, repeated", (pair.both_ways(name, texts[0]) for name, texts in unseen.items()))
    pair.db.drop(all=True)


def full_cube(pair: Pair) -> None:
    def build() -> float:
        seconds, done = timed(lambda: pair.db.materialize(by=SIX_LEVELS, measures=["revenue"], full=True))
        assert len(done.aggregates) == 64
        return seconds

    print("\nA full cube of six attributes")
    for run in "The first time", "Again", "Again":
        pair.db.drop(all=True), pair.duck.execute("DROP TABLE IF EXISTS whole_cube")
        theirs, ours = timed(lambda: pair.duck.execute(_CUBE))[0], build()
        print(f"{run}: DuckDB {theirs:.1f} s, rolap {ours:.1f} s, {theirs / ours:.1f} times as fast")
    pair.repeated("The cube", _CUBE.partition(" AS")[2], runs=0)
    pair.db.drop(all=True)
    pair.db.sql("SET memory_limit = '2GB'")
    print(f"Under a 2 GB memory limit: {build():.1f} s")
    pair.db.drop(all=True)
    pair.db.sql("RESET memory_limit")


_PARTS = {
    "cube": full_cube,
    "workload": lambda pair: advise(pair, "With the 13 queries as workload", list(ssb_queries.standard().values())),
    "lattice": lambda pair: advise(pair, "With no workload", None),
}


def main() -> None:
    parser = ssb_arguments(__doc__)
    parser.add_argument("--only", choices=_PARTS, action="append")
    arguments = parser.parse_args()
    with ssb_pair(arguments, writes=True) as pair:
        for part in arguments.only or _PARTS:
            _PARTS[part](pair)


if __name__ == "__main__":
    main()
