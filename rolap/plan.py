"""What `explain` tells: where each block of a statement gets its rows, and why not elsewhere."""

from dataclasses import dataclass
from typing import Literal

Route = Literal["auto", "aggregate", "index", "base"]


@dataclass(frozen=True)
class Refused:
    """One "no". `subject` is an aggregate's name, `index CUBE`, or None where the block itself can't be rewritten."""

    subject: str | None
    reason: str

    def __str__(self) -> str:
        return f"{self.subject}: {self.reason}." if self.subject else f"Not rewritten: {self.reason}."


@dataclass(frozen=True)
class Source:
    """Where one block that reads a fact table gets its rows."""

    kind: Literal["aggregate", "index", "base"]
    name: str
    fact: str
    rows: int
    fact_rows: int
    pending: int = 0  # the rows of changes that are merged in
    refusals: tuple[Refused, ...] = ()

    def __str__(self) -> str:
        if self.kind == "base":
            return f"base tables, reading all {self.fact_rows:,} rows of {self.fact}"
        pending = f" and {self.pending:,} of pending changes" if self.pending else ""
        about = "about " * (self.kind == "index")
        reading = f"reading {about}{self.rows:,} rows{pending} for the {self.fact_rows:,} of {self.fact}"
        return f"{self.kind} {self.name}, {reading}"


@dataclass(frozen=True)
class Plan:
    """`sql` is what DuckDB is given: the user's own text, unless a block was rewritten."""

    sql: str
    sources: list[Source]

    @property
    def refusals(self) -> list[Refused]:
        return list(dict.fromkeys(refusal for source in self.sources for refusal in source.refusals))

    def __str__(self) -> str:
        lines = []
        for number, source in enumerate(self.sources, 1):
            lines += [f"Block {number}: {source}", *(f"  {refusal}" for refusal in source.refusals)]
        return "\n".join([*(lines or ["No block reads a fact table."]), f"SQL: {self.sql}"])
