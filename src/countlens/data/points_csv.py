"""`points.csv`: the columns image, x, y and, optionally, label, width, height and checked.

DotDotGoose's export of points is such a table too.
"""

import numpy as np

from countlens.data.collector import Collector
from countlens.data.dataset import Dataset
from countlens.data.folder import DataFolder
from countlens.data.orientation import orientation_of
from countlens.data.table import Table, mentions, read_table
from countlens.errors import DataError
from countlens.files import from_spreadsheet_text

_REQUIRED = ("image", "x", "y")
_YES = {"1", "true", "yes", "y", "x"}
_NO = {"", "0", "false", "no", "n"}


def read(folder: DataFolder) -> Dataset | None:
    tables = []
    for file in folder.annotations(".csv", ".tsv"):
        ours = file.name.lower() == "points.csv"
        table = read_table(file, *_REQUIRED) if ours or mentions(file, *_REQUIRED) else None
        if ours and table is None and not (len(folder.pictures) == 1 and mentions(file, "x", "y")):
            raise DataError(f"{file}: no header with the columns image, x and y")
        if table and table.lines and not _is_passed_over(table, folder):
            tables.append(table)
    if not tables:
        return None
    kind = "DotDotGoose" if all(map(_from_dotdotgoose, tables)) else "points.csv"
    collector = Collector(folder, kind, "line")
    for table in tables:
        _collect(table, collector)
    return collector.dataset()


def _from_dotdotgoose(table: Table) -> bool:
    return not {"survey id", "survey_id"}.isdisjoint(table.columns)


def _is_passed_over(table: Table, folder: DataFolder) -> bool:
    """DotDotGoose's counts have an x and y for each photo, and its own file is the more recent."""
    counts = "label" not in table.columns
    return _from_dotdotgoose(table) and (counts or bool(folder.annotations(".pnt")))


def _collect(table: Table, collector: Collector) -> None:
    boxes, lines = table.boxes(), np.array(table.lines)
    placed = np.isfinite(boxes[:, 0])
    if placed.sum() > 2 and (abs(boxes[placed, :2]) <= 1).all() and (boxes[placed, :2] % 1).any():
        raise DataError(f"{table.file}: x and y are all fractions; give them in pixels")
    marks = checked(table) if "checked" in table.columns else None
    sheets = {}
    for (name, label), found in rows_by_picture_and_label(table).items():
        if name not in sheets:
            if not name:
                raise table.error(found[0], "the row names no image")
            sheets[name] = collector.sheet(name, table.file, f", line {lines[found[0]]}")
        if not (sheet := sheets[name]):
            continue
        collector.declare([label])
        rows = np.array(found)[placed[found]]
        sheet.extend(label, boxes[rows], lines[rows])
        if marks is not None:
            sheet.checked = (sheet.checked or set()) | ({label} if marks[found].any() else set())
        if _from_dotdotgoose(table):
            sheet.orientation = orientation_of(sheet.image)


def rows_by_picture_and_label(table: Table) -> dict[tuple[str, ...], list[int]]:
    rows: dict[tuple[str, ...], list[int]] = {}
    for key, found in table.groups(table.column("image"), table.column("label")).items():
        rows.setdefault(tuple(map(from_spreadsheet_text, key)), []).extend(found)
    return rows


def checked(table: Table) -> np.ndarray:
    marks = [mark.lower() for mark in table.column("checked")]
    if unknown := set(marks) - _YES - _NO:
        row = min(map(marks.index, unknown))
        raise table.error(row, f"checked must be yes, no, true, false, 1 or 0, not '{marks[row]}'")
    return np.array([mark in _YES for mark in marks])
