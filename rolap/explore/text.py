"""Users' text in a terminal: what it may not do there, and how much room it takes."""

import re

# Controls, the marks that reorder or break a line, and the surrogates that stand for bytes that were not text.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str, keep: str = "") -> str:
    r"""Text with its control characters spelled out, apart from those in `keep`.

    >>> print(harmless("\x1b[2Jgone\n"))
    \x1b[2Jgone\n
    """
    return _CONTROLS.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)


def width(text: str) -> int:
    """How many columns of a terminal the text fills."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def fit(text: str, columns: int, right: bool = False) -> str:
    """Text padded to a width, or cut to it with an ellipsis."""
    spare = columns - width(text)
    if spare >= 0:
        return " " * spare + text if right else text + " " * spare
    from rich.cells import set_cell_size

    return set_cell_size(text, columns - 1) + "…"
