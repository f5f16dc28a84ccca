"""Where a mosaic's pixels lie on the map."""

from dataclasses import dataclass

import numpy as np
from affine import Affine
from rasterio import warp
from rasterio.crs import CRS

from countlens.result import Floats

_EARTH_CENTRED = 4978  # x, y and z in metres


@dataclass(frozen=True)
class Georeference:
    transform: Affine  # from pixels to map coordinates
    crs: CRS | None

    @property
    def on_earth(self) -> bool:
        return self.crs is not None and (self.crs.is_projected or self.crs.is_geographic)

    def to_map(self, points_xy: Floats) -> Floats:
        return _apply(self.transform, points_xy)

    def to_pixels(self, points_xy: Floats, epsg: int | None = None) -> Floats:
        """From the mosaic's own map coordinates, or from those of an EPSG code."""
        if epsg is not None and self.on_earth:
            try:
                points_xy = np.transpose(
                    warp.transform(CRS.from_epsg(epsg), self.crs, *points_xy.T)
                )
            except Exception as error:  # GDAL's errors have no public base class
                raise ValueError(f"its coordinates are not those of EPSG:{epsg}") from error
        return _apply(~self.transform, points_xy)

    def pixel_area_m2(self, x: float, y: float) -> float | None:
        """On the ground: map units may be degrees or feet, and Web Mercator stretches metres."""
        if not self.on_earth:
            return None
        corners = self.to_map(np.array([(x, y), (x + 1, y), (x, y + 1)], np.float64))
        try:
            placed = warp.transform(self.crs, CRS.from_epsg(_EARTH_CENTRED), *corners.T, [0] * 3)
        except Exception:  # the coordinates do not fit the system that the file names
            return None
        origin, across, down = np.transpose(placed)
        return float(np.linalg.norm(np.cross(across - origin, down - origin)))


def _apply(transform: Affine, points_xy: Floats) -> Floats:
    a, b, c, d, e, f = transform[:6]
    return points_xy.astype(np.float64) @ np.array([(a, d), (b, e)]) + (c, f)
