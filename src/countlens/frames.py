"""A frame of a video or stream, and the signs that its camera sees nothing."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

# In grey levels of a thumbnail. The extremes are left out: a camera may print its clock there.
_THUMBNAIL_SIDE = 160
_PERCENTILES = (2, 98)
_DARK = 24
_FLAT = 8
_FROZEN = 2


@dataclass(frozen=True)
class Frame:
    """Either an image, or the error that stands in its place."""

    number: int | None = None
    time: float | None = None
    timestamp: str | None = None
    image: Image.Image | None = None
    warnings: tuple[str, ...] = ()
    error: str | None = None

    @property
    def moment(self) -> dict[str, Any]:
        return {"frame": self.number, "time": self.time, "timestamp": self.timestamp}


class Inspector:
    """Sees the counted frames of one camera, in order."""

    def __init__(self) -> None:
        self._previous: np.ndarray | None = None

    def warnings(self, image: Image.Image, damaged: bool) -> tuple[str, ...]:
        small = image.convert("L").resize((_THUMBNAIL_SIDE,) * 2, Image.Resampling.BOX)
        grey, previous = np.asarray(small, np.int16), self._previous
        self._previous = grey
        darkest, brightest = np.percentile(grey, _PERCENTILES)
        signs = {
            "dark frame: the camera may be off or covered": brightest < _DARK,
            "flat frame: the camera may be blinded or covered": (
                brightest >= _DARK and brightest - darkest < _FLAT
            ),
            "frozen frame: nothing has changed since the last one": (
                previous is not None and np.abs(grey - previous).max() <= _FROZEN
            ),
            "damaged frame: parts of it may be missing": damaged,
        }
        return tuple(warning for warning, seen in signs.items() if seen)
