"""The project folder: pictures, their corrected dots and zones, and what the page remembers."""

import filecmp
import json
import ntpath
import re
import shutil
import threading
import time
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, Literal, NamedTuple

from filelock import FileLock

from countlens.config import Config
from countlens.errors import DataError, UsageError, one_line
from countlens.files import digest, replacing, write_text, writing
from countlens.inputs import OUTPUT_MARKER, is_mosaic, open_picture
from countlens.media import is_picture, list_files
from countlens.pictures import Picture
from countlens.server.labels import FILE, Dots, Labels, read_labels, write_labels

_LONGEST_STEM = 150  # bytes


class Missing(UsageError):
    """Something that the page still shows, but the project no longer has."""


class Conflict(UsageError):
    """A change that would undo another, which its sender has not seen."""


class Choices(Config):
    format_version: Literal[1] = 1
    phrases: tuple[str, ...] | None = None
    models_in_use: tuple[str, ...] = ()


class Entry(NamedTuple):
    """Requests know a picture only by its id, which changes when the file does."""

    id: str
    name: str
    path: Path


class Project:
    def __init__(self, folder: Path) -> None:
        """The folder is made when there is first something to store."""
        self.folder = folder.absolute()
        self.models = self.folder / "models"
        self.private = self.folder / ".countlens"  # hidden, so that `train` passes over it
        self._threads = threading.RLock()
        self._entries: dict[str, Entry] = {}
        self._labels: Labels = {}
        self._read_at: object = None
        self.labels()

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self._threads, writing(self.folder):
            self.private.mkdir(parents=True, exist_ok=True)
            with FileLock(self.private / "lock"):  # against a second server
                yield

    def entries(self) -> list[Entry]:
        files = list_files(self.folder, OUTPUT_MARKER) if self.folder.is_dir() else []
        found = [self._entry(file) for file in files if is_picture(file) and file.is_file()]
        self._entries = {entry.id: entry for entry in found}
        return found

    def _entry(self, path: Path) -> Entry:
        name = path.relative_to(self.folder).as_posix()
        return Entry(digest(name, _version(path)), name, path)

    def find(self, picture_id: str) -> Entry:
        if picture_id not in self._entries:
            self.entries()
        entry = self._entries.get(picture_id)
        if entry is None or self._entry(entry.path) != entry:
            raise Missing("this picture is no longer in the project; reload the page")
        return entry

    def add(self, file: Path, name: str) -> Entry:
        """Never in place of another picture. The same file twice is one picture."""
        open_photo(file, name).canvas()
        stem, suffix = _legal_name(name)
        with self._changing():
            # Labels whose picture is gone must not be taken for this one's.
            taken = {Path(known).stem.casefold() for known in self.labels()}
            taken |= {entry.path.stem.casefold() for entry in self.entries()}
            for number in count(1):
                path = self.folder / f"{stem}{f'-{number}' * (number > 1)}{suffix}"
                if path.is_file() and filecmp.cmp(file, path, shallow=False):
                    break
                if path.stem.casefold() not in taken and not path.exists():
                    self._zones_file(self._entry(path)).unlink(missing_ok=True)  # a namesake's
                    with replacing(path) as scratch:
                        shutil.copyfile(file, scratch)
                    break
        return self._entry(path)

    def remove(self, entry: Entry) -> None:
        """The picture and its dots move to a hidden folder: they may be the only copy."""
        with self._changing():
            labels = dict(self.labels())
            aside = self.private / "removed" / str(time.time_ns())
            write_labels(aside, {entry.path.name: labels.pop(entry.name, {})})
            entry.path.rename(aside / entry.path.name)
            if (zones := self._zones_file(entry)).exists():
                zones.rename(aside / "zones.geojson")
            self._write(labels)

    def labels(self) -> Labels:
        """Read again whenever something else has written the file."""
        with self._threads:
            if (version := _version(self.folder / FILE)) != self._read_at:
                self._labels, self._read_at = read_labels(self.folder), version
            return self._labels

    def save(self, entry: Entry, seen: str, changes: Mapping[str, Dots | None]) -> str:
        """`seen` is the revision that was corrected; None drops a phrase's dots."""
        with self._changing():
            stored = self.labels().get(entry.name, {})
            layers = {label: dots for label, dots in {**stored, **changes}.items() if dots}
            # A change may come twice, if the answer to it was lost.
            if revision(stored) not in (seen, revision(layers)):
                raise Conflict(f"{entry.name} was corrected elsewhere meanwhile; reload the page")
            self._write({**self._labels, entry.name: layers})
            return revision(layers)

    def _write(self, labels: Labels) -> None:
        write_labels(self.folder, labels)
        self._labels, self._read_at = labels, _version(self.folder / FILE)

    def _zones_file(self, entry: Entry) -> Path:
        return self.private / "zones" / f"{entry.name}.geojson"

    def zones(self, entry: Entry) -> bytes | None:
        file = self._zones_file(entry)
        return file.read_bytes() if file.exists() else None

    def save_zones(self, entry: Entry, zones: dict[str, Any] | None) -> None:
        with self._changing():
            if zones:
                write_text(self._zones_file(entry), json.dumps(zones))
            else:
                self._zones_file(entry).unlink(missing_ok=True)

    def choices(self) -> Choices:
        file = self.private / "choices.json"
        try:
            return Choices.model_validate_json(file.read_bytes()) if file.exists() else Choices()
        except ValueError as error:
            raise DataError(f"{file}: cannot be read ({one_line(error)}); delete it") from None

    def choose(self, **changes: tuple[str, ...]) -> None:
        with self._changing():
            chosen = self.choices().replace(**changes)
            write_text(self.private / "choices.json", chosen.model_dump_json(indent=1))


def revision(layers: Mapping[str, Dots]) -> str:
    return digest(*sorted((label, dots.checked, dots.listed()) for label, dots in layers.items()))


def open_photo(file: Path, name: str) -> Picture:
    if is_mosaic(file):
        raise UsageError(f"{name}: a map mosaic is too large for the page; use 'countlens count'")
    return open_picture(file, name)


def _version(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_size, status.st_mtime_ns


def _legal_name(name: str) -> tuple[str, str]:
    """A stem and a suffix that every system takes, and that lead out of no folder."""
    plain = Path(re.sub(r'[\x00-\x1f<>:"/\\|?*\ud800-\udfff]', "_", name))
    stem, suffix = (plain.stem, plain.suffix) if is_picture(plain) else (plain.name, ".jpg")
    stem = unicodedata.normalize("NFC", stem).encode()[:_LONGEST_STEM].decode(errors="ignore")
    stem = re.sub(r"^[\s.]+|[\s.]+$", "", stem) or "photo"
    return "_" * ntpath.isreserved(stem) + stem, suffix
