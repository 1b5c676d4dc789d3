"""The stamp beside a closed warehouse, which proves that no other tool has written to it since."""

import json
import os
import shutil
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from rolap.names import TableName

_FORMAT = 1
_HEADER_BYTES = 3 * 4096  # DuckDB's three headers, one of which changes at each checkpoint


class Stamp:
    """Made after DuckDB has locked the file, and closed after DuckDB has let go.

    Closing any descriptor of a file drops the process's POSIX locks on it, so ours stays open all that time.
    """

    def __init__(self, database: Path) -> None:
        self._database = database
        self._path = beside(database, "stamp")
        # Windows lets no one else open the file, and keeps times fine enough to do without the header.
        self._file = database.open("rb", buffering=0) if os.name == "posix" else None

    def verdicts(self) -> dict[TableName, bool]:
        """What was known of the tables' seals at the last close, if the file is still that file."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            stamp = json.loads(self._path.read_bytes())
            if stamp["format"] == _FORMAT and stamp["file"] == self._identity() and not has_wal(self._database):
                return {TableName(schema, name): holds is True for schema, name, holds in stamp["seals"]}
        return {}

    def write(self, verdicts: dict[TableName, bool]) -> None:
        if verdicts and verdicts != self.verdicts() and not has_wal(self._database):
            seals = [[*table, holds] for table, holds in verdicts.items()]
            write_json(self._path, {"format": _FORMAT, "file": self._identity(), "seals": seals})

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _identity(self) -> list[Any]:
        status = os.fstat(self._file.fileno()) if self._file else self._database.stat()
        header = os.pread(self._file.fileno(), _HEADER_BYTES, 0) if self._file else b""
        return [sha256(header).hexdigest(), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def beside(database: Path, suffix: str) -> Path:
    return database.with_name(f"{database.name}.{suffix}")


def has_wal(database: Path) -> bool:
    return beside(database, "wal").exists()


def write_json(path: Path, content: object) -> None:
    """Replace a file beside the warehouse, whole or not at all. These files are optional, so a failure is no error."""
    with suppress(OSError):
        with NamedTemporaryFile("w", dir=path.parent, prefix=f"{path.name}.", delete=False) as draft:
            json.dump(content, draft)
        shutil.copymode(path.with_suffix(""), draft.name)  # for whoever may read the warehouse, and no one else
        Path(draft.name).replace(path)
