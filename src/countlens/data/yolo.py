"""YOLO: one text file of boxes for each picture, as fractions of its size.

The paths in `data.yaml` are so often another machine's that only its class names are used.
Splits follow from the folder names.
"""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import yaml

from countlens.data.dataset import SPLIT_NAMES, UNNAMED, Dataset, Objects, Sample, split_of
from countlens.data.folder import DataFolder, read_text, reading
from countlens.errors import DataError
from countlens.media import picture_size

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
        image: _boxes(file, text)
        for file, text in texts.items()
        if (file.stem.lower() in stems or _NUMBERS.match(text))
        and (image := folder.picture_for(file.stem, file))
    }
    used = sorted({index for found in boxes.values() for index in found})
    origin, names = _class_names(folder)
    if names and (unknown := [index for index in used if index not in names]):
        raise DataError(f"{origin}: has no name for class {unknown[0]}, which the labels use")
    samples = []
    for image, found in boxes.items():
        size = np.tile(picture_size(image), 2)
        objects = {
            names.get(index, str(index)): Objects.from_boxes(
                np.reshape(found[index], (-1, 4)) * size
            )
            for index in used
        }
        samples.append(Sample(image, objects or {UNNAMED: Objects()}, split_of(image, folder.root)))
    return Dataset("YOLO", samples)


def _boxes(file: Path, text: str) -> dict[int, list[list[float]]]:
    boxes = defaultdict(list)
    for number, line in enumerate(text.splitlines(), 1):
        if not line.strip():
            continue
        with reading(f"{file}, line {number}", "a YOLO box (class x y width height)"):
            index, *values = np.asarray_chkfinite(line.replace(",", ".").split(), float)
            if len(values) >= 6 and len(values) % 2 == 0:  # an outline
                corners = np.reshape(values, (-1, 2))
                values = [*(corners.min(0) + corners.max(0)) / 2, *np.ptp(corners, axis=0)]
            if len(values) not in (4, 5) or index != int(index):  # a fifth is a confidence
                raise ValueError(f"found '{line[:60]}'")
            if not all(-_MARGIN <= value <= 1 + _MARGIN for value in values[:4]):
                raise ValueError("its numbers must be fractions of the picture's size")
            boxes[int(index)].append(values[:4])
    return boxes


def _class_names(folder: DataFolder) -> tuple[Path | None, dict[int, str]]:
    for file in folder.annotations(".yaml", ".yml"):
        with reading(file, "YAML", yaml.YAMLError):
            content = yaml.safe_load(read_text(file))
        if isinstance(content, dict) and "names" in content:
            with reading(file, "a list of class names"):
                names = content["names"]
                pairs = names.items() if isinstance(names, dict) else enumerate(names)
                return file, {int(index): str(name).strip() for index, name in pairs}
    lists = [f for f in folder.files if f.name.lower() in _NAME_LISTS or f.suffix == ".names"]
    if not lists:
        return None, {}
    nearest = min(lists, key=lambda file: len(file.parts))
    lines = [line.strip() for line in read_text(nearest).splitlines() if line.strip()]
    return nearest, dict(enumerate(lines))
