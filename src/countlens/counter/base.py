"""What both methods' counters share: options, prompts and the making of a result."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from PIL import Image

from countlens import draw
from countlens.config import ModelInfo, Phrase, Settings, Tile
from countlens.errors import PictureError, PromptError, UsageError
from countlens.inputs import as_picture, open_picture
from countlens.media import Source, source_name
from countlens.pictures import Picture
from countlens.protocols import protocol_in_force, protocol_settings
from countlens.ranges import count_range
from countlens.result import Count

if TYPE_CHECKING:
    from countlens.zone_file import Zones
    from countlens.zones import Layout

MOST_PROMPTS = 256

# A Phrase names its class and attribute; for plain text they are worked out.
Prompt = str | Phrase | None


class Options(TypedDict, total=False):
    """Zones, and changes to the model's own settings, for one call. None keeps the default."""

    threshold: float | None
    tile: Tile | None
    scale: float | None
    protocol: str | None
    settings: Settings | None
    # GeoJSON, or its file.
    zones: str | os.PathLike[str] | bytes | Mapping[str, Any] | Zones | None


class Counter(ABC):
    """A loaded model. It keeps nothing of a picture, so threads can share it."""

    def __init__(self, name: str, info: ModelInfo) -> None:
        self.name = name
        self.info = info
        # One pass of the network uses every core, so threads take turns at it. They decode,
        # resize and draw in the meantime.
        self._turn = threading.Lock()

    def count(
        self,
        image: Source,
        prompt: Prompt = None,
        *,
        exclude: str | Sequence[str] | None = None,
        **options: Unpack[Options],
    ) -> Count:
        return self.count_each(image, [prompt], exclude=exclude, **options)[0]

    def count_each(
        self,
        image: Source,
        prompts: Sequence[Prompt],
        *,
        exclude: str | Sequence[str] | None = None,
        **options: Unpack[Options],
    ) -> list[Count]:
        """One count for each prompt. The picture is encoded once."""
        picture, source = open_picture(image), source_name(image)
        return self.count_loaded(picture, source, prompts, as_list(exclude), **options)

    def count_loaded(
        self,
        picture: Picture | Image.Image,
        source: str | None,
        prompts: Sequence[Prompt],
        excluded: Sequence[str] = (),
        **options: Unpack[Options],
    ) -> list[Count]:
        """As `count_each`, for an opened picture, so that models can share one decoding."""
        settings = self.check(prompts, excluded, **options)
        picture = as_picture(picture)
        calibrated = settings == self.info.settings and not excluded
        if options.get("scale") is None:
            settings = _at_ground_scale(settings, picture)
        with naming(source):
            layout = lay_out_zones(picture, options)
            found = self._count(picture, prompts, excluded, settings) if prompts else []
        counts = []
        for prompt, (phrase, fields) in zip(prompts, found, strict=True):
            calibration = self.info.calibration.get(phrase) if calibrated else None
            low, high = count_range(fields["count"], calibration)
            counts.append(
                Count(
                    **fields,
                    **(layout.measure(fields["points"], fields.get("density")) if layout else {}),
                    prompt=prompt_text(prompt),
                    model=self.name,
                    source=source,
                    width=picture.size[0],
                    height=picture.size[1],
                    low=low,
                    high=high,
                    protocol=protocol_in_force(settings),
                    painter=partial(paint, picture),
                )
            )
        return counts

    def check(
        self, prompts: Sequence[Prompt], exclude: Sequence[str] = (), **options: Unpack[Options]
    ) -> Settings:
        """Refuse a wrong call; otherwise give the settings that it asks for."""
        if isinstance(prompts, str) or not isinstance(prompts, Sequence):
            raise UsageError("count_each takes a list of prompts; use count for a single one")
        if len(prompts) + len(exclude) > MOST_PROMPTS:
            raise PromptError(f"more than {MOST_PROMPTS} prompts; ask for fewer at a time")
        if unknown := options.keys() - Options.__optional_keys__:
            raise UsageError(f"unknown option '{min(unknown)}'")
        settings = options.get("settings") or self.info.settings
        if not isinstance(settings, Settings):
            raise UsageError("settings must be a Settings, such as counter.info.settings.replace()")
        if protocol := options.get("protocol"):
            settings = protocol_settings(protocol, self.info.architecture.method)
        settings = settings.override(
            threshold=options.get("threshold"), tile=options.get("tile"), scale=options.get("scale")
        )
        return self._check(prompts, exclude, settings)

    @abstractmethod
    def _check(
        self, prompts: Sequence[Prompt], exclude: Sequence[str], settings: Settings
    ) -> Settings: ...

    @abstractmethod
    def _count(
        self,
        picture: Picture,
        prompts: Sequence[Prompt],
        exclude: Sequence[str],
        settings: Settings,
    ) -> list[tuple[str, dict[str, Any]]]:
        """For each prompt, the phrase that was counted and the method's own fields of Count."""


def _at_ground_scale(settings: Settings, picture: Picture) -> Settings:
    """A model from a mosaic sees every mosaic at the metres per pixel that it was trained at."""
    place, (width, height) = picture.georeference, picture.size
    if not (settings.metres_per_pixel and place):
        return settings
    if not (area := place.pixel_area_m2(width / 2, height / 2)):
        return settings
    return settings.replace(scale=float(f"{area**0.5 / settings.metres_per_pixel:.2g}"))


def lay_out_zones(picture: Picture, options: Options) -> Layout | None:
    if (zones := options.get("zones")) is None:
        return None
    from countlens.zone_file import read_zones
    from countlens.zones import lay_out

    return lay_out(read_zones(zones), picture)


@contextmanager
def naming(source: str | None) -> Iterator[None]:
    """Put the picture's name before what goes wrong with it, once."""
    try:
        yield
    except PictureError as error:
        name = f"{source or 'the picture'}: "
        raise PictureError(name + str(error).removeprefix(name)) from None


def paint(picture: Picture, counts: list[Count]) -> Image.Image:
    return draw.overlay(picture.canvas(), counts)


def as_list(texts: str | Sequence[str] | None) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts or ())


def prompt_text(prompt: Prompt) -> str | None:
    return prompt.text if isinstance(prompt, Phrase) else prompt
