"""Records as text, and the folder that `--out` fills."""

import hashlib
import json
import os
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

    def __init__(self, folder: Path, options: str) -> None:
        """`options` is all that was asked, except for the prompts."""
        self._folder, self._options = folder, options
        self._records: dict[tuple[str, str | None], Record] = {}  # by job and prompt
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
                self._records[record["job"], record.get("prompt")] = record
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise OutputError(
                f"{path}: cannot be added to ({one_line(error)}); choose another folder"
            ) from None

    def add(self, counted: Counted) -> None:
        job = _digest(f"{os.path.realpath(counted.source)} {self._options}")
        records = [record | {"job": job, "overlay": None} for record in counted.records]
        if "error" in self._records.get((job, None), {}):
            del self._records[job, None]
        for record in records:
            key = (job, record.get("prompt"))
            # What fails now does not wipe out its earlier count.
            if "error" not in record or "count" not in self._records.get(key, {}):
                self._records[key] = record
        if counted.picture is not None:
            # Legal on Windows, and different for pictures of one name in different folders.
            stem = re.sub(r"[^\w-]+", "_", counted.source.stem)[:_LONGEST_STEM]
            name = (
                f"{_OVERLAYS}/{stem}-{_digest(str([job, *(c.prompt for c in counted.counts)]))}.jpg"
            )
            save_picture(draw.overlay(counted.picture, list(counted.counts)), self._folder / name)
            for record in records:
                record["overlay"] = None if "error" in record else name

    def save(self) -> None:
        records = self._records.values()
        write_text(self._folder / _RESULTS, "".join(f"{json.dumps(r)}\n" for r in records))
        columns = (*CSV_COLUMNS, "overlay")
        rows = [columns, *(csv_row(record, columns) for record in records)]
        write_text(self._folder / _TABLE, csv_lines(rows, as_file=True))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:12]
