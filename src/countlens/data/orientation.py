"""Labels from tools that show a photo as it is stored, without its EXIF rotation."""

from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from countlens.result import Floats

# For each EXIF orientation: whether x and y swap, and whether each then runs backwards.
_TO_UPRIGHT = {
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}


def orientation_of(picture: Path) -> int | None:
    """None if the picture is stored upright."""
    if picture.suffix.lower() not in (".jpg", ".jpeg", ".jfif", ".png", ".webp"):
        return None  # the decoders of other formats turn the pixels themselves
    with Image.open(picture) as image:
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    return orientation if orientation in _TO_UPRIGHT else None


def swaps_sides(orientation: int | None) -> bool:
    return orientation is not None and _TO_UPRIGHT[orientation][0]


def upright(boxes: Floats, orientation: int, upright_size_wh: tuple[int, int]) -> Floats:
    """(N, 4) boxes in stored pixels -> in pixels as a viewer shows them."""
    swapped, *backwards = _TO_UPRIGHT[orientation]
    boxes = boxes[:, [1, 0, 3, 2]] if swapped else boxes
    centres = np.where(backwards, upright_size_wh - boxes[:, :2], boxes[:, :2])
    return np.hstack([centres, boxes[:, 2:]])
