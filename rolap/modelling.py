"""Defining a model: reading or inferring it, checking it and storing it."""

from pathlib import Path

from rolap.aggregates.state import State
from rolap.cubes import CubeStar, find_table
from rolap.errors import ModelError
from rolap.model import Model, model_to_toml, read_model
from rolap.reports import Defined
from rolap.store import schema


def define(state: State, path: Path | None) -> Defined:
    from rolap.ingest.inference.audit import audit_model

    model = read_model(path) if path else infer(state)
    for cube in model.cubes.values():
        CubeStar(model, cube, state).calls()  # checks the tables, the columns and the measures
    findings = audit_model(model, state.session.rows)
    store(state, model)
    return Defined(model, findings)


def infer(state: State) -> Model:
    from rolap.ingest.inference.infer import infer_model
    from rolap.ingest.inference.tables import parquet_views

    catalog = state.session.catalog
    if model := state.model:  # it would be replaced by one that lacks these
        names = [*(cube.fact for cube in model.cubes.values()), *(part.table for part in model.dimensions.values())]
        for table in filter(None, (find_table(catalog, name) for name in names)):
            if (files := catalog.files(table)) and files.rows is None:
                raise ModelError(f"The files of {table} can't be read, so the model stays as it is.")
    return infer_model(state.session.rows, parquet_views(catalog))


def store(state: State, model: Model) -> None:
    session = state.session
    with schema.maintenance(session):
        session.rows(f"DELETE FROM {session.catalog.own('model')}")
        session.rows(f"INSERT INTO {session.catalog.own('model')} VALUES (?)", [model_to_toml(model)])
