"""`points.csv`: the columns image, x, y and, optionally, label, width, height and checked."""

import csv
import io
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from countlens.data.dataset import UNNAMED, Dataset, Objects, Sample, split_of
from countlens.data.folder import DataFolder, read_text, reading
from countlens.data.numbers import decimal_mark, parse_number
from countlens.errors import DataError

_REQUIRED = {"image", "x", "y"}
_TITLE_LINES = 20
_HEADER_BYTES = 2**16
_YES = {"1", "true", "yes", "y", "x"}
_NO = {"", "0", "false", "no", "n"}
_NUMBERS = ("x", "y", "width", "height")


def read(folder: DataFolder) -> Dataset | None:
    boxes: dict[Path, dict[str, list[list[float]]]] = defaultdict(lambda: defaultdict(list))
    checked: dict[Path, set[str]] = {}
    spellings: dict[str, str] = {}
    files = filter(_may_hold_points, folder.annotations(".csv", ".tsv"))
    tables = [(file, list(_rows(file))) for file in files]
    for file, rows in tables:
        names = dict.fromkeys(row["image"] for _, row in rows)
        images = {name: folder.picture_for(name, file) for name in names}
        mark = decimal_mark(row.get(column, "") for _, row in rows for column in _NUMBERS)
        for line, row in rows:
            if (image := images[row["image"]]) is None:
                continue
            written = unicodedata.normalize("NFC", " ".join(row.get("label", UNNAMED).split()))
            label = spellings.setdefault(
                unicodedata.normalize("NFKC", written).casefold().strip("."), written
            )
            try:
                boxes[image][label] += _box(row, mark)
                if "checked" in row:
                    checked.setdefault(image, set()).update([label] if _is_checked(row) else [])
            except ValueError as error:
                raise DataError(f"{file}, line {line}: {error}") from None
    if not any(rows for _, rows in tables):
        return None
    labels = [label for label in spellings.values() if label] or [UNNAMED]
    samples = []
    for image, found in boxes.items():
        if found.get(UNNAMED) and labels != [UNNAMED]:
            raise DataError(f"{image}: some of its points have no label; name all points or none")
        complete = checked.get(image, {UNNAMED})  # a row without a label speaks for all labels
        objects = {
            label: Objects.from_boxes(found.get(label, []))
            for label in labels
            if complete & {label, UNNAMED}
        }
        if objects:
            samples.append(Sample(image, objects, split_of(image, folder.root)))
    return Dataset("points.csv", samples, named_labels=frozenset(labels) - {UNNAMED})


def _may_hold_points(file: Path) -> bool:
    """Other tables in the folder are none of our business, whatever state they are in."""
    with reading(file, "a table"), file.open("rb") as table:
        words = set(re.findall(rb"\w+", table.read(_HEADER_BYTES).lower()))
    return file.name.lower() == "points.csv" or {name.encode() for name in _REQUIRED} <= words


def _rows(file: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Line numbers and rows below the header; nothing, if the file has no such header."""
    text = read_text(file)
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            tops = ([cell.strip().lower() for cell in row] for row in islice(reader, _TITLE_LINES))
            header = next((row for row in tops if _REQUIRED.issubset(row)), None)
            if header is None:
                continue
            for row in reader:
                cells = [cell.strip() for cell in row]
                if any(cells[len(header) :]):
                    raise csv.Error("more cells than the header has; quote cells that hold commas")
                if any(cells) and [cell.lower() for cell in cells] != header:
                    cells += [""] * (len(header) - len(cells))
                    yield reader.line_num, dict(zip(header, cells, strict=False))
            return
        except csv.Error as error:
            raise DataError(f"{file}, line {reader.line_num}: {error}") from None
    if file.name.lower() == "points.csv":
        raise DataError(f"{file}: no header with the columns image, x and y")


def _box(row: dict[str, str], mark: str | None) -> list[list[float]]:
    if not row["x"] and not row["y"]:
        return []
    box = []
    for column in _NUMBERS:
        try:
            given = column in _REQUIRED or row.get(column)
            box.append(parse_number(row[column], mark) if given else math.nan)
        except ValueError as error:
            raise ValueError(f"{column} {error}") from None
    return [box]


def _is_checked(row: dict[str, str]) -> bool:
    mark = row["checked"].lower()
    if mark not in _YES | _NO:
        raise ValueError(f"checked must be yes, no, true, false, 1 or 0, not '{row['checked']}'")
    return mark in _YES
