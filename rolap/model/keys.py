"""TOML's spelling of keys and strings, for files and for messages about them."""

import json
import re

from rolap.errors import ModelError

Key = tuple[str, ...]

_BARE = re.compile(r"[A-Za-z0-9_-]+")


def toml_string(text: str) -> str:
    """Text as a TOML string. JSON's escapes are TOML's, but JSON lets DEL through."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def toml_key(*parts: str) -> str:
    """A dotted key, quoted only where it must be."""
    return ".".join(part if _BARE.fullmatch(part) else toml_string(part) for part in parts)


def fault(key: Key, message: str) -> ModelError:
    """An error that names the key at fault."""
    return ModelError(f"{toml_key(*key)}: {message}")
