"""Getting a warehouse started: a model inferred from its tables, and an audit of the data against a model."""

from rolap.ingest.audit import audit_model
from rolap.ingest.infer import infer_model
from rolap.ingest.tables import Rows

__all__ = ["Rows", "audit_model", "infer_model"]
