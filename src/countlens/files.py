"""Atomic writes, hashes and spreadsheet-safe text."""

import csv
import hashlib
import io
import json
import re
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from countlens.errors import OutputError, UsageError, one_line

_FORMULA = re.compile(r"'*\s*[=+@-]")  # with its quotes, so that adding one can be undone


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only once the block has ended well."""
    scratch = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield scratch
            scratch.replace(path)
    finally:
        with suppress(OSError):
            scratch.unlink()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(f"{path}: cannot be written ({one_line(error)})") from error


def remove_scratch(folder: Path) -> None:
    """What `replacing` left in a folder when its process was killed."""
    for path in folder.glob(".*"):
        if re.fullmatch(r"\.[0-9a-f]{32}\.\w+", path.name):
            path.unlink()


def require_empty(folder: Path, advice: str = "choose a new folder") -> None:
    if folder.is_file() or (folder.is_dir() and any(folder.iterdir())):
        raise UsageError(f"{folder}: is not empty; {advice}")


def require_writable(folder: Path) -> None:
    """Fail before long work, not after it."""
    try:
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise OutputError(f"{folder}: cannot be written ({one_line(error)})") from None


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:12]


def csv_lines(rows: Iterable[Sequence[object]], as_file: bool = False) -> str:
    """A file starts with a byte-order mark, which tells Excel that it is UTF-8."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [_spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return "\ufeff" * as_file + text.getvalue()


def _spreadsheet_text(text: str) -> str:
    """Keep a spreadsheet from running a user's text as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def from_spreadsheet_text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
