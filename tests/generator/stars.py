"""Random stars: two fact tables over a snowflake, with everything wrong that real data has wrong."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from itertools import count
from random import Random
from typing import Any

from tests.generator.terms import Kind, Term, chance, literal, some

FACT = "fact"  # the role of whichever fact table a query reads

# The ends of years, quarters and months, weeks that straddle them, a leap day, and a day before the epoch.
DAYS = tuple(
    map(
        date.fromisoformat,
        ("1969-12-31", "2023-12-31", "2024-01-01", "2024-01-31", "2024-02-01", "2024-02-29",
         "2024-03-31", "2024-04-01", "2024-12-30", "2025-01-01", "2025-01-02"),
    )
)  # fmt: skip
MOMENTS = tuple(
    datetime.fromisoformat(f"{day} {time}") for day in DAYS for time in ("00:00", "12:30", "23:59:59.999999")
)
HUGE = (2**63 - 1, 2**63 - 2, -(2**63) + 1, 2**53 + 1, 2**32, -1, 0, 63, 64)
SPELLINGS = ("red", "Red", "RED", "blue", "Blue", "green")


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    kind: Kind
    values: tuple[Any, ...]

    def term(self, role: str) -> Term:
        return Term(f"@{role}.{self.name}", self.kind, self.values)


@dataclass
class Table:
    """A table, and how to make up more rows for it."""

    name: str
    key: list[Column]
    others: list[Column]
    null_share: float
    has_primary_key: bool
    is_fact: bool = False
    late_key: tuple[Any, ...] | None = None  # of a dimension: the key that its orphans wait for
    serial: Iterator[int] = field(default_factory=lambda: count(1))

    @property
    def columns(self) -> list[Column]:
        return self.key + self.others

    @property
    def column_list(self) -> str:
        return ", ".join(column.name for column in self.columns)

    @property
    def ddl(self) -> str:
        parts = [f"{column.name} {column.type}" for column in self.columns]
        if self.has_primary_key:
            parts.append(f"PRIMARY KEY ({', '.join(column.name for column in self.key)})")
        return f"CREATE TABLE {self.name} ({', '.join(parts)})"

    def value(self, rng: Random, column: Column) -> Any:
        return None if chance(rng, self.null_share) else rng.choice(column.values)

    def row(self, rng: Random, key: tuple[Any, ...] | None = None) -> str:
        """A row as SQL. A fact's key is new, so that arg_min has no ties; a dimension's may well be taken."""
        if key is None:
            key = (next(self.serial),) if self.is_fact else tuple(rng.choice(column.values) for column in self.key)
        return f"({', '.join(map(literal, (*key, *(self.value(rng, column) for column in self.others))))})"

    def insert(self, rows: list[str]) -> str:
        return f"INSERT INTO {self.name} ({self.column_list}) VALUES\n    " + ",\n    ".join(rows)


@dataclass(frozen=True)
class Join:
    """A dimension in one role."""

    role: str
    table: Table
    parent: str
    foreign_key: list[Column]
    compared_as: str  # how the join sees a column of the dimension's key

    @property
    def pairs(self) -> list[tuple[str, str]]:
        return [(ours.name, theirs.name) for ours, theirs in zip(self.foreign_key, self.table.key, strict=True)]

    @property
    def duplicates_query(self) -> str:
        key = ", ".join(self.compared_as.format(column.name) for column in self.table.key)
        return f"SELECT 1 FROM {self.table.name} GROUP BY {key} HAVING count(*) > 1"


@dataclass(frozen=True)
class Star:
    facts: list[Table]
    joins: dict[str, Join]  # by role, parents first
    script: list[str]

    @property
    def dimensions(self) -> list[Table]:
        return list({join.table.name: join.table for join in self.joins.values()}.values())

    @property
    def model(self) -> str:
        """The star as TOML. Each dimension's first two columns pass for a hierarchy."""
        lines = []
        owners = {f"cubes.{fact.name}": FACT for fact in self.facts}
        for role, table in ((join.role, join.table) for join in self.joins.values()):
            if (owner := f"dimensions.{table.name}") not in owners:
                owners[owner] = role
                lines.append(f"{owner}.key = {[column.name for column in table.key]}")
                lines.append(f"{owner}.hierarchies.main = {[column.name for column in table.others[:2]]}")
        for owner, role in owners.items():
            for join in (join for join in self.joins.values() if join.parent == role):
                on = [column.name for column in join.foreign_key]
                lines.append(f"{owner}.joins.{join.role} = {{ dimension = '{join.table.name}', on = {on} }}")
        return "\n".join(lines)

    def columns(self, role: str) -> list[Column]:
        return self.facts[0].columns if role == FACT else self.joins[role].table.columns

    def term(self, name: str, role: str = FACT) -> Term:
        return next(column.term(role) for column in self.columns(role) if column.name == name)

    def joins_reaching(self, roles: set[str]) -> list[Join]:
        """The joins that lead from the fact table to these roles, parents first."""
        roles = roles | {self.joins[role].parent for role in roles - {FACT}}
        return [join for join in self.joins.values() if join.role in roles]


@dataclass(frozen=True)
class _KeyStyle:
    """How keys are typed on each side of a join. The last member of each style is left out: its facts are orphans."""

    types: tuple[str, ...]
    members: list[tuple[Any, ...]]
    foreign_types: tuple[str, ...] = ()
    respellings: tuple[str, ...] = ()  # foreign keys that match a member, though written otherwise
    compared_as: str = "{}"


_NUMBERS = [(number,) for number in (1, 2, 3, 0, -1, 7, 99)]
_WORDS = [(word,) for word in ("a", "b", "c", "", "it's", "zz")]
_KEY_STYLES = [
    *[_KeyStyle(("INTEGER",), _NUMBERS)] * 6,
    _KeyStyle(("BIGINT",), [(number,) for number in HUGE]),
    _KeyStyle(("BIGINT",), _NUMBERS, foreign_types=("SMALLINT",)),
    _KeyStyle(("VARCHAR",), [("A",), *_WORDS]),
    _KeyStyle(("VARCHAR COLLATE NOCASE",), _WORDS, respellings=("A", "B")),
    *[_KeyStyle(("INTEGER", "VARCHAR"), [(1, "a"), (1, "b"), (2, "a"), (3, "b"), (2, "b")])] * 2,
    # Different as text, but to the join '1' and '01' are one key.
    _KeyStyle(("VARCHAR",), [("1",), ("2",), ("03",), ("01",), ("9",)], ("INTEGER",), compared_as="{}::INTEGER"),
]
_KINDS = {"VARCHAR": Kind.TEXT, "VARCHAR COLLATE NOCASE": Kind.NOCASE, "BIGINT": Kind.HUGE}


def draw_star(rng: Random) -> Star:
    """A star with its script. Attributes are drawn independently, so no hierarchy holds except by luck."""
    script: list[str] = []
    joins: dict[str, Join] = {}

    def dimension(name: str, attributes: list[Column], roles: dict[str, str], parent: str = FACT) -> None:
        style = rng.choice(_KEY_STYLES)
        keys = _draw_keys(rng, style)
        is_sound = len(set(keys)) == len(keys) and all(None not in key for key in keys)
        key = _key_columns(name, style.types, style)
        table = Table(name, key, attributes, rng.choice((0, 0.1, 0.25)), is_sound and chance(rng, 0.4))
        table.late_key = style.members[-1]
        script.append(table.ddl)
        if keys:
            script.append(table.insert([table.row(rng, key) for key in keys]))
        for role, prefix in roles.items():
            foreign_key = _key_columns(prefix, style.foreign_types or style.types, style)
            joins[role] = Join(role, table, parent, foreign_key, style.compared_as)

    dimension("store", _STORE, {"store": "store"})
    dimension("calendar", _CALENDAR, {"ordered": "calendar", "shipped": "shipping"})
    dimension("brand", _BRAND, {"brand": "brand"}, parent="item")
    dimension("item", _ITEM + joins["brand"].foreign_key, {"item": "item"})
    joins["brand"] = joins.pop("brand")  # after its parent

    line = Column("line", "INTEGER", Kind.INTEGER, tuple(range(1, 30)))
    columns = [column for join in joins.values() if join.parent == FACT for column in join.foreign_key]
    columns += _draw_fact_columns(rng)
    facts = []
    for name in ("sales", "refunds"):
        fact = Table(name, [line], columns, rng.choice((0, 0.1, 0.1, 0.3)), chance(rng, 0.5), is_fact=True)
        facts.append(fact)
        script.append(fact.ddl)
        if size := rng.choice((0, 1, 6, 20, 20, 40, 40, 40, 80, 80) if name == "sales" else (0, 5, 15)):
            script.append(fact.insert([fact.row(rng) for _ in range(size)]))

    star = Star(facts, joins, script)
    script += [f"CREATE VIEW flat_{fact.name} AS {flat_select(star, fact, rng)}" for fact in facts]
    return star


def flat_select(star: Star, fact: Table, rng: Random) -> str:
    """The whole star as one wide table, whose columns are named role_column."""
    columns = [f"{role}.{c.name} AS {role}_{c.name}" for role in (FACT, *star.joins) for c in star.columns(role)]
    sql = f"SELECT {', '.join(columns)} FROM {fact.name} AS {FACT}"
    for join in star.joins.values():
        on = " AND ".join(f"{join.parent}.{ours} = {join.role}.{theirs}" for ours, theirs in join.pairs)
        sql += f" {'LEFT ' if chance(rng, 0.8) else ''}JOIN {join.table.name} AS {join.role} ON {on}"
    return sql


def _draw_keys(rng: Random, style: _KeyStyle) -> list[tuple[Any, ...]]:
    if chance(rng, 0.03):
        return []
    members = style.members[:-1]
    keys = some(rng, members, len(members) - 1, len(members))
    if chance(rng, 0.05):
        keys.append(rng.choice(keys))
    if chance(rng, 0.2):
        keys.append((*keys[0][:-1], None))
    return keys


def _key_columns(prefix: str, types: tuple[str, ...], style: _KeyStyle) -> list[Column]:
    columns = []
    for suffix, type_, values in zip(("id", "part"), types, zip(*style.members, strict=True), strict=False):
        values = tuple(map(int, values)) if type_ == "INTEGER" else values + style.respellings
        columns.append(Column(f"{prefix}_{suffix}", type_, _KINDS.get(type_, Kind.INTEGER), values))
    return columns


def _text(name: str, *values: str) -> Column:
    return Column(name, "VARCHAR", Kind.TEXT, values)


def _integer(name: str, *values: int) -> Column:
    return Column(name, "INTEGER", Kind.INTEGER, values)


def _decimal(name: str, type_: str, *values: str) -> Column:
    return Column(name, type_, Kind.DECIMAL, tuple(map(Decimal, values)))


_STORE = [
    _text("city", "Paris", "PARIS", "Lyon", "Köln", "L'Aquila", ""),
    _text("state", "north", "south", "east"),
    _text("region", "inland", "coast"),
    _text("zip", "1", "01", "20", "300", "4000", "n/a"),
    Column("banner", "VARCHAR COLLATE NOCASE", Kind.NOCASE, SPELLINGS),
]
_CALENDAR = [
    Column("day", "DATE", Kind.DATE, DAYS),
    _integer("month", 1, 2, 12),
    _integer("year", 2024, 2025),
]
_BRAND = [_text("maker", "Acme", "Apex", "Zenith"), _integer("founded", 1899, 1950, 2001)]
_ITEM = [
    _text("category", "food", "drink", "toys"),
    _decimal("price", "DECIMAL(7, 2)", "0.10", "2.50", "19.99", "-1.00"),
    Column("organic", "BOOLEAN", Kind.BOOLEAN, (True, False)),
]


def _draw_fact_columns(rng: Random) -> list[Column]:
    buyers = [
        _integer("buyer", *range(-3, 12)),
        _integer("buyer", -(2**31), 2**31 - 1, 0, 5, 10**6),
        Column("buyer", "BIGINT", Kind.HUGE, HUGE),
        _text("buyer", "ann", "Ann", "bo", "cy", "di", ""),
    ]
    amounts = [
        _decimal("amount", "DECIMAL(4, 1)", "0.1", "-0.1", "3.5", "12.0", "999.9"),
        _decimal("amount", "DECIMAL(9, 2)", "0.00", "0.01", "-7.25", "7.25", "19.99", "1234.56"),
        _decimal("amount", "DECIMAL(18, 4)", "0.0001", "-2.5000", "3.3333", "100.0000"),
        _decimal("amount", "DECIMAL(30, 10)", "0.0000000001", "-1.5", "2.25", "77.7777777777"),
    ]
    return [
        _text("channel", "web", "till", "phone"),
        Column("colour", "VARCHAR COLLATE NOCASE", Kind.NOCASE, SPELLINGS),
        Column("gift", "BOOLEAN", Kind.BOOLEAN, (True, True, False)),
        Column("sold_on", "DATE", Kind.DATE, DAYS),
        Column("sold_at", "TIMESTAMP", Kind.TIMESTAMP, MOMENTS),
        Column("tilt", "DOUBLE", Kind.DOUBLE, (0.0, -0.0, 1.5, -1.5)),
        rng.choice(buyers),
        _integer("qty", -2, 0, 1, 2, 3, 5, 8),
        rng.choice(amounts),
        Column("big", "BIGINT", Kind.HUGE, HUGE),
        Column("weight", "DOUBLE", Kind.DOUBLE, (0.1, 0.25, -3.7, 12.0, 99.9)),
        # A mean that dwarfs the spread: sums of squares lose the variance.
        Column("reading", "DOUBLE", Kind.DOUBLE, tuple(1e7 + step for step in (0.1, 0.7, 1.3, 2.9, 4.2))),
    ]
