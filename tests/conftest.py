"""Fixtures that the tests share."""

import gc
import os
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.oracle import Twin

# The workers take whole files in turn, and finish together only if the long ones come first.
_LONG_FILES = (
    "test_stateful",
    "test_mondrian",
    "test_random",
    "test_materialize",
    "test_classifiers",
    "test_rewriting",
)


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    items.sort(key=lambda item: item.path.stem not in _LONG_FILES)
    gc.freeze()  # every collection of garbage would otherwise search all that the tests have imported


@pytest.fixture
def twin() -> Iterator[Twin]:
    """An empty warehouse in memory, beside an empty DuckDB."""
    with Twin() as twin:
        yield twin


@pytest.fixture
def star(twin: Twin) -> Twin:
    """A twin holding the small, awkward star of star.sql."""
    twin.run(Path(__file__).with_name("star.sql").read_text())
    return twin


@pytest.fixture(scope="session")
def test_data() -> Path:
    """The folder of public data sets, which are too large to keep in the repository."""
    folder = os.environ.get("ROLAP_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("ROLAP_TEST_DATA does not name the folder of public test data")
    return Path(folder)


@pytest.fixture(scope="module")
def foodmart(test_data: Path) -> Iterator[Twin]:
    """A twin holding Mondrian's FoodMart, with nothing built. The tests of one module share it."""
    files = sorted((test_data / "foodmart").glob("*.parquet"))
    if not files:
        pytest.skip("ROLAP_TEST_DATA has no foodmart/*.parquet")
    with Twin() as twin:
        for file in files:
            twin.run(f"CREATE TABLE {file.stem} AS FROM read_parquet(?)", [str(file)])
        yield twin
