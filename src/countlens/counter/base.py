"""What both methods' counters share: options, prompts and the making of a result."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any, TypedDict, Unpack

from PIL import Image

from countlens import draw
from countlens.config import ModelInfo, Phrase, Settings, Tile
from countlens.errors import PictureError, PromptError, UsageError
from countlens.media import Source, load_picture, source_name
from countlens.protocols import protocol_in_force, protocol_settings
from countlens.ranges import count_range
from countlens.result import Count

MOST_PROMPTS = 256

# A Phrase names its class and attribute; for plain text they are worked out.
Prompt = str | Phrase | None


class Options(TypedDict, total=False):
    """Changes to the model's own settings, for one call. None keeps the default."""

    threshold: float | None
    tile: Tile | None
    scale: float | None
    protocol: str | None
    settings: Settings | None


class Counter(ABC):
    """A loaded model. It keeps nothing of a picture, so threads can share it."""

    def __init__(self, name: str, info: ModelInfo) -> None:
        self.name = name
        self.info = info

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
        picture, source = load_picture(image), source_name(image)
        return self.count_loaded(picture, source, prompts, as_list(exclude), **options)

    def count_loaded(
        self,
        picture: Image.Image,
        source: str | None,
        prompts: Sequence[Prompt],
        excluded: Sequence[str] = (),
        **options: Unpack[Options],
    ) -> list[Count]:
        """As `count_each`, for what `load_picture` gave, so that models can share one decoding."""
        settings = self.check(prompts, excluded, **options)
        try:
            found = self._count(picture, prompts, excluded, settings) if prompts else []
        except PictureError as error:
            raise PictureError(f"{source or 'the picture'}: {error}") from None
        calibrated = settings == self.info.settings and not excluded
        counts = []
        for prompt, (phrase, fields) in zip(prompts, found, strict=True):
            calibration = self.info.calibration.get(phrase) if calibrated else None
            low, high = count_range(fields["count"], calibration)
            counts.append(
                Count(
                    **fields,
                    prompt=prompt_text(prompt),
                    model=self.name,
                    source=source,
                    width=picture.width,
                    height=picture.height,
                    low=low,
                    high=high,
                    protocol=protocol_in_force(settings),
                    painter=partial(draw.overlay, picture),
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
        if unknown := options.keys() - Options.__annotations__.keys():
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
        picture: Image.Image,
        prompts: Sequence[Prompt],
        exclude: Sequence[str],
        settings: Settings,
    ) -> list[tuple[str, dict[str, Any]]]:
        """For each prompt, the phrase that was counted and the method's own fields of Count."""


def as_list(texts: str | Sequence[str] | None) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts or ())


def prompt_text(prompt: Prompt) -> str | None:
    return prompt.text if isinstance(prompt, Phrase) else prompt
