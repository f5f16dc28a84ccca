"""ImageJ's points: its Results table, and what File > Save As > XY Coordinates writes.

Both are in the picture's calibrated unit, if it has one. Any other table of x and y that is
named after its picture is read in the same way.
"""

import re
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from countlens.data.collector import Collector, Sheet
from countlens.data.dataset import UNNAMED, Dataset
from countlens.data.folder import DataFolder, read_text
from countlens.data.orientation import orientation_of
from countlens.data.table import Table, mentions, read_table
from countlens.errors import DataError
from countlens.media import is_picture
from countlens.result import Floats

_TWO_NUMBERS = re.compile(r"\s*-?\d[\d.,]*[ \t]+-?\d[\d.,]*\s*")
_SUMMARY_ROWS = ("mean", "sd", "min", "max")
_INCH, _SCREEN_DPI = 2, 72
_ADVICE = "remove the scale in Analyze > Set Scale, and measure again"
_POINTS_TO_JUDGE = 12
_CORNER = 0.4


def read(folder: DataFolder) -> Dataset | None:
    files = folder.annotations(".csv", ".tsv", ".txt", ".xls")
    tables = [table for file in files if (table := _table(file, folder))]
    if not tables:
        return None
    collector, reach = Collector(folder, "ImageJ", "line"), []
    counters = {counter for table in tables for counter in table.columns.get("counter", ())}
    for table in tables:
        boxes, titles = table.boxes(with_sizes=False), table.column("label")
        # ImageJ's Label column holds the picture's title, then the selection's and the slice's.
        pictures = {title: title.partition(":")[0] for title in titles}
        titled = any(is_picture(Path(p)) or folder.has_picture(p) for p in pictures.values())
        implied = folder.implied_name(table.file)
        names = [pictures[title] if titled else implied for title in titles]
        labels = [UNNAMED] * len(titles) if titled else titles
        if len(counters - {""}) > 1:
            labels = [f"counter {counter}" for counter in table.column("counter")]
        if not names:
            collector.sheet(implied, table.file)
            continue
        real = np.isfinite(boxes[:, 0]) & [title.lower() not in _SUMMARY_ROWS for title in titles]
        for (name, label), found in table.groups(names, labels).items():
            rows = np.array(found)[real[found]]
            place = f", line {table.lines[found[0]]}"
            if len(rows) and (sheet := collector.sheet(name, table.file, place)):
                slices = {
                    table.columns[c][r] for c in {"slice"} & table.columns.keys() for r in rows
                }
                if can_be_placed(sheet, len(slices), collector):
                    pixels = _in_pixels(boxes[rows], sheet)
                    sheet.extend(label, pixels, [table.lines[row] for row in rows])
                    reach.append(pixels[:, :2] / sheet.size_wh)
    if reach:
        _refuse_other_units(np.concatenate(reach), tables[0].file)
    return collector.dataset()


def can_be_placed(sheet: Sheet, slices: int, collector: Collector) -> bool:
    if slices > 1:
        collector.leave_out(sheet, "its points lie on several slices; save each as a picture")
    elif orientation_of(sheet.image):
        collector.leave_out(
            sheet,
            "nothing says if its points follow its EXIF rotation; save it from ImageJ as TIFF",
        )
    else:
        return True
    return False


def _table(file: Path, folder: DataFolder) -> Table | None:
    if mentions(file, "x", "y"):
        table = read_table(file, "x", "y")
        return None if table is None or "image" in table.columns else table
    if file.suffix.lower() != ".txt" or not folder.has_picture(folder.implied_name(file)):
        return None
    lines = {n: line for n, line in enumerate(read_text(file).splitlines(), 1) if line.strip()}
    pairs = sum(bool(_TWO_NUMBERS.fullmatch(line)) for line in lines.values())
    if pairs < max(1, len(lines) / 2):
        return None
    for number, line in lines.items():
        if len(line.split()) != 2:
            raise DataError(f"{file}, line {number}: expected 'x y', found '{line[:60]}'")
    across, down = zip(*map(str.split, lines.values()), strict=True)
    return Table(file, list(lines), {"x": list(across), "y": list(down)})


def _in_pixels(boxes: Floats, sheet: Sheet) -> Floats:
    per_unit = _pixels_per_unit(sheet.image)
    if per_unit is None:
        return boxes
    scaled = boxes * (*per_unit, 1, 1)
    fits = [np.mean((b[:, :2] <= sheet.size_wh).all(1)) for b in (boxes, scaled)]
    return boxes if fits[0] > 0.9 > fits[1] else scaled  # its scale may have been removed


def _pixels_per_unit(picture: Path) -> tuple[float, float] | None:
    """The calibration that ImageJ takes from a TIFF."""
    if picture.suffix.lower() not in (".tif", ".tiff"):
        return None
    with Image.open(picture) as image:
        tags = dict(image.getexif())
    across = float(tags.get(ExifTags.Base.XResolution) or 0)
    down = float(tags.get(ExifTags.Base.YResolution) or across)
    unit = tags.get(ExifTags.Base.ResolutionUnit)
    named = "unit=" in str(tags.get(ExifTags.Base.ImageDescription))
    if not across > 0 or not (unit or named) or (unit, across) == (_INCH, _SCREEN_DPI):
        return None
    return across, down


def _refuse_other_units(shares_xy: Floats, file: Path) -> None:
    """A scale that was set by hand is in no file, but it shows in where the points fall."""
    if len(shares_xy) >= _POINTS_TO_JUDGE and shares_xy.max() < _CORNER:
        raise DataError(f"{file}: all points huddle in one corner, so are not pixels; {_ADVICE}")
    if (shares_xy > 1).any(1).mean() > 0.25:
        raise DataError(f"{file}: many points lie outside, so are not pixels; {_ADVICE}")
