"""What is worked out once and kept: for as long as a catalog's names hold, or until the next commit."""

from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from rolap.aggregates.state import State
from rolap.catalog import Catalog
from rolap.store.session import Session

T = TypeVar("T")

_MOST_KEPT = 64
_kept: WeakKeyDictionary[Catalog | State, dict[object, Any]] = WeakKeyDictionary()


def keep(owner: Catalog | State, key: object, make: Callable[..., T], *arguments: object) -> T:
    """`make(*arguments)`, unless that is kept under the key. What was used longest ago makes room."""
    kept = _kept.setdefault(owner, {})
    value: T = kept.pop(key) if key in kept else make(*arguments)
    kept[key] = value
    if len(kept) > _MOST_KEPT:
        del kept[next(iter(kept))]
    return value


def is_kept(owner: Catalog | State, key: object) -> bool:
    return key in _kept.get(owner, ())


def recall(owner: Catalog | State, key: object) -> Any:
    """What is kept under the key, or None."""
    return _kept.get(owner, {}).get(key)


def thread_count(session: Session) -> int:
    """The kernels take as many threads as DuckDB may."""
    return int(keep(session.catalog, "threads", session.value, "SELECT current_setting('threads')"))
