"""What people draw, as a box: the x and y of its centre, its width and its height."""

import math
from typing import Any

import numpy as np

Box = tuple[float, float, float, float]


def point(x: Any, y: Any) -> Box:
    return float(x), float(y), math.nan, math.nan


def rectangle(left: Any, top: Any, right: Any, bottom: Any, degrees: Any = 0) -> Box:
    """Turned about its centre."""
    left, top, right, bottom = map(float, (left, top, right, bottom))
    width, height = abs(right - left), abs(bottom - top)
    if angle := math.radians(float(degrees)):
        cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
        width, height = width * cos + height * sin, width * sin + height * cos
    return (left + right) / 2, (top + bottom) / 2, width, height


def ellipse(x: Any, y: Any, radius_x: Any, radius_y: Any, degrees: Any = 0) -> Box:
    x, y, radius_x, radius_y = map(float, (x, y, radius_x, radius_y))
    return rectangle(x - radius_x, y - radius_y, x + radius_x, y + radius_y, degrees)


def around(corners_xy: Any) -> Box:
    corners = np.asarray(corners_xy, float).reshape(-1, 2)
    return rectangle(*corners.min(0), *corners.max(0))
