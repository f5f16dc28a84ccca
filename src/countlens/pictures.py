"""A picture as the counter sees it: a size, and any window of it at any scale."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, NamedTuple

from PIL import Image

from countlens.media import Box, Size, load_reduced, resized
from countlens.result import Pixels

if TYPE_CHECKING:
    from countlens.georeference import Georeference

# The decoder shrinks coarsely, so it must leave at least this factor to the resampling.
_LEFT_TO_RESAMPLE = 2


class View(NamedTuple):
    pixels: Pixels  # (H, W, 3)
    coverage: Pixels | None = None  # (H, W): 0 where there is no data, 255 where there is

    @property
    def blank(self) -> bool:
        return self.coverage is not None and not self.coverage.any()


class Picture(ABC):
    size: Size
    georeference: Georeference | None = None
    # Below this scale, a first look may show no trace of a crowd that the picture holds.
    least_first_scale = 0.2

    @abstractmethod
    def view(self, size_wh: Size, box: Box | None = None) -> View:
        """The picture, or a box in it, at a new size."""

    @abstractmethod
    def canvas(self) -> Image.Image:
        """The whole picture, to draw on. A large mosaic's is shrunk."""

    def coverage(self) -> Pixels | None:
        """Where the canvas holds data; None if it does everywhere."""
        return None


class Photo(Picture):
    def __init__(self, image: Image.Image) -> None:
        """`image` is what `load_picture` gave."""
        self._image, self.size = image, image.size

    def view(self, size_wh: Size, box: Box | None = None) -> View:
        return View(resized(self._image, size_wh, box))

    def canvas(self) -> Image.Image:
        return self._image


class LargeJpeg(Picture):
    """Decoded only when it is looked at, and only as finely as that look needs."""

    def __init__(self, content: bytes, name: str, size: Size) -> None:
        self._content, self._name, self.size = content, name, size
        self._decoded: dict[int, Image.Image] = {}

    def view(self, size_wh: Size, box: Box | None = None) -> View:
        (width, height), (left, top, right, bottom) = self.size, box or (0, 0, *self.size)
        shrink = min((right - left) / size_wh[0], (bottom - top) / size_wh[1])
        image = self._reduced(next((n for n in (8, 4, 2) if shrink >= n * _LEFT_TO_RESAMPLE), 1))
        box = (
            left * image.width / width,
            top * image.height / height,
            right * image.width / width,
            bottom * image.height / height,
        )
        return View(resized(image, size_wh, box))

    def canvas(self) -> Image.Image:
        return self._reduced(1)

    def _reduced(self, factor: int) -> Image.Image:
        if factor not in self._decoded:
            self._decoded[factor] = load_reduced(self._content, self._name, factor)
        return self._decoded[factor]
