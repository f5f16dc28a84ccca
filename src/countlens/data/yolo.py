"""YOLO: one text file of boxes for each picture, as fractions of its size.

The paths in `data.yaml` are so often another machine's that only its class names are used.
Splits follow from the folder names.
"""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import yaml

from countlens.data import shapes
from countlens.data.collector import Collector
from countlens.data.dataset import SPLIT_NAMES, Dataset
from countlens.data.folder import DataFolder, read_text, reading
from countlens.errors import DataError

_NAME_LISTS = ("classes.txt", "labels.txt")
_NUMBERS = re.compile(r"\s*\d+(\.0*)?(\s+[-+.,\deE]+){4}")
_MARGIN = 0.5  # boxes may stick out of the picture, but numbers beyond this are pixels


def read(folder: DataFolder) -> Dataset | None:
    stems = {picture.stem.lower() for picture in folder.pictures}
    texts = {
        file: read_text(file)
        for file in folder.with_suffix(".txt")
        if file.stem.lower() in stems
        or not (file.name.lower() in _NAME_LISTS or file.stem.lower() in SPLIT_NAMES)
    }
    if not any(_NUMBERS.match(text) for text in texts.values()):
        return None
    boxes = {
        (file, image): _boxes(file, text)
        for file, text in texts.items()
        if (file.stem.lower() in stems or _NUMBERS.match(text))
        and (image := folder.picture_for(file.stem, file))
    }
    used = sorted({index for found in boxes.values() for _, index, _ in found})
    origin, names = _class_names(folder)
    if names and (unknown := [index for index in used if index not in names]):
        raise DataError(f"{origin}: has no name for class {unknown[0]}, which the labels use")
    collector = Collector(folder, "YOLO", "line")
    collector.declare(names.get(index, str(index)) for index in used)
    for (file, image), found in boxes.items():
        if sheet := collector.sheet_of(image, file):
            for line, index, box in found:
                pixels = np.multiply(box, sheet.size_wh * 2)
                sheet.add(names.get(index, str(index)), pixels.tolist(), line)
    return collector.dataset()


def _boxes(file: Path, text: str) -> list[tuple[int, int, Sequence[float]]]:
    """The line, the class and the box."""
    boxes: list[tuple[int, int, Sequence[float]]] = []
    for number, line in enumerate(text.splitlines(), 1):
        if not line.strip():
            continue
        with reading(f"{file}, line {number}", "a YOLO box (class x y width height)"):
            index, *values = np.asarray_chkfinite(line.replace(",", ".").split(), float)
            outline = len(values) >= 6 and len(values) % 2 == 0
            box = shapes.around(values) if outline else values
            if len(box) not in (4, 5) or index != int(index):  # a fifth is a confidence
                raise ValueError(f"found '{line[:60]}'")
            if not all(-_MARGIN <= value <= 1 + _MARGIN for value in box[:4]):
                raise ValueError("its numbers must be fractions of the picture's size")
            boxes.append((number, int(index), box[:4]))
    return boxes


def _class_names(folder: DataFolder) -> tuple[Path | None, dict[int, str]]:
    for file in folder.annotations(".yaml", ".yml"):
        with reading(file, "YAML", yaml.YAMLError):
            # All values stay text, or a class called "no" would become False.
            content = yaml.load(read_text(file), yaml.BaseLoader)
        if isinstance(content, dict) and "names" in content:
            with reading(file, "a list of class names"):
                names = content["names"]
                pairs = names.items() if isinstance(names, dict) else enumerate(names)
                return file, {int(index): name.strip() for index, name in pairs}
    lists = [f for f in folder.files if f.name.lower() in _NAME_LISTS or f.suffix == ".names"]
    if not lists:
        return None, {}
    nearest = min(lists, key=lambda file: len(file.parts))
    lines = [line.strip() for line in read_text(nearest).splitlines() if line.strip()]
    return nearest, dict(enumerate(lines))
