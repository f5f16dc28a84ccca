"""A GeoJSON file, and where its coordinates lie in a picture."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from countlens.data.folder import DataFolder, reading, size_of
from countlens.data.orientation import orientation_of, swaps_sides
from countlens.errors import DataError
from countlens.inputs import is_mosaic, open_picture
from countlens.result import Floats

_DEGREES = 4326


@dataclass(frozen=True)
class Layer:
    file: Path
    content: dict[str, Any] = field(repr=False)

    def features(self, *kinds: str) -> Iterator[tuple[int, str, Any, dict[str, Any]]]:
        """The number, kind, coordinates and properties of the features of these kinds."""
        with reading(self.file, "GeoJSON features"):
            for number, feature in enumerate(self.content["features"], 1):
                geometry = feature["geometry"] or {"type": ""}  # a row that was never placed
                if (kind := geometry["type"].strip().lower()) in kinds:
                    properties = dict(feature.get("properties") or {})
                    yield number, kind, geometry["coordinates"], properties

    def pictures(self, folder: DataFolder) -> list[Path]:
        """All mosaics, since a map has no edges; or else the photo that shares its name."""
        if folder.mosaics:
            return folder.mosaics
        if not (photo := folder.find_picture(folder.implied_name(self.file), self.file)):
            raise DataError(f"{self.file}: cannot tell its picture; give both the same name")
        return [photo]

    def to_pixels(self, picture: Path, written_xy: Floats) -> Floats:
        """For a photo, the pixels as it is stored."""
        if not is_mosaic(picture):
            # QGIS hangs a photo below the origin, so y is negative there.
            return written_xy * (1, -1 if np.median(written_xy[:, 1]) < 0 else 1)
        from countlens.zone_file import named_epsg

        place = open_picture(picture).georeference
        assert place is not None
        with reading(self.file, f"places on {picture.name}"):
            epsg = named_epsg(self.content.get("crs"))
            pixels = place.to_pixels(written_xy, epsg)
            # Without a system it is in degrees by the standard, but often in the map's own.
            degrees = epsg is None and (np.abs(written_xy) <= (180, 90)).all()
            if degrees and not self.shows(picture, pixels).any():
                return place.to_pixels(written_xy, _DEGREES)
        return pixels

    @staticmethod
    def shows(picture: Path, pixels_xy: Floats) -> NDArray[np.bool_]:
        size = size_of(picture)[:: -1 if swaps_sides(orientation_of(picture)) else 1]
        return np.all((pixels_xy >= 0) & (pixels_xy <= size), axis=1)


def text_property(properties: dict[str, Any], *keys: str) -> str | None:
    """The first of these that is filled in, in any letter case."""
    found = {name.strip().lower(): value for name, value in properties.items()}
    return next((str(found[key]) for key in keys if found.get(key) not in (None, "")), None)
