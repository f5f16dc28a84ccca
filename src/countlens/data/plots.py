"""The fully labelled plots of a mosaic, cut into tiles that are blank outside them.

A tile is a small mosaic in the cache, so it is trained on and counted like any other picture.
"""

import hashlib
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import shapely
from PIL import Image

from countlens import tiling
from countlens.cache import cache_root
from countlens.data.dataset import SPLIT_NAMES, Dataset, Objects, Sample
from countlens.data.folder import DataFolder, read_json, reading, size_of
from countlens.data.layers import Layer, text_property
from countlens.data.orientation import orientation_of
from countlens.errors import DataError
from countlens.files import replacing
from countlens.inputs import is_mosaic, open_picture
from countlens.pictures import Picture
from countlens.result import Pixels

if TYPE_CHECKING:
    from countlens.georeference import Georeference

_TILE_SIDE = 768
_LEAST_SIDE = 8
_SURELY_COMPLETE_PIXELS = 4e6  # one of many GeoTIFFs this small is a tile, labelled as photos are


class Plot(NamedTuple):
    name: str
    shape: shapely.Geometry  # in pixels
    split: str | None = None


def with_plots(dataset: Dataset, folder: DataFolder, from_gis: bool, complete: bool) -> Dataset:
    """Put tiles in the place of each mosaic, and of each photo with plots from a GIS."""
    layers = _plot_layers(folder)
    samples = list(dataset.samples)
    if from_gis:  # a mosaic without a single dot may still have plots, which are then empty
        nothing = dict.fromkeys(samples[0].objects, Objects())
        unlabelled = [m for m in folder.mosaics if m not in {sample.image for sample in samples}]
        samples += [Sample(m, nothing) for m in unlabelled if _plots_on(m, layers, folder)]
    sizes = [metres for s in samples if (metres := _metres_per_pixel(s.image))]
    common = float(f"{np.median(sizes):.4g}") if sizes else None
    cut = []
    for sample in samples:
        mosaic = is_mosaic(sample.image)
        plots = _plots_on(sample.image, layers, folder) if mosaic or from_gis else []
        if mosaic and not plots:
            size = size_of(sample.image)
            small = not from_gis and len(samples) > 1 and math.prod(size) <= _SURELY_COMPLETE_PIXELS
            if not (complete or small):
                raise DataError(
                    f"{sample.image}: no polygon marks a fully labelled plot on this mosaic, so "
                    "every object without a dot would count as background; add the plots as "
                    "GeoJSON polygons or, if all of it is labelled, give --complete"
                )
            plots = [Plot("all", shapely.box(0, 0, *size))]
        cut += _tiles_of(sample, plots, common, folder.problems) if plots else [sample]
    if len({sample.plot for sample in cut}) == 1:  # then validation has to use separate tiles
        cut = [replace(s, plot=s.plot and f"{s.plot}, {s.image.stem}") for s in cut]
    return replace(dataset, samples=cut, metres_per_pixel=common)


def _plot_layers(folder: DataFolder) -> list[Layer]:
    """Also those beside a file of points that the user has named."""
    beside = [file for file in folder.with_suffix(".geojson") if folder.named_file]
    contents = folder.json_with("features") | {file: read_json(file) for file in beside}
    layers = (Layer(file, content) for file, content in contents.items())
    return [layer for layer in layers if any(layer.features("polygon", "multipolygon"))]


def _plots_on(image: Path, layers: list[Layer], folder: DataFolder) -> list[Plot]:
    """Cut to the picture's edges and, where two overlap, to what the earlier one leaves."""
    plots, free = [], shapely.box(0, 0, *size_of(image))
    for layer in (layer for layer in layers if image in layer.pictures(folder)):
        if orientation_of(image):
            raise DataError(f"{image}: has plots and an EXIF rotation; save it without one")
        for plot in _drawn_plots(layer, image):
            shape = plot.shape.intersection(free)
            if shape.area >= _LEAST_SIDE**2:
                plots.append(plot._replace(shape=shape))
                free = free.difference(shape)
            elif len(layer.pictures(folder)) == 1:
                folder.problems.append(
                    f"{layer.file}: plot {plot.name} adds nothing of {image.name}"
                )
    return plots


def _drawn_plots(layer: Layer, image: Path) -> list[Plot]:
    plots = []
    for number, kind, coordinates, properties in layer.features("polygon", "multipolygon"):
        with reading(f"{layer.file}, feature {number}", "a polygon", shapely.errors.ShapelyError):
            rings = [
                [np.asarray_chkfinite(ring, float)[:, :2] for ring in polygon]
                for polygon in ([coordinates] if kind == "polygon" else coordinates)
            ]
            shape = shapely.MultiPolygon([(shell, holes) for shell, *holes in rings])
        split = SPLIT_NAMES.get((text_property(properties, "split") or "").lower())
        plots.append(Plot(text_property(properties, "name") or str(number), shape, split))
    placed = shapely.transform([plot.shape for plot in plots], partial(layer.to_pixels, image))
    valid = shapely.make_valid(placed, method="structure", keep_collapsed=False)
    return [plot._replace(shape=shape) for plot, shape in zip(plots, valid, strict=True)]


def _metres_per_pixel(image: Path) -> float | None:
    if not is_mosaic(image):
        return None
    picture = open_picture(image)
    assert picture.georeference is not None
    area = picture.georeference.pixel_area_m2(picture.size[0] / 2, picture.size[1] / 2)
    return math.sqrt(area) if area else None


def _tiles_of(
    sample: Sample, plots: list[Plot], common: float | None, problems: list[str]
) -> list[Sample]:
    """All mosaics of a set are brought to one `common` size of pixel."""
    picture, own = open_picture(sample.image), _metres_per_pixel(sample.image)
    zoom = round(own / common, 2) if own and common else 1.0
    stat, stem = sample.image.stat(), re.sub(r"[^\w-]+", "_", sample.image.stem)[:40]
    left_over = dict(sample.objects)
    tiles = []
    for number, plot in enumerate(plots, 1):
        key = (sample.image.resolve(), stat.st_size, stat.st_mtime_ns, zoom, plot.shape.wkb)
        cache = cache_root() / "plots" / hashlib.sha256(ascii(key).encode()).hexdigest()[:20]
        for index, window in enumerate(_windows(plot.shape, zoom), 1):
            part = plot.shape.intersection(shapely.box(*window))
            path = cache / f"{stem}-plot-{number}-{index}.tif"
            if not path.exists() and not _write_tile(picture, window, part, zoom, path):
                continue
            objects = {}
            for label, found in left_over.items():
                inside = shapely.intersects_xy(part, found.points_xy)
                moved = zoom * (found.points_xy[inside] - window[:2])
                objects[label] = Objects(moved, zoom * found.sizes_wh[inside])
                left_over[label] = Objects(found.points_xy[~inside], found.sizes_wh[~inside])
            name = f"{sample.image}, plot {number}"
            tiles.append(Sample(path, objects, plot.split or sample.split, plot=name))
    if outside := sum(map(len, left_over.values())):
        problems.append(f"{sample.image}: {outside} points lie in no plot, and are left out")
    if not tiles:
        raise DataError(f"{sample.image}: has no data in any of its plots")
    return tiles


def _windows(shape: shapely.Geometry, zoom: float) -> Iterator[tiling.Window]:
    left, top, right, bottom = np.round(shape.bounds, 3)
    left, top = math.floor(left), math.floor(top)
    size = math.ceil(right - left), math.ceil(bottom - top)
    for _, window in tiling.tiles(size, math.ceil(_TILE_SIDE / zoom), 0):
        if shape.intersection(shapely.box(*window.shifted(left, top))).area:
            yield window.shifted(left, top)


def _write_tile(
    picture: Picture, window: tiling.Window, part: shapely.Geometry, zoom: float, path: Path
) -> bool:
    """False if there is nothing to see."""
    width, height = size = tiling.working_size(window.size_wh, zoom)
    view = picture.view(size, window)
    x, y = ((np.mgrid[:height, :width][::-1].T + 0.5) / zoom + window[:2]).T
    shapely.prepare(part)
    shown = shapely.contains_xy(part, x, y) & (
        True if view.coverage is None else view.coverage > 127
    )
    if not shown.any():
        return False
    # White, as the counter shows no-data.
    pixels = np.dstack([np.where(shown[..., None], view.pixels, 255), 255 * shown]).astype("u1")
    with replacing(path) as scratch:
        if picture.georeference is None:
            Image.fromarray(pixels).save(scratch)
        else:
            _write_geotiff(pixels, picture.georeference, window, scratch)
    return True


def _write_geotiff(pixels: Pixels, place: Georeference, window: tiling.Window, path: Path) -> None:
    from affine import Affine
    from rasterio.io import MemoryFile

    height, width = pixels.shape[:2]
    stretch = Affine.scale(*np.divide(window.size_wh, (width, height)))
    transform = place.transform @ Affine.translation(*window[:2]) @ stretch
    layout = {"driver": "GTiff", "dtype": "uint8", "photometric": "RGB", "alpha": "YES"}
    with MemoryFile() as memory:
        with memory.open(
            width=width, height=height, count=4, crs=place.crs, transform=transform, **layout
        ) as file:
            file.write(pixels.transpose(2, 0, 1))
        path.write_bytes(memory.read())
