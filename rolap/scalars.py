"""rolap's scalar functions, as temporary macros that a connection gets once it has a use for them."""

import re
from weakref import WeakKeyDictionary

from rolap.callables import Functions
from rolap.mining.fuzzy import SCALARS
from rolap.quoting import fold, literal, quote
from rolap.request import Text
from rolap.store import schema
from rolap.store.database import Database, Effects
from rolap.store.session import Session
from rolap.tokens import find

_MENTION = re.compile(rf"({'|'.join(SCALARS)})\b", re.IGNORECASE)
_MARK = "Provided by rolap."
_TRANSACTION_WORDS = ("begin", "start", "commit", "end", "rollback", "abort")  # these may follow a failure

_is_mentioned_in: WeakKeyDictionary[Database, bool] = WeakKeyDictionary()
"""What is stored is searched once. After that, a mention can only come by a statement that rolap sees."""


class Scalars:
    """A temporary macro hides a stored one, so each is taken away again if the user makes one of its name."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._wants_anyway = False
        self._settled: Functions | None = None

    def provide_for(self, text: Text) -> None:
        if text.tokens[0].word in _TRANSACTION_WORDS:
            return
        self.provide(text.sql, anyway=text.starts_with("import"))  # a view can't be imported without its functions
        if claimed := _macros_defined(text):
            self._settle(claimed)
            self._settled = None
        if text.tokens[0].word in ("attach", "import") and not _is_mentioned_in.get(self._session.database):
            _is_mentioned_in.pop(self._session.database, None)

    def provide(self, *texts: str, anyway: bool = False) -> None:
        """If one of these texts mentions one, or anything in the warehouse may."""
        session = self._session
        if session.database not in _is_mentioned_in:
            texts += tuple(_definitions(session))
            _is_mentioned_in.setdefault(session.database, False)
        if any(map(_MENTION.search, texts)):
            _is_mentioned_in[session.database] = True
        self._wants_anyway |= anyway
        is_wanted = self._wants_anyway or _is_mentioned_in.get(session.database)
        if is_wanted and session.catalog.functions is not self._settled:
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


def _definitions(session: Session) -> list[str]:
    """Of all views, tables and macros, the model and the aggregates."""
    rows = session.rows(
        "SELECT sql FROM system.main.duckdb_views() WHERE NOT internal"
        " UNION ALL SELECT sql FROM system.main.duckdb_tables()"
    )
    rows += schema.stored(session, "model", "toml") + schema.stored(session, "aggregates", "description")
    functions = session.catalog.functions
    return [text or "" for (text,) in rows] + [functions.macros[name] for name in functions.users]


def _macros_defined(text: Text) -> set[str]:
    """Those of the names that the statement creates or drops a macro of."""
    if text.tokens[0].word not in ("create", "drop") or not find(text.tokens[:5], "macro", "function"):
        return set()
    return {token.name for token in text.tokens[: find(text.tokens, "(")]} & SCALARS.keys()
