"""A GeoTIFF, read window by window so that its size does not matter."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from numpy.typing import NDArray
from PIL import Image
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import RasterioError

from countlens import media, tiling
from countlens.errors import PictureError, one_line
from countlens.georeference import Georeference
from countlens.media import Box, Size
from countlens.pictures import Picture, View
from countlens.result import Pixels
from countlens.tiling import Window

MOST_PIXELS = 2_500_000_000
_MOST_BLOCK_BYTES = 1e9
_READ_SIDE = 4096
_CANVAS_SIDE = 4096
_RGB = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
_GDAL_SETTINGS = {
    "GDAL_CACHEMAX": 256_000_000,  # by default it grows to a twentieth of the machine's memory
    # No file beside this one is read: it might be a VRT that names others, or the network.
    "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
    "GDAL_PAM_ENABLED": "NO",
}


class Mosaic(Picture):
    least_first_scale = 0.5  # what is counted from above is small, however wide the ground

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        with self._reading():
            # Absolute, so that no name is taken for an address.
            self._file = file = rasterio.open(path.absolute(), driver="GTiff")
            self.size = file.width, file.height
            self.georeference = Georeference(file.transform, file.crs)
            kinds = list(file.colorinterp)
            self._bands = [1, 2, 3] if file.count >= 3 else [1]
            if set(_RGB) <= set(kinds):
                self._bands = [kinds.index(colour) + 1 for colour in _RGB]
            self._masked = any(MaskFlags.all_valid not in flags for flags in file.mask_flag_enums)
            self._palette = None
            if kinds[0] == ColorInterp.palette:
                self._palette = np.array(list(file.colormap(1).values()), np.uint8)[:, :3]
        if math.prod(self.size) > MOST_PIXELS:
            limit = f"{MOST_PIXELS // 10**6:,} megapixels"
            raise PictureError(f"{path}: more than {limit}; cut it into parts")
        if "complex" in file.dtypes[0]:
            raise PictureError(f"{path}: holds complex numbers, not a picture")
        depth = file.count * np.dtype(file.dtypes[0]).itemsize
        if math.prod(file.block_shapes[0]) * depth > _MOST_BLOCK_BYTES:
            raise PictureError(f"{path}: cannot be read in windows; save it as a tiled GeoTIFF")
        if file.transform.is_degenerate:
            raise PictureError(f"{path}: its pixels have no size on the map; export it again")

    def view(self, size_wh: Size, box: Box | None = None) -> View:
        box = box or (0, 0, *self.size)
        origin, shrink = np.tile(box[:2], 2), np.tile(np.subtract(box[2:], box[:2]) / size_wh, 2)
        pixels = np.empty((size_wh[1], size_wh[0], 3), np.uint8)
        coverage = np.empty(pixels.shape[:2], np.uint8) if self._masked else None
        reach = 2 * math.ceil(shrink.max()) * np.array([-1, -1, 1, 1])  # of the resampling filter
        for _, part in tiling.tiles(size_wh, max(1, int(_READ_SIDE / shrink.max())), 0):
            wanted = (origin + part * shrink).clip(0, self.size * 2)
            window = Window(*(wanted + reach).clip(0, self.size * 2).astype(int).tolist())
            found, inside = self.read(window), tuple(wanted - window[:2] * 2)
            for whole, values in zip((pixels, coverage), found, strict=True):
                if whole is not None and values is not None:
                    whole[part.slices] = media.resized(
                        Image.fromarray(values), part.size_wh, inside
                    )
        return View(pixels, coverage)

    def read(self, window: Window) -> View:
        """The pixels of a window at their own size. No-data is white, as transparency is."""
        values, coverage = self._raw(window)
        if self._palette is not None:
            values = self._palette[values[..., 0]]
        elif values.dtype != np.uint8:
            values = media.to_bytes(np.nan_to_num(values), self._white)
        pixels = np.repeat(values, 3, axis=2) if values.shape[2] == 1 else values
        if coverage is not None:
            pixels[coverage == 0] = 255
        return View(pixels, coverage)

    def canvas(self) -> Image.Image:
        return Image.fromarray(self._overview.pixels)

    def coverage(self) -> Pixels | None:
        return self._overview.coverage if self._masked else None

    @cached_property
    def _overview(self) -> View:
        return self.view(tiling.working_size(self.size, min(1, _CANVAS_SIDE / max(self.size))))

    @cached_property
    def _white(self) -> int:
        """One level for all windows, or a dark one would be brightened on its own."""
        telling = [np.zeros(1, self._file.dtypes[0])]
        for _, window in tiling.tiles(self.size, _READ_SIDE // 2, 0):
            values, coverage = self._raw(window)
            values = np.nan_to_num(values if coverage is None else values[coverage > 0]).ravel()
            if values.size:
                telling.append(values[[values.argmin(), values.argmax(), (values % 257).argmax()]])
        return media.white_level(np.concatenate(telling))

    def _raw(self, window: Window) -> tuple[NDArray[Any], Pixels | None]:
        # Always at full size: GDAL would shrink from overviews, which may name other files.
        where = ((window.top, window.bottom), (window.left, window.right))
        with self._reading():
            values = np.dstack(list(self._file.read(self._bands, window=where)))
            coverage = self._file.dataset_mask(window=where) if self._masked else None
        return values, coverage

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with self._lock, rasterio.Env(**_GDAL_SETTINGS):
                yield
        except (RasterioError, ValueError) as error:
            cause = one_line(error.__cause__ or error)
            raise PictureError(
                f"{self._path}: damaged or cut short ({cause}); copy or save it again"
            ) from None
