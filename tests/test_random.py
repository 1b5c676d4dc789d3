"""A quick, seeded slice of the random campaign. For a long one, run `python -m tests.generator`."""

import pytest

from tests.generator.campaign import run_campaign


@pytest.mark.parametrize(("seed", "route"), [(1, "aggregate"), (2, "aggregate"), (3, "index")])
def test_random_queries_get_duckdbs_answer(seed: int, route: str) -> None:
    report = run_campaign(queries=300, seed=seed, route=route)

    if report.differences:
        pytest.fail(f"{report}. The first:\n{report.differences[0]}", pytrace=False)
    assert report.compared >= 0.9 * report.asked, "the generator writes too many queries that DuckDB rejects"
    assert report.share >= 0.45, f"too few answers were accelerated: {report.refusals.most_common(5)}"
