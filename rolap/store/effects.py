"""Which tables a statement may change, read from its words. When unsure, all of them."""

from collections.abc import Sequence

from rolap.catalog import Catalog
from rolap.names import SCHEMA
from rolap.store.database import Effects
from rolap.tokens import QUERY_STARTS, VERBS, Token, dotted_name, find, row_changes

ANYTHING = Effects(None, reshapes=True, redefines=True)

_SETTINGS = ("SET", "VARIABLE_SET")
_ONLY_NAMES = ("LOAD", "ATTACH", "DETACH")
_ONLY_STORAGE = ("PREPARE", "EXPORT", "ANALYZE", "VACUUM")


def effects_of(kind: str, tokens: Sequence[Token], catalog: Catalog) -> Effects | None:
    """What a statement of one of DuckDB's statement types may do. None if it only reads."""
    first, verbs = tokens[0].word, row_changes(tokens)
    if kind == "SELECT" or (kind == "MULTI" and first in QUERY_STARTS):
        return _of_row_changes(tokens, verbs, catalog) if verbs else None
    if kind == "EXPLAIN":
        inner = find(tokens[1:], *QUERY_STARTS[:-1], *VERBS, "create", "copy", "execute", "call", "alter", "drop")
        only_reads = inner is not None and tokens[1 + inner].word in QUERY_STARTS and not verbs
        return None if only_reads else ANYTHING
    if kind == "COPY" or (kind in ("INSERT", "UPDATE", "DELETE", "MERGE_INTO") and verbs):
        return _of_row_changes(tokens, verbs, catalog)
    if kind in _SETTINGS:  # the search path decides which macros hide rolap's
        return Effects(reshapes=True, redefines=any(t.name in ("use", "schema", "search_path") for t in tokens[:3]))
    if kind in _ONLY_NAMES:
        return Effects(reshapes=True, redefines=True)
    if kind in _ONLY_STORAGE or [token.word for token in tokens[:2]] in (["checkpoint"], ["force", "checkpoint"]):
        return Effects()
    if first in ("create", "drop", "alter", "comment") and not verbs:
        head = tokens[: find(tokens, "as", "(")] if first == "create" else tokens
        if first == "create" or find(head[:2], "schema", "database") is None:
            names = frozenset(token.name for token in head)
            return Effects(names, reshapes=True, redefines=bool(names & {"macro", "function", "schema", "cascade"}))
    return ANYTHING


def target_of(tokens: Sequence[Token], verb: int = 0) -> list[str]:
    """The name of the table that the INSERT, UPDATE, DELETE, MERGE or TRUNCATE at a position writes to."""
    rest = tokens[verb + 1 :]
    while rest and rest[0].word in ("or", "replace", "ignore", "into", "from", "table", "only"):
        if rest[0].word in ("replace", "ignore") and tokens[tokens.index(rest[0]) - 1].word != "or":
            break
        rest = rest[1:]
    return dotted_name(rest)


def _of_row_changes(tokens: Sequence[Token], verbs: list[int], catalog: Catalog) -> Effects:
    written = {at: target_of(tokens, at) for at in verbs or [0]}  # COPY has no verb
    is_ours = any(entry.schema == SCHEMA for name in written.values() if name for entry in catalog.named(name[-1]))
    if catalog.has_triggers:
        return Effects(None, reshapes=is_ours)
    words = {token.word for token in tokens if token.kind == "word"}
    upserts = {"conflict", "update"} <= words or any(tokens[at + 1].word == "or" for at in verbs)
    targets = [written[at] for at in verbs if tokens[at].word != "insert" or upserts]
    return Effects(frozenset(target[-1] for target in targets if target) if all(targets) else None, reshapes=is_ours)
