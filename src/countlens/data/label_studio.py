"""Label Studio's JSON and JSON-MIN exports. Positions are percentages of the picture's size."""

import math
import re
from collections import defaultdict
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np

from countlens.data import shapes
from countlens.data.collector import Collector
from countlens.data.dataset import UNNAMED, Dataset
from countlens.data.folder import DataFolder, reading
from countlens.media import is_picture

Entry = dict[str, Any]

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")


def read(folder: DataFolder) -> Dataset | None:
    files = {
        file: tasks
        for file, tasks in folder.json_files.items()
        if isinstance(tasks, list) and any(map(_is_task, tasks))
    }
    if not files:
        return None
    collector = Collector(folder, "Label Studio", "region")
    # An upload is stored under a name without spaces or brackets.
    uploaded = {re.sub(r"[^-\w.]", "", p.name.replace(" ", "_")): p.name for p in folder.pictures}
    for file, tasks in files.items():
        for position, task in enumerate(tasks, 1):
            with reading(f"{file}, task {position}", "a picture and its regions"):
                if (regions := _regions(task)) is None:
                    continue
                name = _picture_name(task)
                if not folder.has_picture(name):
                    name = _UPLOAD_PREFIX.sub("", PureWindowsPath(name).name)
                    name = name if folder.has_picture(name) else uploaded.get(name, name)
                _collect(name, regions, file, position, collector)
    return collector.dataset()


def _is_task(task: Any) -> bool:
    return isinstance(task, dict) and (
        {"data", "annotations"} <= task.keys() or "annotator" in task
    )


def _picture_name(task: Entry) -> str:
    for value in task.get("data", task).values():
        address = urlsplit(str(value))
        for name in (*parse_qs(address.query).get("d", ()), unquote(address.path), str(value)):
            if is_picture(Path(name)):
                return name
    raise ValueError("it names no picture")


def _regions(task: Entry) -> list[Entry] | None:
    """Each region's values; None if nobody has labelled the picture."""
    if "data" not in task:
        if not task.get("annotator"):
            return None
        lists = (value for value in task.values() if isinstance(value, list))
        return [r for found in lists for r in found if isinstance(r, dict) and _is_drawn(r)]
    done = [found for found in task["annotations"] if not found.get("was_cancelled")]
    if not done:
        return None
    chosen = max(reversed(done), key=lambda a: (bool(a.get("ground_truth")), a.get("id") or 0))
    # A region's shape, label and choices may be separate results with one id.
    regions: dict[object, Entry] = defaultdict(lambda: {"attributes": {}})
    for number, result in enumerate(chosen["result"]):
        region, value = regions[result.get("id", number)], result.get("value", {})
        region |= {key: result[key] for key in result if key.startswith("original_")} | value
        if choices := value.get("choices"):
            region["attributes"][result["from_name"]] = " ".join(sorted(choices))
    return list(filter(_is_drawn, regions.values()))


def _is_drawn(region: Entry) -> bool:
    return not {"x", "points", "rle"}.isdisjoint(region)


def _collect(
    name: str, regions: list[Entry], file: Path, position: int, collector: Collector
) -> None:
    if not (sheet := collector.sheet(name, file, f", task {position}")):
        return
    size = sheet.size_wh
    # Percentages also fit a resized copy, so the stated size only has to show a turned photo.
    first = regions[0] if regions else {}
    wider = float(first.get("original_width") or 0) - float(first.get("original_height") or 0)
    if wider * (size[0] - size[1]) < 0:
        return collector.leave_out(sheet, "it was labelled lying on its side")
    sheet.rows.clear()  # JSON-MIN repeats a task for each annotator; the last one holds
    for number, region in enumerate(regions, 1):
        labels = next((region[key] for key in region if key.endswith("labels")), None)
        label = " ".join(labels or [UNNAMED])
        sheet.add(label, _box(region, np.divide(size, 100)), number, region.get("attributes"))


def _box(region: Entry, per_cent: np.ndarray) -> shapes.Box:
    def pixels(across: str, down: str) -> np.ndarray:
        return per_cent * (float(region[across]), float(region[down]))

    if "rle" in region:
        raise ValueError("brush masks are not read; use points, boxes or polygons")
    if "points" in region:
        return shapes.around(per_cent * np.asarray(region["points"], float))
    (x, y), degrees = pixels("x", "y"), float(region.get("rotation") or 0)
    if "radiusX" in region:
        radius_x, radius_y = pixels("radiusX", "radiusY")
        return shapes.ellipse(x, y, radius_x, radius_y, degrees)
    if "height" not in region:  # a keypoint's width is only that of its dot
        return shapes.point(x, y)
    # A rectangle turns clockwise about its top left corner.
    width, height = pixels("width", "height")
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    corners = np.array([(0, 0), (width, 0), (0, height), (width, height)])
    return shapes.around(corners @ [[cos, sin], [-sin, cos]] + (x, y))
