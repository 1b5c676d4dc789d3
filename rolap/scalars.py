"""rolap's scalar functions, as temporary macros that a connection gets once it has a use for them."""

import re
from contextlib import suppress
from pathlib import Path

from rolap.catalog import Catalog, Functions
from rolap.mining.fuzzy import SCALARS
from rolap.quoting import fold, literal, quote
from rolap.request import Text
from rolap.store import schema
from rolap.store.database import Effects
from rolap.store.session import Session
from rolap.tokens import find

_MENTION = re.compile("|".join(SCALARS), re.IGNORECASE)
_MARK = "Provided by rolap."
_TRANSACTION_WORDS = ("begin", "start", "commit", "end", "rollback", "abort")  # these may follow a failure
_MOST_SHAPES = 10_000


class Scalars:
    """A temporary macro hides a stored one, so each is taken away again if the user makes one of its name."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._are_wanted = False
        self._searched: Catalog | None = None
        self._followed: set[int] = set()  # hashes of the shapes of statements that lead to none in that catalog
        self._settled: Functions | None = None

    def provide_for(self, text: Text) -> None:
        """If the statement mentions one, or a view, a macro or a table that it uses does."""
        if text.tokens[0].word in _TRANSACTION_WORDS:
            return
        if claimed := _macros_defined(text):
            self._settle(claimed)
            self._settled = None
            return
        self.provide(text.sql)
        if not self._are_wanted and hash(text.shape) not in self._followed:
            catalog = self._session.catalog
            reach = catalog.reach(text.tokens)
            self.provide(*reach.calls, *(entry.definition for word in reach.words for entry in catalog.named(word)))
            if len(self._followed) < _MOST_SHAPES and "query_table" not in reach.calls:  # its literal names a view
                self._followed.add(hash(text.shape))

    def provide_for_model(self, path: Path) -> None:
        with suppress(OSError, ValueError):  # reading the model will say what is wrong
            self.provide(path.read_text(errors="replace"))

    def provide(self, *texts: str, anyway: bool = False) -> None:
        """If one of these texts mentions one, or the stored model or an aggregate does."""
        session = self._session
        if not self._are_wanted:
            if session.catalog is not self._searched:
                self._searched, self._followed = session.catalog, set()
                stored = [
                    *schema.stored(session, "model", "toml"),
                    *schema.stored(session, "aggregates", "description"),
                ]
                texts += tuple(text for (text,) in stored)
            self._are_wanted = anyway or any(map(_MENTION.search, texts))
        if self._are_wanted and session.catalog.functions is not self._settled:
            self._settle(set())
            self._settled = session.catalog.functions

    def _settle(self, claimed: set[str]) -> None:
        session, ours, theirs = self._session, set[str](), set(claimed)
        for name, is_ours in session.rows(
            f"SELECT function_name, database_name = 'temp' AND comment = {literal(_MARK)}"
            " FROM system.main.duckdb_functions()"
            " WHERE function_type = 'macro' AND NOT internal AND in_search_path(database_name, schema_name)"
        ):
            (ours if is_ours else theirs).add(fold(name))
        wanted = SCALARS.keys() - theirs
        for name in ours - wanted:
            session.rows(f"DROP MACRO {quote('temp', 'main', name)}")
        for name in wanted - ours:
            session.rows(f"{SCALARS[name].macro}; COMMENT ON MACRO {quote('temp', 'main', name)} IS {literal(_MARK)}")
        if ours != wanted:
            session.changed(Effects(reshapes=True, redefines=True))


def _macros_defined(text: Text) -> set[str]:
    """Those of the names that the statement creates or drops a macro of."""
    if text.tokens[0].word not in ("create", "drop") or not find(text.tokens[:5], "macro", "function"):
        return set()
    return {token.name for token in text.tokens[: find(text.tokens, "(")]} & SCALARS.keys()
