"""COCO JSON: boxes, outlines and keypoints."""

import re
from itertools import chain
from pathlib import Path
from typing import Any

from countlens.data import shapes
from countlens.data.collector import Collector, Sheet
from countlens.data.dataset import SPLIT_NAMES, UNNAMED, Dataset
from countlens.data.folder import DataFolder, reading


def read(folder: DataFolder) -> Dataset | None:
    files = folder.json_with("images", "annotations", "categories")
    if not files:
        return None
    collector = Collector(folder, "COCO", "annotation")
    for file, content in files.items():
        with reading(file, "COCO's images and categories"):
            categories = {str(category["id"]): category for category in content["categories"]}
            annotations = list(content["annotations"])
            sheets = {
                str(image["id"]): collector.sheet(
                    image["file_name"], file, stated_size=(image.get("width"), image.get("height"))
                )
                for image in content["images"]
            }
        for sheet in filter(None, sheets.values() if len(files) > 1 else ()):
            sheet.split = sheet.split or _split_in_name(file)
        for number, annotation in enumerate(annotations, 1):
            with reading(f"{file}, annotation {number}", "a COCO object"):
                if sheet := _listed(sheets, annotation, "image_id"):
                    category = _listed(categories, annotation, "category_id")
                    _add(sheet, annotation, category, number, folder.problems)
    return collector.dataset()


def _listed(entries: dict[str, Any], annotation: dict[str, Any], key: str) -> Any:
    if str(annotation[key]) not in entries:
        raise ValueError(f"its {key}, {annotation[key]}, is not listed")
    return entries[str(annotation[key])]


def _split_in_name(file: Path) -> str | None:
    words = re.findall("[a-z]+", file.stem.lower())
    return next((SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES), None)


def _add(
    sheet: Sheet,
    annotation: dict[str, Any],
    category: dict[str, Any],
    number: int,
    problems: list[str],
) -> None:
    label = str(category["name"] or UNNAMED)
    for box in _boxes(annotation, skeleton=len(category.get("keypoints") or ()) > 1):
        sheet.add(label, box, number, annotation.get("attributes"))
    # CVAT, which alone writes attributes, marks every painted mask as a crowd.
    if int(annotation.get("iscrowd") or 0) and "attributes" not in annotation:
        sheet.unknown.add(label)
        problems.append(
            f"{sheet.file}, annotation {number}: marks a crowd, so '{label}' is left out in "
            f"{sheet.image.name}"
        )


def _boxes(annotation: dict[str, Any], skeleton: bool) -> list[shapes.Box]:
    """The keypoints of a skeleton are one object; other keypoints are one each."""
    flat, written = annotation.get("keypoints"), annotation.get("bbox")
    triples = zip(flat[::3], flat[1::3], flat[2::3], strict=True) if flat else ()
    keypoints = [(x, y) for x, y, placed in triples if float(placed)]
    if written:
        left, top, width, height = map(float, written)
        degrees = (annotation.get("attributes") or {}).get("rotation") or 0
        box = shapes.rectangle(left, top, left + width, top + height, degrees)
        if not keypoints or (skeleton and width and height):
            return [box]
        if len(keypoints) == 1:
            return [(*shapes.point(*keypoints[0])[:2], *box[2:])]
    if keypoints:
        return [shapes.around(keypoints)] if skeleton else [shapes.point(*xy) for xy in keypoints]
    if not (isinstance(outlines := annotation.get("segmentation"), list) and outlines):
        raise ValueError("it has no bbox, keypoints or outline")
    return [shapes.around(list(chain(*outlines)))]
