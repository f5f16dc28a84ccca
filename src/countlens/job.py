"""What is asked of every picture, and answering it for one. Faults become records."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Unpack

import numpy as np
from PIL import Image

from countlens import checkpoint, draw
from countlens.counter.base import (
    MOST_PROMPTS,
    Counter,
    Options,
    Prompt,
    lay_out_zones,
    naming,
    paint,
    prompt_text,
)
from countlens.counter.loading import HALF, choose_model, load
from countlens.errors import CountlensError, PromptError
from countlens.files import digest, sha256
from countlens.frames import Frame
from countlens.inputs import open_picture
from countlens.pictures import Photo, Picture
from countlens.result import Count, Record

_REDRAWN_CELL = 12


@dataclass(frozen=True)
class Task:
    name: str
    source: Path | bytes | Frame
    drawn: bool = False


@dataclass(frozen=True)
class Done:
    """A record for each prompt, or a single one that says why there is none."""

    records: list[Record]
    files: dict[str, bytes] = field(default_factory=dict)  # by the record key that will name them
    overlay: Image.Image | None = None  # of a frame


def failure(task: Task, message: str) -> Done:
    error = f"{task.name}: " + message.removeprefix(f"{task.name}: ")
    return Done([{**_origin(task), "error": error}])


def _origin(task: Task) -> Record:
    return {"source": task.name} | (task.source.moment if isinstance(task.source, Frame) else {})


class Job:
    """Each prompt with its model, loaded and checked before any picture is read."""

    def __init__(
        self,
        prompts: Sequence[Prompt],
        model: str | None,
        device: str,
        exclude: Sequence[str],
        **options: Unpack[Options],
    ) -> None:
        self.prompts, self.model, self.device = list(dict.fromkeys(prompts)), model, device
        if len(self.prompts) + len(exclude) > MOST_PROMPTS:
            raise PromptError(f"more than {MOST_PROMPTS} prompts; ask for fewer at a time")
        self.exclude, self.options, self.zones = exclude, options, None
        if (zones := options.get("zones")) is not None:
            from countlens.zone_file import read_zones

            self.zones = options["zones"] = read_zones(zones)
        self.refused: dict[Prompt, CountlensError] = {}
        self.counters: dict[Counter, list[Prompt]] = {}
        by_model: dict[str, list[Prompt]] = {}
        for prompt in self.prompts:
            try:
                name = self._choose(prompt) if model is None else model
                by_model.setdefault(name, []).append(prompt)
            except CountlensError as error:
                self.refused[prompt] = error
        for name, asked in by_model.items():
            try:
                self._add(self._load(name), asked)
            except CountlensError as error:
                self.refused |= dict.fromkeys(asked, error)
        self.accepted = [prompt for prompt in self.prompts if prompt not in self.refused]

    def _choose(self, prompt: Prompt) -> str:
        return choose_model(prompt, self.exclude)

    def _load(self, name: str) -> Counter:
        return load(name, self.device)

    def _add(self, counter: Counter, prompts: list[Prompt]) -> None:
        for prompt in prompts:
            try:
                counter.check([prompt], self.exclude, **self.options)
                self.counters.setdefault(counter, []).append(prompt)
            except CountlensError as error:
                self.refused[prompt] = error

    @cached_property
    def fingerprint(self) -> str:
        """Changes with all that can change a count, save the picture."""
        parts: list[object] = [self.exclude, self.zones and self.zones.described()]
        parts += [HALF] * self.device.endswith(HALF)
        for counter, prompts in self.counters.items():
            files = sorted(checkpoint.locate(counter.name).iterdir())
            model = [sha256(f) for f in files if f.suffix in (".json", ".onnx", ".safetensors")]
            settings = counter.check(prompts, self.exclude, **self.options)
            parts += [repr(prompts), model, settings.model_dump_json()]
        return digest(*parts)

    def do(self, task: Task) -> Done:
        source = task.source
        try:
            if not isinstance(source, Frame):
                picture = open_picture(source, task.name)
                counts = self._count(picture, task.name)
                files = _files(picture, counts) if task.drawn else {}
                return Done(self.with_refusals(task, [count.to_dict() for count in counts]), files)
            if source.image is None:
                return failure(task, str(source.error))
            counts = [
                replace(count, **source.moment, warnings=source.warnings + count.warnings)
                for count in self._count(Photo(source.image), task.name)
            ]
        except CountlensError as error:
            return failure(task, str(error))
        overlay = draw.overlay(source.image, counts) if task.drawn else None
        return Done(self.with_refusals(task, [count.to_dict() for count in counts]), {}, overlay)

    def _count(self, picture: Picture, name: str) -> list[Count]:
        counts: dict[Prompt, Count] = {}
        for counter, prompts in self.counters.items():
            found = counter.count_loaded(picture, name, prompts, self.exclude, **self.options)
            counts |= dict(zip(prompts, found, strict=True))
        return [counts[prompt] for prompt in self.accepted]

    def with_refusals(self, task: Task, records: list[Record]) -> list[Record]:
        """From the accepted prompts' records, one for every prompt."""
        counted = iter(records)
        return [
            {**_origin(task), "prompt": prompt_text(prompt), "error": str(self.refused[prompt])}
            if prompt in self.refused
            else next(counted)
            for prompt in self.prompts
        ]

    def check_zones(self, image: Image.Image, name: str) -> None:
        with naming(name):
            lay_out_zones(Photo(image), self.options)

    def redraw(self, image: Image.Image, records: list[Record]) -> Image.Image:
        """The overlay of a frame that an earlier run counted. Its points stand in for a density."""
        layout, counts = lay_out_zones(Photo(image), self.options), []
        for record in records:
            points, density = np.reshape(record["points"], (-1, 2)), None
            if record["scores"] is None:
                cells = [side // _REDRAWN_CELL + 1 for side in image.size]
                density = np.histogramdd(points, cells, [(0, side) for side in image.size])[0].T
            keys = (
                "count",
                "width",
                "height",
                "model",
                "prompt",
                "low",
                "high",
                "zones",
                "warnings",
            )
            fields = {key: record[key] for key in keys}
            outlines = layout.outlines if layout else {}
            counts.append(Count(**fields, points=points, density=density, outlines=outlines))
        return draw.overlay(image, counts)


def _files(picture: Picture, counts: list[Count]) -> dict[str, bytes]:
    files = {"overlay": draw.encoded(paint(picture, counts))}
    if place := picture.georeference:
        from countlens import maps

        files["geojson"] = maps.points_geojson(counts, place)
        if crowds := [count for count in counts if count.density is not None]:
            files["geotiff"] = maps.density_geotiff(crowds[0], place)
    return files
