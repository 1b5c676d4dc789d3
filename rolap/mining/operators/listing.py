"""The registry as a table."""

import pyarrow as pa

from rolap.mining.fuzzy import SCALARS
from rolap.mining.registry import operator, operators


@operator()
def rolap_functions() -> pa.Table:
    """Every function that rolap adds: its `name`, `signature`, `summary`, whole `description` and `kind`.

    The kind is 'table' or 'scalar'.
    """
    rows = [(name, found.signature, found.summary, found.manual, "table") for name, found in operators().items()]
    rows += [(name, found.signature, found.summary, found.summary, "scalar") for name, found in SCALARS.items()]
    return pa.table(list(zip(*sorted(rows), strict=True)), ["name", "signature", "summary", "description", "kind"])
