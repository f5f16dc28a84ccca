"""What `countlens count` prints or saves as JSON, so that corrected points can be taught."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from countlens.data.collector import Collector
from countlens.data.dataset import UNNAMED, Dataset
from countlens.data.folder import DataFolder, read_text, reading

_SUPERSEDED = "replaced.jsonl"


def read(folder: DataFolder) -> Dataset | None:
    files = {
        file: _lines(file) for file in folder.annotations(".jsonl") if file.name != _SUPERSEDED
    }
    files |= {file: found for file, found in folder.json_files.items() if isinstance(found, list)}
    files = {file: records for file, records in files.items() if any(map(_is_count, records))}
    if not files:
        return None
    collector = Collector(folder, "countlens records", "record")
    for file, records in files.items():
        for number, record in enumerate(records, 1):
            with reading(f"{file}, record {number}", "a source, a prompt and points"):
                if record is not None:
                    _collect(record, file, number, folder, collector)
    return collector.dataset()


def _lines(file: Path) -> list[Any]:
    records = []
    for number, line in enumerate(read_text(file).split("\n"), 1):
        with reading(f"{file}, line {number}", "JSON"):
            records.append(json.loads(line) if line.strip() else None)
    return records


def _is_count(record: Any) -> bool:
    return isinstance(record, dict) and {"source", "points"} <= record.keys()


def _collect(
    record: dict[str, Any], file: Path, number: int, folder: DataFolder, collector: Collector
) -> None:
    place, source = f", record {number}", record["source"]
    if "error" in record or record.get("frame") is not None:
        folder.problems.append(f"{file}{place}: is left out, as it is no count of a picture")
        return
    # Results are usually saved apart from their pictures.
    apart = not folder.has_picture(source) and Path(source).is_file()
    image = Path(source) if apart else folder.picture_for(source, file, place)
    if sheet := collector.sheet_of(image, file, (record.get("width"), record.get("height"))):
        label, points = record.get("prompt") or UNNAMED, np.array(record["points"], float)
        boxes = np.pad(points.reshape(len(points), 2), ((0, 0), (0, 2)), constant_values=np.nan)
        sheet.rows.pop((label, ()), None)  # a later count replaces an earlier one
        sheet.extend(label, boxes, [number] * len(boxes))
        sheet.checked = (sheet.checked or set()) | {label}
