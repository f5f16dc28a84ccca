"""A project's `points.csv`: each picture's dots for each phrase, and whether they are checked."""

import glob
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

import numpy as np

from countlens.data import points_csv
from countlens.data.folder import DataFolder
from countlens.data.table import read_table
from countlens.errors import DataError
from countlens.files import csv_lines, write_text
from countlens.result import Floats

FILE = "points.csv"
_COLUMNS = ("image", "x", "y", "label", "width", "height", "checked")


@dataclass(eq=False)
class Dots:
    boxes: Floats  # (N, 4) x, y, width, height; NaN for the size of a dot that was clicked
    checked: bool
    _lines: dict[tuple[str, str], str] = field(default_factory=dict, repr=False)

    def listed(self) -> list[list[float]]:
        """[x, y], or [x, y, width, height]."""
        return [box[:2] if math.isnan(sum(box)) else box for box in self.boxes.tolist()]

    def lines(self, image: str, label: str) -> str:
        """Kept, so that saving one picture does not format all the others again."""
        if (image, label) not in self._lines:
            mark = "yes" if self.checked else "no"
            self._lines[image, label] = csv_lines(
                [image, *(dot[:2] or ("", "")), label, *(dot[2:] or ("", "")), mark]
                for dot in self.listed() or [[]]
            )
        return self._lines[image, label]


Labels = Mapping[str, Mapping[str, Dots]]  # by picture, then by phrase


def write_labels(folder: Path, labels: Labels) -> None:
    lines = (
        dots.lines(image, label)
        for image, layers in labels.items()
        for label, dots in layers.items()
    )
    write_text(folder / FILE, csv_lines([_COLUMNS], as_file=True) + "".join(lines))


def read_labels(folder: Path) -> Labels:
    """Refuses a table that would lose anything when it is written again."""
    file = folder / FILE
    if not file.exists():
        return {}
    table = read_table(file, "image", "x", "y", "label", "checked")
    advice = f"a project's table has the columns {', '.join(_COLUMNS)}"
    if table is None:
        raise DataError(f"{file}: {advice}; add them, or choose another --project folder")
    for name, cells in table.columns.items():
        if name not in _COLUMNS and any(cells):
            raise DataError(f"{file}: its column '{name}' would be lost, since {advice}")
    boxes, checked = table.boxes(), points_csv.checked(table)
    groups = points_csv.rows_by_picture_and_label(table)
    images = _own_names({name for name, _ in groups}, folder)
    found: dict[str, dict[str, list[int]]] = {}
    for (name, label), rows in groups.items():
        if not name or not label:
            raise table.error(rows[0], "the row needs an image and a label")
        found.setdefault(images.get(name, name), {}).setdefault(label, []).extend(rows)
    return {
        image: {
            label: Dots(boxes[rows][np.isfinite(boxes[rows, 0])], bool(checked[rows].any()))
            for label, rows in layers.items()
        }
        for image, layers in found.items()
    }


def _own_names(names: set[str], folder: Path) -> dict[str, str]:
    """For names in another letter case, or from another machine.

    A namesake in another subfolder is no match: it must not get a deleted picture's dots.
    """
    listed, matches = DataFolder(folder), {}
    for name in names:
        if picture := listed.find_picture(name, folder / FILE):
            own, written = picture.relative_to(folder), PureWindowsPath(name)
            if written.match(glob.escape(own.as_posix())) and (
                written.anchor or len(written.parts) == len(own.parts)
            ):
                matches[name] = own.as_posix()
    claims = Counter(matches.values())
    return {name: own for name, own in matches.items() if claims[own] == 1}
