"""Records as text, and the folder that `--out` fills."""

import hashlib
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL import Image

from countlens import draw
from countlens.errors import OutputError, one_line
from countlens.files import csv_lines, replacing, write_text
from countlens.job import OUTPUT_MARKER, Counted

Record = dict[str, Any]

CSV_COLUMNS = (
    *("source", "frame", "time", "prompt", "model", "width", "height"),
    *("count", "low", "high", "warnings", "error"),
)
_RESULTS = "results.jsonl"
_TABLE = "results.csv"
_OVERLAYS = "overlays"
_LONGEST_STEM = 60


def csv_row(record: Record, columns: Sequence[str] = CSV_COLUMNS) -> list[object]:
    cells = record | {"warnings": "; ".join(record.get("warnings", ()))}
    return [cells.get(column) for column in columns]


def save_picture(picture: Image.Image, path: Path) -> None:
    if path.suffix.lower() not in (".jpg", ".jpeg", ".png", ".webp"):
        raise OutputError(f"{path}: the name must end in .jpg, .png or .webp")
    with replacing(path) as scratch:
        picture.save(scratch, quality=90)


class OutputFolder:
    """`results.jsonl`, `results.csv` and an overlay for each picture.

    Earlier runs' records stay, unless the same picture is asked the same thing again.
    """

    def __init__(self, folder: Path, question: str) -> None:
        """`question` is all that was asked; another question's overlays get other names."""
        self._folder, self._question = folder, question
        self._records: dict[str, list[Record]] = {}
        marker = folder / _OVERLAYS / OUTPUT_MARKER
        for path in (folder / name for name in (_RESULTS, _TABLE, _OVERLAYS)):
            if path.exists() and not marker.exists():
                raise OutputError(f"{path}: was not written by countlens; choose another folder")
        write_text(marker, "countlens passes over this folder when it counts.\n")
        self._read_earlier()

    def _read_earlier(self) -> None:
        path = self._folder / _RESULTS
        try:
            for line in path.read_bytes().splitlines() if path.exists() else []:
                record = json.loads(line)
                self._records.setdefault(record["overlay"], []).append(record)
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise OutputError(
                f"{path}: cannot be added to ({one_line(error)}); choose another folder"
            ) from None

    def add(self, counted: Counted) -> None:
        identity = f"{counted.source.resolve()} {self._question}".encode(errors="backslashreplace")
        # Legal on Windows, and different for pictures of one name in different folders.
        stem = re.sub(r"[^\w-]+", "_", counted.source.stem)[:_LONGEST_STEM]
        name = f"{_OVERLAYS}/{stem}-{hashlib.sha256(identity).hexdigest()[:10]}.jpg"
        if counted.picture is None and name in self._records:
            return  # a picture that fails now does not wipe out its earlier count
        self._records[name] = [record | {"overlay": name} for record in counted.records]
        if counted.picture is not None:
            save_picture(draw.overlay(counted.picture, list(counted.counts)), self._folder / name)

    def save(self) -> None:
        records = [record for found in self._records.values() for record in found]
        write_text(self._folder / _RESULTS, "".join(f"{json.dumps(r)}\n" for r in records))
        columns = (*CSV_COLUMNS, "overlay")
        rows = [columns, *(csv_row(record, columns) for record in records)]
        write_text(self._folder / _TABLE, csv_lines(rows, as_file=True))
