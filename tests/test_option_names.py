"""No option is named by a word that SQL reserves."""

import pytest

import rolap
from rolap.mining.registry import operators


def test_every_option_can_be_written_without_quotes():
    names = {name for known in operators().values() for name in known.options} - operators()["distances"].options.keys()
    own = ", ".join(f"{name} := NULL" for name in operators()["distances"].options)
    others = ", ".join(f"{name} := 1" for name in sorted(names))
    with rolap.connect() as db, pytest.raises(rolap.Error, match=f"distances has no option '{min(names)}'"):
        db.sql(f"FROM distances(range(2), {own}, {others})")
