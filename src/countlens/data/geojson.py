"""GeoJSON from QGIS: points are objects, and polygons are the plots that are fully labelled."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from countlens.data import shapes
from countlens.data.collector import Collector
from countlens.data.dataset import UNNAMED, Dataset
from countlens.data.folder import DataFolder, reading
from countlens.data.layers import Layer, text_property
from countlens.data.orientation import orientation_of
from countlens.errors import DataError
from countlens.inputs import is_mosaic

KIND = "GeoJSON"
_LABEL_KEYS = ("label", "class", "species", "category", "prompt")


def read(folder: DataFolder) -> Dataset | None:
    layers = [Layer(file, content) for file, content in folder.json_with("features").items()]
    dotted = [(layer, dots) for layer in layers if (dots := list(_dots(layer)))]
    if not dotted:
        return None
    collector = Collector(folder, KIND, "feature")
    for layer, dots in dotted:
        written = np.array([xy for _, _, xy in dots])
        pictures = layer.pictures(folder)
        placed = {picture: layer.to_pixels(picture, written) for picture in pictures}
        shown = {picture: layer.shows(picture, xy) for picture, xy in placed.items()}
        nowhere = ~np.any(list(shown.values()), 0)
        if nowhere.mean() > 0.5:
            raise DataError(
                f"{layer.file}: most points lie outside {pictures[0].name}; export them in its "
                "coordinate system, and a picture that lies on a map as a GeoTIFF"
            )
        shown[pictures[0]] |= nowhere  # to be reported as strays
        for picture in (picture for picture in pictures if shown[picture].any()):
            folder.claim(picture, layer.file)
            if not (sheet := collector.sheet_of(picture, layer.file)):
                continue
            if not is_mosaic(picture):
                sheet.orientation = orientation_of(picture)  # QGIS shows a photo as it is stored
            for index in np.flatnonzero(shown[picture]):
                number, label, _ = dots[index]
                sheet.add(label, shapes.point(*placed[picture][index]), number)
    return collector.dataset()


def _dots(layer: Layer) -> Iterator[tuple[int, str, tuple[float, float]]]:
    """The feature's number, its label, and where it is."""
    for number, kind, coordinates, properties in layer.features("point", "multipoint"):
        label = text_property(properties, *_LABEL_KEYS) or UNNAMED
        with reading(f"{layer.file}, feature {number}", "a point"):
            found = [(float(x), float(y)) for x, y, *_ in _listed(kind, coordinates)]
        yield from ((number, label, xy) for xy in found)


def _listed(kind: str, coordinates: Any) -> Any:
    return [coordinates] if kind == "point" else coordinates
