"""Records as text, and the folder that `--out` fills."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from PIL import Image

from countlens.errors import OutputError
from countlens.files import csv_lines, remove_scratch, replacing, write_text, writing
from countlens.inputs import OUTPUT_MARKER
from countlens.journal import WHOLE, Journal, Moment
from countlens.result import Record

_COLUMNS = (
    *("source", "frame", "time", "timestamp", "prompt", "model", "width", "height"),
    *("count", "low", "high", "warnings", "error"),
)
_ZONE_COLUMNS = {"zones": "zone:", "per_m2": "per_m2:"}
_RESULTS = "results.jsonl"
_REPLACED = "replaced.jsonl"
_TABLE = "results.csv"
_OVERLAYS = "overlays"
# The record keys that name a saved file, and how its name ends.
ENDINGS = {"overlay": ".jpg", "geojson": ".geojson", "geotiff": "-density.tif", "plot": ".png"}
_LONGEST_STEM = 60


def csv_columns(zone_names: Iterable[str]) -> list[str]:
    zones = [prefix + name for name in zone_names for prefix in _ZONE_COLUMNS.values()]
    return [*_COLUMNS, *zones]


def csv_row(record: Record, columns: Sequence[str]) -> list[object]:
    cells = record | {"warnings": "; ".join(record.get("warnings", ()))}
    for key, prefix in _ZONE_COLUMNS.items():
        cells |= {prefix + name: value for name, value in record.get(key, {}).items()}
    return [cells.get(column) for column in columns]


def save_picture(picture: Image.Image, path: Path) -> None:
    if path.suffix.lower() not in (".jpg", ".jpeg", ".png", ".webp"):
        raise OutputError(f"{path}: the name must end in .jpg, .png or .webp")
    with replacing(path) as scratch:
        picture.save(scratch, quality=90)


@dataclass(frozen=True)
class Entry:
    """An input's place in the folder."""

    source: str
    job: str  # stands for the input
    version: str  # and this for its content, and all that is asked of it

    def file_name(self, ending: str) -> str:
        """Legal on Windows, and different for inputs of one name in different folders."""
        stem = re.sub(r"[^\w-]+", "_", Path(self.source).stem)[:_LONGEST_STEM]
        # File systems count bytes.
        stem = stem.encode()[: 3 * _LONGEST_STEM].decode(errors="ignore")
        return f"{_OVERLAYS}/{stem}-{self.version}{ending}"


class OutputFolder:
    """`results.jsonl`, `results.csv` and `overlays/`, for one run at a time."""

    def __init__(self, path: Path, prompts: Sequence[str | None]) -> None:
        self.path, self._prompts = path, prompts

    def __enter__(self) -> Self:
        from filelock import FileLock, Timeout

        overlays = self.path / _OVERLAYS
        with ExitStack() as stack, writing(self.path):
            if not (overlays / OUTPUT_MARKER).exists():
                self._claim()
            try:
                stack.enter_context(FileLock(overlays / ".lock", timeout=0, thread_local=False))
            except Timeout:
                raise OutputError(
                    f"{self.path}: another run is writing here; wait for it"
                ) from None
            remove_scratch(self.path)
            remove_scratch(overlays)
            self._journal = Journal(self.path / _RESULTS)
            self._held = stack.pop_all()
        return self

    def _claim(self) -> None:
        overlays = self.path / _OVERLAYS
        for path in (*(self.path / name for name in (_RESULTS, _REPLACED, _TABLE)), overlays):
            if path.is_file() or any(path.glob("[!.]*")):
                raise OutputError(f"{path}: was not written by countlens; choose another folder")
        write_text(overlays / OUTPUT_MARKER, "countlens passes over this folder when it counts.\n")

    def __exit__(self, *_: object) -> None:
        with self._held:
            self._journal.tidy(self.path / _REPLACED)
            self._write_table()

    def _write_table(self) -> None:
        zones = {name: None for record in self._records() for name in record.get("zones", ())}
        columns = [*csv_columns(zones), "overlay"]
        with (
            replacing(self.path / _TABLE) as scratch,
            scratch.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
        ):
            file.write(csv_lines([columns], as_file=True))
            file.writelines(csv_lines([csv_row(record, columns)]) for record in self._records())

    def _records(self) -> Iterator[Record]:
        with (self.path / _RESULTS).open("rb") as file:
            yield from map(json.loads, file)

    def add(self, entry: Entry, records: list[Record], names: dict[str, str]) -> None:
        """`names` are those of the input's saved files, by record key."""
        keys = {"job": entry.job, "version": entry.version, "overlay": None}
        self._journal.add([r | keys | ({} if "error" in r else names) for r in records])

    def add_files(self, entry: Entry, files: dict[str, bytes]) -> dict[str, str]:
        names = {key: entry.file_name(ENDINGS[key]) for key in files}
        for key, name in names.items():
            with replacing(self.path / name) as scratch:
                scratch.write_bytes(files[key])
        return names

    def saved(self, entry: Entry, moment: Moment = WHOLE, with_files: bool = True) -> list[Record]:
        """An earlier run's record for each prompt, as it was printed; or none."""
        records = self._journal.counts(entry.job, entry.version, self._prompts, moment)
        names = {record.pop(key, None) for record in records for key in ENDINGS} - {None}
        if with_files and not all((self.path / name).is_file() for name in names):
            return []
        for record in records:
            del record["job"], record["version"]
        return [record | {"source": entry.source} for record in records]

    def finished_moments(self, entry: Entry) -> list[Moment]:
        """Those of a video that an earlier run finished: its files are written last."""
        moments = self._journal.flawless_moments(entry.job, entry.version, self._prompts)
        return moments if moments and self.saved(entry, moments[0]) else []
