"""Pascal VOC: one XML file of boxes for each picture, and optional lists in `ImageSets`."""

from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from countlens.data.dataset import UNNAMED, Dataset, Objects, Sample, split_of
from countlens.data.folder import DataFolder, reading


def read(folder: DataFolder) -> Dataset | None:
    roots = {}
    for file in folder.annotations(".xml"):
        with reading(file, "XML", ElementTree.ParseError):
            root = ElementTree.parse(file).getroot()
        if root.tag == "annotation":
            roots[file] = root
    if not roots:
        return None
    boxes = {file: _boxes(file, root) for file, root in roots.items()}
    labels = sorted({label for found in boxes.values() for label in found}) or [UNNAMED]
    listed = folder.image_sets()
    stems = {picture.stem.lower() for picture in folder.pictures}
    samples = []
    for file, root in roots.items():
        # Files are often renamed in pairs, which leaves the name inside stale.
        name = file.stem if file.stem.lower() in stems else root.findtext("filename") or file.stem
        if image := folder.picture_for(name, file):
            objects = {label: Objects.from_boxes(boxes[file][label]) for label in labels}
            split = listed.get(file.stem) or split_of(image, folder.root)
            samples.append(Sample(image, objects, split))
    return Dataset("Pascal VOC", samples)


def _boxes(file: Path, root: ElementTree.Element) -> dict[str, list[list[float]]]:
    boxes = defaultdict(list)
    for number, element in enumerate(root.iterfind("object"), 1):
        with reading(f"{file}, object {number}", "a name and a box"):
            left, top, right, bottom = np.asarray_chkfinite(
                [_text(element, f"bndbox/{tag}") for tag in ("xmin", "ymin", "xmax", "ymax")], float
            )
            box = [(left + right) / 2, (top + bottom) / 2, abs(right - left), abs(bottom - top)]
            boxes[_text(element, "name")].append(box)
    return boxes


def _text(element: ElementTree.Element, tag: str) -> str:
    if text := element.findtext(tag, "").strip():
        return text
    raise ValueError(f"<{tag}> is missing")
