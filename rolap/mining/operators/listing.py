"""The registry as a table."""

import pyarrow as pa

from rolap.mining.fuzzy import SCALARS
from rolap.mining.registry import operator, operators


@operator()
def rolap_functions() -> pa.Table:
    """Every function that rolap adds: its `name`, `signature`, `summary`, whole `description` and `kind`.

    The kind is 'table' or 'scalar'.
    """
    functions = [(name, found.signature, found.manual, "table") for name, found in operators().items()]
    functions += [(name, found.signature, found.summary, "scalar") for name, found in SCALARS.items()]
    rows = [
        {
            "name": name,
            "signature": signature,
            "summary": " ".join(manual.partition("\n\n")[0].split()),
            "description": manual,
            "kind": kind,
        }
        for name, signature, manual, kind in sorted(functions)
    ]
    return pa.Table.from_pylist(rows)
