"""Which shapes of query were asked, and what answered them. It is kept beside the file, so read-only users count."""

import json
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rolap.store.stamp import beside, write_json

MOST_ENTRIES = 1000
"""The costliest are kept."""

_FORMAT = 1
_SAVE_AFTER_SECONDS = 30


class Asked(NamedTuple):
    shape: str  # a SELECT with no filter values
    label: str
    aggregate: str | None  # None if the base tables answered


class Tally(NamedTuple):
    times: int = 0
    seconds: float = 0.0

    def plus(self, other: "Tally") -> "Tally":
        return Tally(self.times + other.times, self.seconds + other.seconds)


class History:
    """A query only adds to a dictionary. The file is written by a timer, and at close."""

    def __init__(self, database: Path | None) -> None:
        self._path = beside(database, "history") if database else None
        self._unsaved: dict[Asked, Tally] = {}
        self._timer: threading.Timer | None = None
        self._saving = threading.Lock()

    def record(self, blocks: Iterable[Asked], seconds: float) -> None:
        for asked in blocks:
            self._unsaved[asked] = self._unsaved.get(asked, Tally()).plus(Tally(1, seconds))
            if len(self._unsaved) > 2 * MOST_ENTRIES:
                self._unsaved = _costliest(self._unsaved)
            if self._path and not self._timer:
                self._timer = threading.Timer(_SAVE_AFTER_SECONDS, self.save)
                self._timer.daemon = True
                self._timer.start()

    def read(self) -> dict[Asked, Tally]:
        """Everything recorded, the costliest first."""
        with self._saving:
            return self._with_saved(self._unsaved)

    def save(self) -> None:
        with self._saving:
            if self._timer:
                self._timer.cancel()
                self._timer = None
            if self._path and self._unsaved:
                unsaved, self._unsaved = self._unsaved, {}
                entries = [[*asked, *tally] for asked, tally in self._with_saved(unsaved).items()]
                write_json(self._path, {"format": _FORMAT, "entries": entries})

    def _with_saved(self, unsaved: dict[Asked, Tally]) -> dict[Asked, Tally]:
        tallies = dict(unsaved)
        with suppress(OSError, ValueError, KeyError, TypeError):  # a damaged history is no history
            saved = json.loads(self._path.read_bytes()) if self._path else {}
            for shape, label, aggregate, times, seconds in saved["entries"] if saved["format"] == _FORMAT else ():
                asked = Asked(str(shape), str(label), aggregate and str(aggregate))
                tallies[asked] = tallies.get(asked, Tally()).plus(Tally(int(times), float(seconds)))
        return _costliest(tallies)


def _costliest(tallies: dict[Asked, Tally]) -> dict[Asked, Tally]:
    return dict(sorted(tallies.copy().items(), key=lambda entry: -entry[1].seconds)[:MOST_ENTRIES])
