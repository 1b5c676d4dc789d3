PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-spark lint

# The demo never overwrites a file, so each run gets a folder of its own.
demo: .venv/.installed
	@folder=$$(mktemp -d) && trap 'rm -rf "$$folder"' EXIT && $(BIN)/rolap demo "$$folder/grocery.duckdb"

test: .venv/.installed-dev
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

test-spark: .venv/.installed-spark
	$(BIN)/python -m pytest -m spark tests/test_spark.py

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@$(BIN)/python -m compileall -q rolap
	@touch $@

.venv/.installed-spark: .venv/.installed-dev
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[spark]'
	@touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev,plot]'
	@$(BIN)/python -m compileall -q rolap
	@touch $@ .venv/.installed
