"""LabelMe: one JSON file of shapes for each picture."""

import math
from typing import Any

from countlens.data import shapes
from countlens.data.collector import Collector
from countlens.data.dataset import Dataset
from countlens.data.folder import DataFolder, reading

_NO_OBJECTS = ("line", "linestrip")
_AREAS = ("polygon", "rectangle", "mask")


def read(folder: DataFolder) -> Dataset | None:
    files = folder.json_with("shapes", "imagePath")
    if not files:
        return None
    collector = Collector(folder, "LabelMe", "shape")
    for file, content in files.items():
        with reading(file, "LabelMe's shapes"):
            name = folder.paired_name(file, content["imagePath"])
            size = (content.get("imageWidth"), content.get("imageHeight"))
            sheet, objects = collector.sheet(name, file, stated_size=size), _objects(content)
        for number, shape in objects.items():
            with reading(f"{file}, shape {number}", "a label and points"):
                for box in _boxes(shape):
                    if sheet:
                        sheet.add(shape["label"], box, number, shape.get("flags"))
    return collector.dataset()


def _objects(content: dict[str, Any]) -> dict[int, dict[str, Any]]:
    """By number. Areas with one label and group are parts of one object."""
    objects: dict[int, dict[str, Any]] = {}
    first_parts: dict[tuple[str, int], int] = {}
    for number, written in enumerate(content["shapes"], 1):
        shape = written | {"shape_type": written.get("shape_type") or "polygon"}
        if shape["shape_type"] in _AREAS and shape.get("group_id") is not None:
            first = first_parts.setdefault((shape["label"], shape["group_id"]), number)
            if first != number:
                objects[first]["points"] = objects[first]["points"] + shape["points"]
                continue
        objects[number] = shape
    return objects


def _boxes(shape: dict[str, Any]) -> list[shapes.Box]:
    kind, corners = shape["shape_type"], shape["points"]
    if kind in _NO_OBJECTS:
        return []
    if kind in ("point", "points"):
        return [shapes.point(*xy) for xy in corners]
    if kind == "circle":
        (x, y), edge = ([float(value) for value in xy] for xy in corners)
        radius = math.dist((x, y), edge)
        return [shapes.ellipse(x, y, radius, radius)]
    return [shapes.around(corners)]
