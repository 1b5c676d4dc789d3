"""A cube's lattice: every choice of one level, or none, from each of its dimensions."""

import random
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import combinations, product
from math import prod

from rolap.aggregates.design import table_name
from rolap.aggregates.state import State
from rolap.cubes import CubeStar
from rolap.model import Level
from rolap.query.star import Table, Term
from rolap.query.time_grain import Buckets
from rolap.quoting import quote

Node = tuple[Term, ...]
"""The keys of a cuboid. Those that matter most for skipping come first."""

_MOST_VALUES_OF_A_LEVEL = 1000
_ODDS_OF_A_LEVEL = 2  # of a hierarchy, against about 1 for all the other columns of its dimension together
_ODDS_OF_DIMENSIONS = (3, 5, 4, 2, 1)  # that a question is about one of them, two, and so on


class Lattice:
    """It is never listed whole unless asked, so it may have millions of nodes."""

    def __init__(self, star: CubeStar, state: State) -> None:
        self.star = star
        self._state = state
        self._ancestors = cache(self._find_ancestors)
        self._levels = {
            star.term(Level(role, column)): Level(role, column)
            for role, table in star.tables.items()
            if role and table in star.joins
            for hierarchy in role.dimension.hierarchies.values()
            for column in hierarchy
        }

    def with_ancestors(self, keys: Iterable[Term]) -> Node:
        """Coarser levels add no rows, and let coarser questions be answered."""
        keys = list(keys)
        return tuple(dict.fromkeys([*keys, *(ancestor for key in keys for ancestor in self._ancestors(key))]))

    def neighbours(self, node: Node) -> Iterator[Node]:
        """The nodes a level up or down, and those that can tell anything about one of its dimensions."""
        for key in node:
            steps = self.star.model.neighbours(self._levels[key]) if key in self._levels else ()
            yield from (tuple(self.star.term(step) if other == key else other for other in node) for step in steps)
        for root in dict.fromkeys(arm for key in node if (arm := _arm(key))):
            yield (*(key for key in node if _arm(key) != root), *_foreign_key(root))

    def hierarchy_levels(self) -> list[list[Node]]:
        """For each dimension, no level or one of its hierarchies' levels. Their product is the full cube."""
        arms = dict.fromkeys(map(_arm, self._levels))
        return [[(), *((key,) for key in self._levels if _arm(key) == arm)] for arm in arms]

    def likely_nodes(self, most: int) -> list[Node]:
        """Every node or, from a larger lattice, a steady sample that favours hierarchies and few dimensions."""
        choices = self._choices
        if prod(len(levels) + 1 for levels in choices) <= most:
            return [sum(picks, ()) for picks in product(*([(), *levels] for levels in choices))]
        draw = random.Random(0)
        odds = [
            [_ODDS_OF_A_LEVEL if node[0] in self._levels else 1 / len(nodes) for node in nodes] for nodes in choices
        ]
        nodes: dict[Node, None] = dict.fromkeys([(), *(level for levels in choices for level in levels)][:most])
        for _ in range(4 * most):
            (size,) = draw.choices(range(1, len(_ODDS_OF_DIMENSIONS) + 1), _ODDS_OF_DIMENSIONS)
            dimensions = sorted(draw.sample(range(len(choices)), min(size, len(choices))))
            if len(nodes) < most:
                nodes[sum((draw.choices(choices[at], odds[at])[0] for at in dimensions), ())] = None
        return list(nodes)

    def _find_ancestors(self, key: Term) -> Node:
        return tuple(map(self.star.term, self.star.levels([str(self._levels[key])]))) if key in self._levels else ()

    @cached_property
    def _choices(self) -> list[list[Node]]:
        """Each dimension's levels. A column with few values counts as one, and so does the dimension's key."""
        keys = dict.fromkeys([*self._levels, *(key for join in self.star.joins for key in self._categories(join))])
        roots = [join for join in self.star.joins if len(join.path) == 1]
        choices = [[*((key,) for key in keys if _arm(key) == root), _foreign_key(root)] for root in roots]
        return choices or [[(key,)] for key in self._categories(self.star.fact)]

    def _categories(self, table: Table) -> list[Term]:
        session, source = self._state.session, table_name(table)
        columns = [column for column in session.catalog.columns(source) if column.type not in ("FLOAT", "DOUBLE")]
        counts = "".join(f", approx_count_distinct({quote(column.name)})" for column in columns)
        ((rows, *values),) = session.rows(f"SELECT count(*){counts} FROM {session.catalog.sql(source)}")
        role = next(role for role, its_table in self.star.tables.items() if its_table == table)
        return [
            self.star.term(Level(role, column.name))
            for column, count in zip(columns, values, strict=True)
            if 0 < count <= min(_MOST_VALUES_OF_A_LEVEL, rows / 2) and not column.type.startswith("DECIMAL")
        ]


def subsets(levels: Sequence[Term]) -> list[Node]:
    return [node for size in range(len(levels), -1, -1) for node in combinations(levels, size)]


def determines(node: Node, terms: Iterable[Term]) -> list[bool]:
    """For each term, whether an aggregate with these keys can be grouped by it, if need be by joining back."""
    keys, buckets = set(node), [held for key in node if not key.attribute and (held := Buckets.of(key))]

    @cache
    def joins_back(table: Table) -> bool:
        return bool(table.parent) and all(key.term in keys or joins_back(key.table) for key in table.foreign_key)

    def determined(term: Term) -> bool:
        if term in keys or all(attribute.term in keys or joins_back(attribute.table) for attribute in term.attributes):
            return True
        wanted = Buckets.of(term) if buckets else None
        return any(wanted and held.nest_in(wanted) for held in buckets)

    return list(map(determined, terms))


def _arm(key: Term) -> Table | None:
    """The dimension next to the fact table through which a key is reached."""
    return key.attribute.table.path[0] if key.attribute and key.attribute.table.parent else None


def _foreign_key(join: Table) -> Node:
    return tuple(attribute.term for attribute in join.foreign_key)
