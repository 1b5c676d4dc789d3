"""The errors that rolap raises."""

from collections.abc import Iterable
from difflib import get_close_matches


class Error(Exception):
    """The base of every error that rolap raises."""


class QueryError(Error):
    """DuckDB rejected a statement, or failed while running it."""


class ModelError(Error):
    """A model is wrong, or a name is not in it."""


class MaterializeError(Error):
    """An aggregate can't be built, refreshed or dropped as asked."""


class LoadError(Error):
    """Data can't be loaded as asked. Nothing of it was."""


class MiningError(Error):
    """A mining operator was called wrongly, or can't work on its input."""


class OpenError(Error):
    """A warehouse can't be opened."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence to append to an error about an unknown name: the nearest valid one, or else the choices."""
    spellings = {candidate.lower(): candidate for candidate in known}
    if nearest := get_close_matches(name.lower(), spellings, n=1):
        return f" Did you mean {spellings[nearest[0]]!r}?"
    if 0 < len(spellings) <= 12:
        return f" Choose from {', '.join(spellings.values())}."
    return ""


def is_interrupt(error: BaseException) -> bool:
    """Whether an error only says that the user stopped the work, so that nothing should be tried again."""
    if isinstance(error, RuntimeError):  # what DuckDB makes of Ctrl-C
        return str(error) == "Query interrupted"
    return isinstance(error, KeyboardInterrupt) or type(error).__name__ == "InterruptException"
