"""Zones laid on a picture, and the count in each."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import shapely

from countlens.errors import PictureError
from countlens.pictures import Picture
from countlens.result import Floats
from countlens.zone_file import Zone, Zones

# Every point is moved by this, so that one on a shared edge falls on one side of it.
_NUDGE_XY = np.array([1e-4, 0.618034e-4])
_SEEN_ENOUGH = 0.95
_EDGES_AT_ONCE = 256


@dataclass(frozen=True)
class Layout:
    """Zones in the pixels of one picture, cut to its edges."""

    zones: tuple[Zone, ...]
    size_wh: tuple[int, int]
    warnings: tuple[str, ...]

    @property
    def outlines(self) -> dict[str, list[Floats]]:
        return {zone.name: _rings(zone.shape) for zone in self.zones}

    def measure(self, points_xy: Floats, density: Floats | None) -> dict[str, Any]:
        """The fields of a Count that concern zones. A density is summed, never its points."""
        counts: list[float]
        if density is None:
            x, y = (points_xy.clip(0, self.size_wh - 2 * _NUDGE_XY) + _NUDGE_XY).T
            counts = [int(shapely.contains_xy(zone.shape, x, y).sum()) for zone in self.zones]
        else:
            counts = sums_inside(density, [zone.shape for zone in self.zones], self.size_wh)
        found = list(zip(self.zones, counts, strict=True))
        return {
            "zones": {zone.name: round(count, 2) for zone, count in found},
            "per_m2": {
                z.name: float(f"{count / z.area_m2:.4g}") for z, count in found if z.area_m2
            },
            "outlines": self.outlines,
            "warnings": self.warnings,
        }


def lay_out(zones: Zones, picture: Picture) -> Layout:
    """Refuses a zone of which the picture shows nothing, since its count would read as 0."""
    place, (width, height) = picture.georeference, picture.size
    frame = shapely.box(0, 0, width, height)
    drawn = _in_pixels(zones, picture, frame)
    shapes = [shapely.make_valid(shape).intersection(frame) for shape in drawn]
    seen = [shape.area for shape in shapes]
    if (coverage := picture.coverage()) is not None:
        cell_area = frame.area / coverage.size
        seen = [cell_area * total / 255 for total in sums_inside(coverage, shapes, picture.size)]
    laid, warnings = [], []
    for zone, whole, shape, pixels in zip(zones.zones, drawn, shapes, seen, strict=True):
        if pixels <= 1:
            fault = "lies outside the picture" if whole.area > 1 else "is no larger than a pixel"
            units = "the map's coordinates" if place else f"pixels of its {width} x {height}"
            fault = "lies where there is no data" if shape.area > 1 else f"{fault}; give {units}"
            raise PictureError(f"zone '{zone.name}' {fault}")
        area = zone.area_m2
        if area is None and place and (each := place.pixel_area_m2(*shape.centroid.coords[0])):
            area = pixels * each
        # On a photo, a zone is often drawn past the edge so as to reach it.
        if (place or zone.area_m2) and pixels < _SEEN_ENOUGH * whole.area:
            warnings.append(f"the picture shows {pixels / whole.area:.0%} of zone '{zone.name}'")
        laid.append(Zone(zone.name, shape, area))
    return Layout(tuple(laid), picture.size, tuple(warnings))


def _in_pixels(zones: Zones, picture: Picture, frame: shapely.Polygon) -> list[shapely.Geometry]:
    shapes, place = [zone.shape for zone in zones.zones], picture.georeference
    if place is None:
        return shapes
    try:
        placed = shapely.transform(shapes, partial(place.to_pixels, epsg=zones.epsg))
        # GeoJSON that names no system is in degrees by its standard, but often in the map's own.
        degrees = (np.abs(shapely.get_coordinates(shapes)) <= (180, 90)).all()
        if zones.epsg is None and degrees and not shapely.intersects(placed, frame).any():
            placed = shapely.transform(shapes, partial(place.to_pixels, epsg=4326))
    except ValueError as error:
        raise PictureError(f"the zones lie outside the picture: {error}") from None
    return list(placed)


def sums_inside(
    values: np.ndarray, shapes: list[shapely.Geometry], size_wh: tuple[int, int]
) -> list[float]:
    """The sum of a map (h, w) in each shape. A cut cell gives exactly the share that is inside.

    By Green's theorem this is the integral, along the outline, of the sum to the left times dy.
    """
    running = np.cumsum(values, axis=1, dtype=np.float64)
    last = np.subtract(values.shape[::-1], 1)
    sums = []
    for shape in shapes:
        total = 0.0
        for ring in _rings(shape):
            corners = ring * values.shape[::-1] / size_wh
            for start in range(0, len(corners) - 1, _EDGES_AT_ONCE):
                path = _cut_at_cells(corners[start : start + _EDGES_AT_ONCE + 1])
                middles = (path[1:] + path[:-1]) / 2
                column, row = middles.astype(np.intp).clip(0, last).T
                left = running[row, column] - values[row, column] * (column + 1 - middles[:, 0])
                total += left @ np.diff(path[:, 1])
        sums.append(max(0.0, float(total)))
    return sums


def _cut_at_cells(path_xy: Floats) -> Floats:
    """The same path, with a corner wherever it crosses a whole x or y."""
    knots = np.arange(len(path_xy))
    cuts = [knots.astype(np.float64)]
    for along in path_xy.T:
        cells = np.floor(along).astype(np.intp)
        crossings = np.abs(np.diff(cells))
        edge = np.repeat(knots[:-1], crossings)
        rank = np.arange(len(edge)) - np.repeat(np.cumsum(crossings) - crossings, crossings)
        line = np.minimum(cells[edge], cells[edge + 1]) + 1 + rank
        cuts.append(edge + (line - along[edge]) / np.diff(along)[edge])
    order = np.sort(np.concatenate(cuts))
    return np.stack([np.interp(order, knots, along) for along in path_xy.T], 1)


def _rings(shape: shapely.Geometry) -> list[Floats]:
    """Closed (N, 2) outlines: outer ones run one way, holes the other."""
    parts = shapely.get_parts(shapely.orient_polygons(shape))
    return [shapely.get_coordinates(ring) for ring in shapely.get_rings(parts)]
