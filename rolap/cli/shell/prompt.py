"""The prompt: editing, history and highlighting."""

import io
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import duckdb
from prompt_toolkit import PromptSession, prompt
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.filters import has_completions, is_searching
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.formatted_text.utils import split_lines
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.lexers import Lexer
from prompt_toolkit.styles import Style
from prompt_toolkit.validation import Validator

from rolap.cli.common import interruptible, tell, was_interrupted
from rolap.cli.shell.completion import ShellCompleter
from rolap.cli.shell.script import entries, is_complete
from rolap.cli.shell.session import Shell
from rolap.errors import Error
from rolap.explore.text import harmless, width

# The terminal's own colours, which suit its background.
_STYLE = Style.from_dict(
    {
        "prompt": "bold",
        "keyword": "ansiblue bold",
        "string_const": "ansigreen",
        "numeric_const": "ansimagenta",
        "comment": "ansibrightblack italic",
        "command": "ansicyan",
    }
)


def converse(shell: Shell, name: str) -> None:
    """Read and run until the user leaves. No error and no Ctrl-C ends it."""
    completer, label = ShellCompleter(shell), f"{harmless(name)}> "
    session = PromptSession[str](
        label,
        multiline=True,
        prompt_continuation="· ".rjust(width(label)),
        history=_history(),
        lexer=_Highlighter(),
        style=_STYLE,
        completer=completer,
        complete_while_typing=False,
        key_bindings=_keys(),
        enable_open_in_editor=True,
        tempfile_suffix=".sql",
        enable_suspend=True,
    )
    tell("End SQL with a semicolon. Tab completes, .help lists the commands, and Ctrl-D leaves.", dim=True)
    while True:
        try:
            text = session.prompt()
        except KeyboardInterrupt:
            continue
        except EOFError:
            return
        try:
            with interruptible(shell.db):  # anew, because the prompt takes the signals over
                shell.run(io.StringIO(text))
        except (KeyboardInterrupt, Exception) as error:
            if not (was_interrupted(error) or isinstance(error, Error)):
                raise
            tell("\nInterrupted." if was_interrupted(error) else error)
        completer.forget()


def ask(question: str, choices: Sequence[str]) -> str:
    """One of the choices, which the user gives by number, in full, or by its last part."""
    answers = {
        answer.lower(): choice
        for number, choice in enumerate(choices, 1)
        for answer in (choice.rpartition(".")[2], choice, str(number))
    }
    menu = "  ".join(f"{number}) {harmless(choice)}" for number, choice in enumerate(choices, 1))
    known = Validator.from_callable(lambda text: text.strip().lower() in answers, "Give a number, or Ctrl-C to stay.")
    try:
        text = prompt(f"{question}  {menu}: ", completer=WordCompleter(list(choices)), validator=known)
    except EOFError:
        raise KeyboardInterrupt from None
    return answers[text.strip().lower()]


def _history() -> History:
    file = Path(os.environ.get("ROLAP_HISTORY") or "~/.rolap_history")
    with suppress(OSError, RuntimeError):  # a home that is missing or can't be written
        file.expanduser().touch(mode=0o600)  # statements may hold secrets
        file.expanduser().open("a").close()
        return FileHistory(file.expanduser())
    return InMemoryHistory()


def _keys() -> KeyBindings:
    keys = KeyBindings()

    @keys.add("enter", filter=~is_searching)
    def run_or_continue(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.complete_state and buffer.complete_state.current_completion:
            buffer.complete_state = None
        elif _is_ready(buffer.text):
            buffer.validate_and_handle()
        else:
            buffer.newline(copy_margin=False)

    @keys.add("tab", filter=~has_completions)
    def complete(event: KeyPressEvent) -> None:
        event.current_buffer.start_completion(insert_common_part=True)

    return keys


def _is_ready(text: str) -> bool:
    found = list(entries(io.StringIO(text)))
    return is_complete(text) or bool(found and found[-1].is_command)


class _Highlighter(Lexer):
    """Colours by DuckDB's own tokenizer, so that strings and comments end where it says."""

    def lex_document(self, document: Document) -> Callable[[int], StyleAndTextTuples]:
        pieces: StyleAndTextTuples = [("class:command" * document.text.startswith("."), document.text)]
        with suppress(UnicodeError, TypeError):  # half a character
            if marks := [] if document.text.startswith(".") else duckdb.tokenize(document.text):
                encoded, ends = document.text.encode(), [*(start for start, _ in marks[1:]), None]
                pieces = [("", encoded[: marks[0][0]].decode())]
                pieces += [
                    (f"class:{kind.name}", encoded[start:end].decode())
                    for (start, kind), end in zip(marks, ends, strict=True)
                ]
        lines = list(split_lines(pieces))
        return lambda number: lines[number] if number < len(lines) else []
