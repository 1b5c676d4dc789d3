"""The many ways to spell one star join."""

from collections import Counter
from dataclasses import dataclass
from random import Random

from tests.generator.stars import FACT, Join, Star, Table, flat_select
from tests.generator.terms import REFERENCE, chance


@dataclass(frozen=True)
class Scope:
    """A FROM clause, and what it calls each column."""

    tables: str
    conditions: list[str]  # those that belong in WHERE
    names: dict[tuple[str, str], str]
    cte: str = ""

    def spell(self, text: str) -> str:
        return REFERENCE.sub(lambda reference: self.names[reference[1], reference[2]], text)


def draw_scope(rng: Random, star: Star, fact: Table, roles: set[str], *, plain: bool = False) -> Scope:
    """A FROM clause that reaches these roles. A plain one starts at the fact table and has no view or subquery."""
    if not plain and chance(rng, 0.1):
        return _flat_scope(rng, star, fact)

    joins = star.joins_reaching(roles)
    tables = {FACT: fact} | {join.role: join.table for join in joins}
    aliases = _draw_aliases(rng, tables)
    items = {
        role: table.name if aliases[role] == table.name else f"{table.name} {rng.choice(('', 'AS '))}{aliases[role]}"
        for role, table in tables.items()
    }
    names = _draw_names(rng, tables, aliases)

    def condition(join: Join) -> str:
        sides = [[f"{aliases[join.parent]}.{ours}", f"{aliases[join.role]}.{theirs}"] for ours, theirs in join.pairs]
        return " AND ".join(" = ".join(rng.sample(pair, 2)) for pair in sides)

    if chance(rng, 0.2):
        order = list(items.values()) if plain else rng.sample(list(items.values()), len(items))
        return Scope(rng.choice((", ", ", ", " CROSS JOIN ")).join(order), list(map(condition, joins)), names)

    rng.shuffle(joins)
    joins.sort(key=lambda join: join.parent != FACT)
    sql, seen = items[FACT], Counter(column.name for column in fact.columns)
    for join in joins:
        can_use = all(ours == theirs and seen[ours] == 1 for ours, theirs in join.pairs)
        using = f"USING ({', '.join(ours for ours, _ in join.pairs)})"
        link = using if can_use and chance(rng, 0.4) else f"ON {condition(join)}"
        if not plain and join is joins[0] and chance(rng, 0.2):
            sql = f"{items[join.role]} {rng.choice(('JOIN', 'JOIN', 'JOIN', 'RIGHT JOIN'))} {sql} {link}"
        else:
            sql += f" {rng.choice(_JOINS if plain or chance(rng, 0.96) else _ODD_JOINS)} {items[join.role]} {link}"
            if not plain and link != using and chance(rng, 0.05):  # unlike a WHERE, when the join is an outer one
                sql += f" AND {aliases[join.role]}.{rng.choice(join.table.others).name} IS NOT NULL"
        if link == using and not plain and chance(rng, 0.5):
            names |= {(join.parent, ours): ours for ours, _ in join.pairs if join.role != "ordered"}
        seen.update(column.name for column in join.table.columns)
    return Scope(sql, [], names)


_JOINS = ("JOIN", "JOIN", "INNER JOIN", "LEFT JOIN", "LEFT JOIN", "LEFT OUTER JOIN")
_ODD_JOINS = ("RIGHT JOIN", "FULL JOIN")


def _draw_aliases(rng: Random, tables: dict[str, Table]) -> dict[str, str]:
    own_names = {role: role if role == "shipped" else table.name for role, table in tables.items()}
    numbered = {role: f"t{number}" for number, role in enumerate(rng.sample(list(tables), len(tables)))}
    quoted = {role: f'"The {role}"' for role in tables}
    misleading = own_names | {"store": "item", "item": "store"}
    return rng.choice([own_names, own_names, numbered, numbered, quoted, misleading])


def _draw_names(rng: Random, tables: dict[str, Table], aliases: dict[str, str]) -> dict[tuple[str, str], str]:
    uses = Counter(column.name for table in tables.values() for column in table.columns)
    bare_share = rng.choice((0, 0.5, 1))
    recase = rng.choice([*[str] * 6, str.upper, '"{}"'.format])
    names = {}
    for role, table in tables.items():
        for column in table.columns:
            is_bare = uses[column.name] == 1 and chance(rng, bare_share)
            names[role, column.name] = ("" if is_bare else f"{aliases[role]}.") + recase(column.name)
    return names


def _flat_scope(rng: Random, star: Star, fact: Table) -> Scope:
    names = {(role, c.name): f"{role}_{c.name}" for role in (FACT, *star.joins) for c in star.columns(role)}
    select = flat_select(star, fact, rng)
    view = Scope(f"flat_{fact.name}", [], names)
    subquery = Scope(f"({select}) AS wide", [], names)
    return rng.choice([view, view, subquery, Scope("wide", [], names, cte=f"WITH wide AS ({select}) ")])
