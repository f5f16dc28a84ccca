"""The one result type of both methods."""

from __future__ import annotations  # so that `inspect.signature` needs no Pillow

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from PIL import Image

Floats = NDArray[np.floating[Any]]
Pixels = NDArray[np.uint8]
Record = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Count:
    """How many there are in one picture for one prompt, and where.

    Coordinates are pixels of the picture as a viewer shows it, from its top left corner.
    """

    count: float
    points: Floats = field(repr=False)  # (N, 2) x, y
    width: int
    height: int
    model: str
    prompt: str | None = None
    scores: Floats | None = field(default=None, repr=False)  # (N,), point models only
    sizes: Floats | None = field(default=None, repr=False)  # (N, 2) box width, height
    # (h, w) over the whole picture, at a lower resolution; its sum is the count.
    density: Floats | None = field(default=None, repr=False)
    low: int | None = None
    high: int | None = None
    source: str | None = None
    frame: int | None = None
    time: float | None = None  # seconds from the first frame
    timestamp: str | None = None  # when a stream's frame arrived, in UTC
    scale: float = 1.0
    protocol: str | None = None
    class_name: str | None = None
    attribute: str | None = None
    zones: dict[str, float] = field(default_factory=dict)
    per_m2: dict[str, float] = field(default_factory=dict)  # for the zones whose area is known
    outlines: dict[str, list[Floats]] = field(default_factory=dict, repr=False)  # of the zones
    warnings: tuple[str, ...] = ()
    # Set by the counter, which knows the picture; this module knows nothing of drawing.
    painter: Callable[[list[Count]], Image.Image] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        expected = (round(self.count), 2)
        if self.points.shape != expected:
            raise ValueError(f"points must have shape {expected}, not {self.points.shape}")
        if self.scores is not None and self.scores.shape != expected[:1]:
            raise ValueError(f"scores must have shape {expected[:1]}, not {self.scores.shape}")

    def plot(self) -> Image.Image:
        """The picture under a heat map (crowds) or dots (prompts), with a legend."""
        if self.painter is None:
            raise ValueError("this count was not made by a counter, so it has no picture")
        return self.painter([self])

    def to_dict(self) -> Record:
        """The record that the command line prints as JSON."""
        return {
            "source": self.source,
            "frame": self.frame,
            "time": self.time,
            "timestamp": self.timestamp,
            "prompt": self.prompt,
            "model": self.model,
            "width": self.width,
            "height": self.height,
            "count": self.count,
            "low": self.low,
            "high": self.high,
            "points": _rounded(self.points, 1),
            "scores": None if self.scores is None else _rounded(self.scores, 4),
            "zones": dict(self.zones),
            "per_m2": dict(self.per_m2),
            "warnings": list(self.warnings),
            "scale": round(self.scale, 4),
            "protocol": self.protocol,
            "class_name": self.class_name,
            "attribute": self.attribute,
        }


def _rounded(values: Floats, digits: int) -> list[Any]:
    return values.astype(np.float64).round(digits).tolist()
