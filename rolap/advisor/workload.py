"""A workload as weighted query shapes: from a list of queries, a SQL file, or the warehouse's own history."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from rolap.aggregates.state import State
from rolap.errors import MaterializeError
from rolap.query.binder import Binder
from rolap.query.shape import shape_of
from rolap.query.star import StarQuery
from rolap.request import Text, statements
from rolap.rewriter import rewrite
from rolap.tokens import QUERY_STARTS

Given = Iterable[str] | str | os.PathLike[str]

_LARGEST_FILE = 20 * 2**20


@dataclass(frozen=True)
class Workload:
    shapes: Counter[StarQuery]
    skipped: list[str]  # for each statement that is of no use, why


def read_workload(given: Given, state: State) -> Workload:
    workload, seen = Workload(Counter(), []), dict[str, list[StarQuery]]()
    for number, (text, weight) in enumerate(_statements(given, state), 1):
        query = text.embedded[1] if text.embedded else text
        if query.shape not in seen:
            seen[query.shape], reason = _shapes(query, state)
            if reason:
                workload.skipped.append(f"statement {number}: {reason}")
        for shape in seen[query.shape]:
            workload.shapes[shape] += weight
    if not workload.shapes:
        why = f" The first problem is {workload.skipped[0]}." if workload.skipped else ""
        source = "query history" if given == "history" else "workload"
        raise MaterializeError(f"The {source} has no query that an aggregate could answer.{why}")
    return workload


def _statements(given: Given, state: State) -> list[tuple[Text, int]]:
    if given == "history":
        return [(Text.of(asked.shape), tally.times) for asked, tally in state.session.database.history.read().items()]
    scripts = [_read(Path(given))] if isinstance(given, str | os.PathLike) else given
    return [(text, 1) for script in scripts for text in statements(script)]


def _read(path: Path) -> str:
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise MaterializeError(f"The workload {path} is larger than {_LARGEST_FILE >> 20} MB. Give a sample of it.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise MaterializeError(f"Can't read the workload {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise MaterializeError(f"The workload {path} is not UTF-8 text. Save it as UTF-8.") from error


def _shapes(query: Text, state: State) -> tuple[list[StarQuery], str | None]:
    if query.tokens[0].word not in QUERY_STARTS:
        return [], f"it starts with {query.tokens[0].text!r}, so it is not a query"
    # A shape does not depend on the parameters' values.
    marks = [str(at) for at, _ in enumerate((token for token in query.tokens if token.text == "?"), 1)]
    marks += [name.name for mark, name in zip(query.tokens, query.tokens[1:], strict=False) if mark.text == "$"]
    planned = rewrite(query, "base", state, Binder(state.session.catalog, query.literals, dict.fromkeys(marks)))
    reason = None if planned.queries else planned.problem or "it aggregates no fact table"
    return [shape_of(block) for block in planned.queries], reason
