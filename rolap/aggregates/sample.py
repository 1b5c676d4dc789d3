"""How many groups a set of keys makes: estimated from a sample of the facts, or bounded by their values."""

from collections.abc import Iterable, Sequence
from functools import cache
from math import prod

import numpy as np

from rolap.aggregates.design import table_name
from rolap.query.joins import base_tables, star_sql
from rolap.query.star import Table, Term, attributes_of
from rolap.store.session import Session

_SAMPLE_ROWS = 150_000
_MARGIN = 1.05


def _draw(session: Session, tables: Sequence[Table], terms: Sequence[Term], share: int) -> str:
    """A subquery of one fact row in `share`."""
    catalog, fact = session.catalog, table_name(tables[0])
    files = catalog.files(fact)
    if files is None:
        return f"(FROM {catalog.sql(fact)} WHERE hash(rowid) % {share} = 0)"
    read = [*attributes_of(terms), *(key for join in tables[1:] for key in join.foreign_key)]
    columns = (attribute.column for attribute in read if attribute.table == tables[0] and attribute.column)
    drawn = session.spark.sample(catalog, fact, columns, share) if session.spark and share > 1 else None
    return drawn or files.one_in(share)


class Sample:
    """A hash of each term's value in a steady, pseudo-random sample of the fact rows. A small table is taken whole."""

    def __init__(self, session: Session, tables: Sequence[Table], terms: Iterable[Term]) -> None:
        base, fact, terms = base_tables(session.catalog), tables[0], list(dict.fromkeys(terms))
        self.population: int = session.value(f"SELECT count(*) FROM {base(fact)}")
        drawn = _draw(session, tables, terms, share=max(1, self.population // _SAMPLE_ROWS))
        star = star_sql(tables, attributes_of(terms), lambda table: drawn if table == fact else base(table))
        # Each term is salted, so that adding the hashes up tells (1, 2) from (2, 1).
        hashes = "".join(f", hash(hash(TRY({term.sql}), {at})) AS h{at}" for at, term in enumerate(terms))
        columns = session.connection.execute(f"SELECT true AS drawn{hashes} FROM {star}").fetchnumpy()
        self._size = len(columns["drawn"])
        self.is_partial = self._size < self.population
        self._hashes = {term: np.asarray(columns[f"h{at}"], np.uint64) for at, term in enumerate(terms)}
        self._estimates: dict[frozenset[Term], int] = {}

    def groups(self, keys: Iterable[Term]) -> int:
        keys = frozenset(keys)
        if keys not in self._estimates:
            self._estimates[keys] = self._estimate(keys)
        return self._estimates[keys]

    def at_most(self, keys: Sequence[Term]) -> float:
        """The estimate with a margin for its error, but never more than all combinations of each table's values."""
        if not self.is_partial:
            return self.groups(keys)
        return min(_MARGIN * self.groups(keys), prod(map(self.groups, _by_dimension(keys))))

    def _estimate(self, keys: frozenset[Term]) -> int:
        """Chao's estimate of the unseen groups, extrapolated to the whole table (Shen, Chao and Lin 2003)."""
        if not keys or not self._size:
            return min(1, self.population)
        rows = np.zeros(self._size, np.uint64)
        for key in keys:
            rows += self._hashes[key]
        rows.sort()
        counts = np.diff(np.flatnonzero(rows[1:] != rows[:-1]), prepend=-1, append=self._size - 1)
        once, twice = int(np.count_nonzero(counts == 1)), int(np.count_nonzero(counts == 2))
        unseen = once * (once - 1) / (2 * (twice + 1))
        if not unseen:
            return len(counts)
        found = 1 - (1 - once / (self._size * unseen + once)) ** (self.population - self._size)
        return min(self.population, round(len(counts) + unseen * found))


class Ceiling:
    """All combinations of each dimension's members and of each fact column's values. No facts are joined for it."""

    def __init__(self, session: Session, fact: Table) -> None:
        self._session, self._tables = session, base_tables(session.catalog)
        self._population: int = session.value(f"SELECT count(*) FROM {self._tables(fact)}")
        self._is_in_files = bool(session.catalog.files(table_name(fact)))  # which may be for Spark to read
        self._values = cache(self._count_values)

    def groups(self, keys: Iterable[Term]) -> int:
        return min(self._population, prod(self._values(frozenset(part)) for part in _by_dimension(keys)))

    def _count_values(self, keys: frozenset[Term]) -> int:
        attributes = attributes_of(keys)
        tables = list(dict.fromkeys(step for attribute in attributes for step in attribute.table.path))
        if not all(key.attribute for key in keys) or (self._is_in_files and not tables):
            return self._population
        if tables:
            dimension = star_sql(tables, attributes, self._tables)
            members = f"SELECT DISTINCT {', '.join(key.sql for key in keys)} FROM {dimension}"
            return int(self._session.value(f"SELECT count(*) + 1 FROM ({members})"))  # and one for orphans
        (column,) = attributes
        # The count that DuckDB keeps for a column would be free, but it misses the values that an UPDATE brings.
        facts = star_sql([column.table], attributes, self._tables)
        return int(self._session.value(f"SELECT approx_count_distinct({column.sql}) + 1 FROM {facts}"))


def _by_dimension(keys: Iterable[Term]) -> Iterable[list[Term]]:
    """The keys that are reached through one foreign key together, and each of the others alone."""
    parts: dict[object, list[Term]] = {}
    for key in keys:
        table = key.attribute.table if key.attribute else None
        parts.setdefault(table.path[0] if table and table.parent else key, []).append(key)
    return parts.values()
