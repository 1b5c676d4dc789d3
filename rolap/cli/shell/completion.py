"""What Tab offers: tables, columns, functions and keywords in SQL, and the arguments of dot commands."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document

from rolap.cli.shell.commands import COMMANDS
from rolap.cli.shell.offers import Offer, relations
from rolap.cli.shell.session import Shell
from rolap.cli.shell.words import first_word
from rolap.errors import Error
from rolap.explore.star import name_sql, table_sql
from rolap.explore.text import harmless
from rolap.quoting import fold, literal
from rolap.tokens import Token, split, tokenize

_NAME = r'"[^"]*"|\w+'
_BEING_TYPED = re.compile(rf'(?:(?P<owner>{_NAME})\.)?(?P<begun>"[^"]*|\w*)$')
_BEFORE_A_TABLE = ("from", "join", "into", "update", "table", "describe", "summarize", "pivot", "view")
_CLAUSES = ("select", "where", "by", "on", "using", "having", "set", "qualify", *_BEFORE_A_TABLE)
_AFTER_A_TABLE = (*_CLAUSES, "group", "order", "limit", "left", "right", "inner", "full", "cross", "natural", "union")
_COLUMNS = """SELECT schema_name, table_name, column_name, data_type FROM duckdb_columns()
              WHERE NOT internal AND schema_name <> '_rolap' ORDER BY table_name, column_index"""
_FUNCTIONS = r"""SELECT DISTINCT function_name FROM duckdb_functions()
                 WHERE regexp_full_match(function_name, '[a-z]\w*') ORDER BY length(function_name), 1"""
_KEYWORDS = (
    "SELECT keyword_name FROM duckdb_keywords() UNION VALUES ('materialized'), ('rewrite'), ('refresh') ORDER BY 1"
)


class ShellCompleter(Completer):
    def __init__(self, shell: Shell) -> None:
        self._shell = shell
        self._known: dict[str, list[tuple[Any, ...]]] = {}

    def forget(self) -> None:
        """The last statement may have changed the catalog."""
        self._known.clear()

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        line = document.current_line_before_cursor.lstrip()
        with suppress(Error, UnicodeError, TypeError):  # no model, a failed transaction, or half a character
            yield from self._in_command(line) if line.startswith(".") else self._in_sql(document)

    def _in_sql(self, document: Document) -> Iterator[Completion]:
        earlier = tokenize(document.text_before_cursor)
        typed = _BEING_TYPED.search(document.text_before_cursor, earlier[-3:][0].start if earlier else 0)
        if not typed or (earlier and earlier[-1].kind == "string" and earlier[-1].end == document.cursor_position):
            return
        begun, owner = typed["begun"], fold((typed["owner"] or "").strip('"'))
        # The word being typed is left out, so that an open quote doesn't swallow the FROM clause after it.
        before = split(tokenize(document.text[: typed.start()]), ";", nested=True)[-1]
        after = split(tokenize(document.text_after_cursor), ";", nested=True)[0]
        columns = self._rows(_COLUMNS)
        aliases = _aliases([*before, *after], {fold(table) for _, table, _, _ in columns})

        def columns_of(tables: Iterable[str]) -> list[Offer]:
            wanted = set(tables)
            return [(name_sql(column), kind.lower()) for _, table, column, kind in columns if fold(table) in wanted]

        if owner:
            offers = columns_of([aliases.get(owner, owner)])
            offers += [(name_sql(table), "table") for schema, table, _, _ in columns if fold(schema) == owner]
        elif _wants_table(before):
            offers = [(table_sql(name), kind) for name, kind, _, _ in relations(self._shell)]
            offers += self._words(begun, keywords=False)
        else:
            # Before FROM is written, any column may be meant.
            offers = columns_of(aliases.values() or (fold(table) for _, table, _, _ in columns)) if before else []
            offers += [(name_sql(alias), "table") for alias in aliases]
            offers += self._words(begun, functions=bool(before))
        yield from _matching(begun, offers)

    def _words(self, begun: str, functions: bool = True, keywords: bool = True) -> list[Offer]:
        """There are too many to offer before the first letter."""
        if not begun:
            return []
        words = [(word.upper() if begun[0].isupper() else word, "keyword") for (word,) in self._rows(_KEYWORDS)]
        return words * keywords + [(f"{name}(", "function") for (name,) in self._rows(_FUNCTIONS)] * functions

    def _in_command(self, line: str) -> Iterator[Completion]:
        name, space, rest = line.partition(" ")
        word, following = first_word(rest)
        is_first = not following and not (word and rest.endswith(" "))
        begun = re.split(r"[\s,]", rest)[-1]
        if not space:
            yield from _matching(name, [(known, command.run.__doc__ or "") for known, command in COMMANDS.items()])
        elif name in COMMANDS and (choices := COMMANDS[name].offers):
            offers = choices[0 if is_first else -1]
            if offers == "files":
                yield from PathCompleter(expanduser=True).get_completions(Document(begun), CompleteEvent())
            elif offers == "members":
                members = self._shell.view.members(word)
                spelled = [(text if re.fullmatch(r"[\w.-]+", text) else literal(text), "") for text in members]
                yield from _matching(following.rpartition(",")[2].lstrip(), spelled)
            else:
                yield from _matching(begun, offers(self._shell))

    def _rows(self, sql: str) -> list[tuple[Any, ...]]:
        if sql not in self._known:
            self._known[sql] = self._shell.db.sql(sql).fetchall()
        return self._known[sql]


def _aliases(tokens: Sequence[Token], tables: set[str]) -> dict[str, str]:
    """The tables that a statement reads, by the names that it gives them."""
    found = {}
    for at, token in enumerate(tokens):
        following = [later for later in tokens[at + 1 : at + 3] if later.word != "as"][:1]
        if token.name in tables and _wants_table(tokens[: at - 2 if at > 1 and tokens[at - 1].text == "." else at]):
            is_alias = following and following[0].kind == "word" and following[0].word not in _AFTER_A_TABLE
            found[following[0].name if is_alias else token.name] = token.name
    return found


def _wants_table(before: Sequence[Token]) -> bool:
    clause = next((token.word for token in reversed(before) if token.word in _CLAUSES), None)
    return clause in _BEFORE_A_TABLE and before[-1].word in (clause, ",")


def _matching(begun: str, offers: Iterable[Offer]) -> Iterator[Completion]:
    """The offers that start as typed, quotes aside. A level is also found by its column."""
    start, seen = fold(begun.lstrip("\"'")), set()
    for text, kind in offers:
        names = [text.lstrip("\"'"), text.rpartition(".")[2] if kind == "level" else text]
        if text not in seen and any(fold(name).startswith(start) for name in names):
            seen.add(text)
            yield Completion(text, -len(begun), display=harmless(text), display_meta=harmless(kind))
