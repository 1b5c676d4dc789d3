"""A block dressed in everything that a SELECT can have: aliases, grouping sets, HAVING, windows, ORDER BY, LIMIT."""

from dataclasses import dataclass, replace
from random import Random

from tests.generator.blocks import Block, Drawer, from_where, select_from_where
from tests.generator.filters import predicate
from tests.generator.groupings import Grouping, draw_grouping
from tests.generator.terms import REFERENCE, Kind, Term, chance, some


@dataclass(frozen=True)
class Draft:
    """A query whose constants are still marks."""

    text: str
    expansion: str | None = None  # its grouping sets, as a UNION ALL
    case_blind: bool = False
    must_refuse: bool = False


def dressed_select(draw: Drawer) -> Draft:
    rng, block = draw.rng, draw.block()
    if block.keys and chance(rng, 0.1):
        block = replace(block, measures=[])
    unshown = draw.measure()  # for HAVING or ORDER BY alone
    scope = draw.scope(block, unshown.sql)
    source = from_where(scope, block)
    keys = [key.sql for key in block.keys]

    grouping = draw_grouping(rng, keys) if keys and chance(rng, 0.35) else None
    if grouping and chance(rng, 0.4):
        return _expandable(draw, block, grouping, unshown)

    hides_a_key = len(keys) > 1 and chance(rng, 0.1)
    outputs = block.terms[hides_a_key:] + _extras(rng, block, grouping)
    if chance(rng, 0.2):
        rng.shuffle(outputs)
    shadows = chance(rng, 0.2)
    aliases = _shadowing_aliases(rng, outputs) if shadows else _plain_aliases(rng, outputs)
    listed = ", ".join(
        f"{term.sql} AS {alias}" if alias else term.sql for term, alias in zip(outputs, aliases, strict=True)
    )
    named = [replace(term, sql=alias or term.sql, truncates=None) for term, alias in zip(outputs, aliases, strict=True)]
    is_exact = all(term.kind is not Kind.ROUNDED for term in outputs)
    case_blind = any(term.kind is Kind.NOCASE for term in outputs)

    if outputs == block.keys and chance(rng, 0.6):
        return Draft(scope.spell(f"{scope.cte}SELECT DISTINCT {listed} {source}"), case_blind=case_blind)

    distinct = is_exact and not case_blind and chance(rng, 0.08)
    sql = select_from_where(rng, scope, block, "DISTINCT " * distinct + listed)
    if grouping:
        sql += f" GROUP BY {grouping.sql}"
    elif keys:
        sql += f" GROUP BY {_group_by(rng, block, outputs, named)}"

    # A window can't stand in HAVING, and under DISTINCT an ORDER BY of something unshown has no one answer.
    testable = [name for term, name in zip(outputs, named, strict=True) if " OVER " not in term.sql]
    testable = [term for term in (*testable, *block.measures, unshown) if term.kind is not Kind.ROUNDED]
    if testable and chance(rng, 0.6 if shadows else 0.25):
        sql += f" HAVING {predicate(rng, draw.constants, replace(rng.choice(testable), truncates=None))}"
    if (numbers := [m for m in block.measures if m.is_exact_number]) and "BY ALL" not in sql and chance(rng, 0.04):
        sql += f" QUALIFY rank() OVER (ORDER BY {rng.choice(numbers).sql} DESC) <= 2"
    if chance(rng, 0.7 if shadows else 0.4):
        keys_identify_rows = not (grouping or hides_a_key or shadows)
        sql += _order_by(draw, named, [] if distinct else [unshown], can_limit=is_exact or keys_identify_rows)
    return Draft(scope.spell(sql), case_blind=case_blind)


def _expandable(draw: Drawer, block: Block, grouping: Grouping, unshown: Term) -> Draft:
    """Grouping sets, with the UNION ALL of plain GROUP BYs that defines them."""
    scope = draw.scope(block, unshown.sql)
    source = from_where(scope, block)
    keys, measures = [key.sql for key in block.keys], [measure.sql for measure in block.measures]
    has_having = unshown.kind is not Kind.ROUNDED and chance(draw.rng, 0.2)
    having = f" HAVING {predicate(draw.rng, draw.constants, unshown)}" if has_having else ""

    def branch(members: frozenset[str]) -> str:
        shown = [key if key in members else "NULL" for key in keys]
        bits = "".join("0" if key in members else "1" for key in keys)
        group_by = ", ".join(key for key in keys if key in members) or "()"
        return f"SELECT {', '.join([*shown, *measures, 'count(*)', str(int(bits, 2))])} {source} GROUP BY {group_by}"

    outputs = [*keys, *measures, "count(*)", f"GROUPING({', '.join(keys)})"]
    return Draft(
        scope.spell(f"{scope.cte}SELECT {', '.join(outputs)} {source} GROUP BY {grouping.sql}{having}"),
        expansion=scope.spell(scope.cte + " UNION ALL ".join(branch(members) + having for members in grouping.sets)),
        case_blind=any(term.kind is Kind.NOCASE for term in block.terms),
    )


def _extras(rng: Random, block: Block, grouping: Grouping | None) -> list[Term]:
    extras = []
    if grouping and chance(rng, 0.5):
        arguments = ", ".join(key.sql for key in some(rng, block.keys, 1, 3))
        extras.append(Term(f"{rng.choice(('GROUPING', 'grouping_id'))}({arguments})", Kind.INTEGER, (0, 1)))

    numbers = [measure for measure in block.measures if measure.is_exact_number]
    keys = [key for key in block.keys if key.kind is not Kind.NOCASE]
    if numbers and keys and chance(rng, 0.2):
        measure, key = rng.choice(numbers).sql, rng.choice(keys).sql
        # All of these treat peers alike, so ties don't matter.
        windows = [
            f"rank() OVER (ORDER BY {measure} DESC)",
            f"dense_rank() OVER (PARTITION BY {key} ORDER BY {measure} NULLS FIRST)",
            f"sum({measure}) OVER ()",
            f"sum({measure}) OVER (ORDER BY {key})",
            f"max({measure}) OVER (PARTITION BY {key})",
            "count(*) OVER ()",
        ]
        extras.append(Term(rng.choice(windows), Kind.DECIMAL))
    return extras


def _plain_aliases(rng: Random, outputs: list[Term]) -> list[str | None]:
    return [rng.choice((None, f"c{number}", f"c{number}", f'"Column {number}"')) for number in range(len(outputs))]


def _shadowing_aliases(rng: Random, outputs: list[Term]) -> list[str | None]:
    """Aliases that are also columns, as in `sum(qty) AS qty`: each clause has its own rule for which one wins."""
    columns = [column for term in outputs if term.kind is not Kind.NOCASE for _, column in REFERENCE.findall(term.sql)]
    aliases: list[str | None] = []
    for term in outputs:
        own = [column for _, column in REFERENCE.findall(term.sql)]
        free = [name for name in (own if own and chance(rng, 0.7) else [*columns, "qty"]) if name not in aliases]
        # A rounded output keeps out of it, lest a clause that meant the column compare its last digits.
        aliases.append(rng.choice(free) if free and term.kind is not Kind.ROUNDED else None)
    return aliases


def _group_by(rng: Random, block: Block, outputs: list[Term], named: list[Term]) -> str:
    if set(outputs) == set(block.terms) and block.measures and chance(rng, 0.25):
        return "ALL"

    def spelled(key: Term) -> str:
        if key not in outputs:
            return key.sql
        position = outputs.index(key)
        return rng.choice((key.sql, key.sql, named[position].sql, str(position + 1)))

    return ", ".join(spelled(key) for key in rng.sample(block.keys, len(block.keys)))


def _order_by(draw: Drawer, named: list[Term], unshown: list[Term], can_limit: bool) -> str:
    rng = draw.rng
    sortable = [
        rng.choice((term.sql, str(position))) for position, term in enumerate(named, 1) if term.kind is not Kind.ROUNDED
    ]
    if len(sortable) == len(named) and chance(rng, 0.1):
        return f" ORDER BY ALL{rng.choice(('', ' DESC', ' LIMIT 3'))}"

    others = [term.sql for term in unshown if term.kind is not Kind.ROUNDED]
    others += [f"{term.sql} IS NULL" for term in named if term.kind is not Kind.ROUNDED and chance(rng, 0.3)]
    terms = some(rng, sortable * 2 + others, 1, 2)
    limit = ""
    if can_limit and chance(rng, 0.4):
        terms += [str(position) for position, term in enumerate(named, 1) if term.kind is not Kind.ROUNDED]  # no ties
        limit = f" LIMIT {draw.constants.among((0, 1, 2, 3, 5, 10))}"
        limit += f" OFFSET {draw.constants.among((0, 1, 2))}" * chance(rng, 0.3)
    directions = ("", "", " ASC", " DESC", " NULLS FIRST", " NULLS LAST", " DESC NULLS FIRST", " DESC NULLS LAST")
    return f" ORDER BY {', '.join(term + rng.choice(directions) for term in terms)}{limit}" if terms else ""
