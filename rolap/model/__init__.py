"""Dimensions, hierarchies and cubes, and the TOML file that declares them."""

from rolap.model.model import Columns, Model
from rolap.model.parts import Cube, Dimension, Level, Link, Role
from rolap.model.reader import parse_model, read_model
from rolap.model.writer import model_to_toml

__all__ = [
    "Columns",
    "Cube",
    "Dimension",
    "Level",
    "Link",
    "Model",
    "Role",
    "model_to_toml",
    "parse_model",
    "read_model",
]
