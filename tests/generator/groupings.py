"""Random GROUP BY clauses, with the grouping sets that each one stands for."""

from dataclasses import dataclass
from itertools import chain, combinations, product
from random import Random

from tests.generator.terms import chance, some


@dataclass(frozen=True)
class Grouping:
    sql: str
    sets: list[frozenset[str]]  # worked out here, not by DuckDB; a set that is repeated counts twice


def draw_grouping(rng: Random, keys: list[str]) -> Grouping:
    """CUBE, ROLLUP and GROUPING SETS, side by side and nested, that between them mention every key."""
    parts = [_construct(rng, keys if chance(rng, 0.7) else some(rng, keys, 1, 2))]
    if chance(rng, 0.15):
        parts.append(_construct(rng, some(rng, keys, 1, 1)))
    mentioned = frozenset().union(*(members for part in parts for members in part.sets))
    parts += [Grouping(key, [frozenset([key])]) for key in keys if key not in mentioned]
    rng.shuffle(parts)
    sets = [frozenset().union(*choice) for choice in product(*(part.sets for part in parts))]
    return Grouping(", ".join(part.sql for part in parts), sets)


def _construct(rng: Random, keys: list[str], nested: bool = False) -> Grouping:
    if not nested and chance(rng, 0.35):
        parts = [
            _construct(rng, some(rng, keys, 1, 2), nested=True) if chance(rng, 0.2) else _set(some(rng, keys, 0, 3))
            for _ in range(rng.randint(1, 3))
        ]
        sets = [members for part in parts for members in part.sets]
        return Grouping(f"GROUPING SETS ({', '.join(part.sql for part in parts)})", sets)

    units = [[key] for key in keys]
    if len(units) > 1 and chance(rng, 0.15):
        units[:2] = [keys[:2]]
    if len(units) < 3 and chance(rng, 0.1):
        units.append([rng.choice(keys)])
    listed = ", ".join(unit[0] if len(unit) == 1 else _set(unit).sql for unit in units)
    sizes = range(len(units) + 1)
    if chance(rng, 0.5):
        return Grouping(f"ROLLUP ({listed})", [frozenset(chain(*units[:size])) for size in sizes])
    return Grouping(f"CUBE ({listed})", [frozenset(chain(*c)) for size in sizes for c in combinations(units, size)])


def _set(keys: list[str]) -> Grouping:
    return Grouping(f"({', '.join(keys)})", [frozenset(keys)])
