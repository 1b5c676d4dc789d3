"""The small values that a warehouse's methods return. The command line prints them."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from rolap.model import Model, model_to_toml

Freshness = Literal["fresh", "pending", "stale"]


class Levels(list[str]):
    """An aggregate's keys, by name."""

    ancestors: Collection[str] = ()  # those that come with a finer level of their hierarchy

    @property
    def finest(self) -> list[str]:
        return [level for level in self if level not in self.ancestors]


@dataclass(frozen=True)
class Defined:
    model: Model
    findings: tuple[str, ...]  # orphans, duplicate keys and broken hierarchies in the data

    @property
    def toml(self) -> str:
        return model_to_toml(self.model)

    def __str__(self) -> str:
        return "\n".join(
            [f"Defined {plural(len(self.model.cubes), 'cube')}: {', '.join(self.model.cubes)}.", *self.findings]
        )


@dataclass(frozen=True)
class Built:
    """An aggregate that was built, was there already, or would be built."""

    name: str
    levels: Levels
    rows: int
    fact_rows: int
    action: Literal["built", "kept", "planned"] = "built"
    note: str | None = None

    def __str__(self) -> str:
        verb = {"built": "Built", "kept": "Already built:", "planned": "Would build"}[self.action]
        size = f"{'about ' * (self.action == 'planned')}{plural(self.rows, 'row')}"
        levels = ", ".join(self.levels.finest) or "nothing"
        line = f"{verb} {self.name} by {levels}: {size} for {self.fact_rows:,} facts."
        return f"{line} {self.note}" if self.note else line


@dataclass(frozen=True)
class Materialized:
    aggregates: list[Built]
    notes: list[str] = field(default_factory=list)
    expected_gain: float | None = None  # how many times fewer rows the advisor's queries read, as a geometric mean

    def __str__(self) -> str:
        gain = [f"Queries should read about {self.expected_gain:,.0f} times fewer rows."] if self.expected_gain else []
        return "\n".join([*map(str, self.aggregates), *gain, *self.notes])


@dataclass(frozen=True)
class Indexed:
    cube: str
    rows: int
    bytes: int
    omitted: list[str]  # columns that are nested or have too many distinct values
    action: Literal["built", "kept"] = "built"

    def __str__(self) -> str:
        verb = {"built": "Built", "kept": "Already built:"}[self.action]
        line = f"{verb} the index of {self.cube}: {plural(self.rows, 'row')} in {self.bytes / 1e6:,.1f} MB."
        return f"{line} Queries that read {' or '.join(self.omitted)} can't use it." if self.omitted else line


@dataclass(frozen=True, kw_only=True)
class IndexedCubes(Indexed):
    """The report on each of several cubes, and their totals."""

    cubes: list[Indexed]

    def __str__(self) -> str:
        return "\n".join(map(str, self.cubes))


@dataclass(frozen=True)
class Refreshed:
    merged: list[str]  # pending changes were folded in
    rebuilt: list[str]
    failed: dict[str, str]  # these stay stale, for these reasons

    @property
    def ok(self) -> bool:
        return not self.failed

    def __str__(self) -> str:
        lines = [f"Merged the changes into {name}." for name in self.merged]
        lines += [f"Rebuilt {name}." for name in self.rebuilt]
        lines += [f"Can't rebuild {name}: {reason}." for name, reason in self.failed.items()]
        return "\n".join(lines) or "Everything is up to date."


@dataclass(frozen=True)
class Dropped:
    names: list[str]

    def __str__(self) -> str:
        return f"Dropped {', '.join(self.names)}." if self.names else "There was nothing to drop."


@dataclass(frozen=True)
class Verified:
    checked: list[str]
    differences: list[str]
    skipped: dict[str, str]  # stale aggregates and indexes, which answer nothing
    indexes: list[str] = field(default_factory=list)  # the cubes whose indexes were checked

    @property
    def ok(self) -> bool:
        return not self.differences

    def __str__(self) -> str:
        skipped = [f"Skipped {name}: {reason}." for name, reason in self.skipped.items()]
        verdict = "no differences." if self.ok else "`rolap refresh --rebuild` repairs the differences."
        checked = plural(len(self.checked), "aggregate") + "".join(f" and the index of {cube}" for cube in self.indexes)
        return "\n".join([*self.differences, *skipped, f"Checked {checked}: {verdict}"])


@dataclass(frozen=True)
class CubeStatus:
    name: str
    fact: str
    rows: int | None  # None if the table is gone
    joins: list[str]
    measures: list[str]


@dataclass(frozen=True)
class AggregateStatus:
    name: str
    fact: str
    levels: Levels
    partials: list[str]
    rows: int
    bytes: int
    freshness: Freshness
    reason: str | None  # why it is not fresh
    refreshed_at: datetime | None
    uses: int


@dataclass(frozen=True)
class IndexStatus:
    name: str  # the cube's
    fact: str
    columns: list[str]
    rows: int
    bytes: int
    segments: int
    freshness: Freshness
    reason: str | None  # why it is not fresh
    refreshed_at: datetime | None
    uses: int


@dataclass(frozen=True)
class Miss:
    """A shape of query that the base tables answered."""

    query: str
    times: int
    seconds: float


@dataclass(frozen=True)
class Status:
    cubes: list[CubeStatus]
    aggregates: list[AggregateStatus]
    misses: list[Miss]  # the costliest first
    indexes: list[IndexStatus] = field(default_factory=list)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
