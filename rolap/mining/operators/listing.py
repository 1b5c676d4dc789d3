"""The registry as a table."""

import pyarrow as pa

from rolap.mining.registry import operator, operators


@operator()
def rolap_functions() -> pa.Table:
    """Every table function that rolap adds: its `name`, `signature`, `summary` and whole `description`."""
    rows = [
        {
            "name": name,
            "signature": found.signature,
            "summary": " ".join(found.manual.partition("\n\n")[0].split()),
            "description": found.manual,
        }
        for name, found in sorted(operators().items())
    ]
    return pa.Table.from_pylist(rows)
