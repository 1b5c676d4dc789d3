"""Imports run one way."""

import ast
from pathlib import Path

import rolap

# From the bottom up. Each part may import from its own line and those above it.
LAYERS = """
    errors quoting progress
    names callables tokens ptree model plan
    parquet
    catalog reports mining
    request query store
    aggregates ingest scalars
    cubes spark
    index
    maintenance rewriter
    advisor planner materializing indexing
    choosing modelling inspection explore
    result
    readers
    executor
    commands loading table_functions
    cursor dispatch
    warehouse
    __init__ cli dbapi
    __main__
"""
LEVELS = {part: level for level, line in enumerate(LAYERS.splitlines()) for part in line.split()}


def imported(node):
    """The parts of rolap that are imported at run time."""
    if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "rolap":
        yield from node.module.split(".")[1:2] or (name.name for name in node.names if name.name in LEVELS)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imported(child)


def test_no_part_imports_a_higher_one():
    root = Path(rolap.__file__).parent
    parts = {file: file.relative_to(root).parts[0].removesuffix(".py") for file in root.rglob("*.py")}
    edges = {(part, other) for file, part in parts.items() for other in imported(ast.parse(file.read_text()))}
    assert {(part, other) for part, other in edges if LEVELS[other] > LEVELS[part]} == set()
    assert {(part, other) for part, other in edges if part < other and (other, part) in edges} == set()
