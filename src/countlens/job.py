"""Counting many pictures for many prompts, where one failure does not stop the rest."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os.path import isdir
from pathlib import Path
from typing import Any, Unpack

from PIL import Image

from countlens.counter.base import Counter, Options
from countlens.counter.loading import choose_model, load
from countlens.errors import CountlensError, PictureError
from countlens.media import is_picture, list_files, load_picture
from countlens.result import Count

OUTPUT_MARKER = ".countlens-output"


@dataclass(frozen=True)
class Counted:
    """One input: a record for each prompt, or a single one that says why there is none."""

    source: Path
    records: list[dict[str, Any]]
    counts: Sequence[Count] = ()
    picture: Image.Image | None = None
    error: CountlensError | None = None


class Job:
    """Each prompt with its model, loaded and checked before any picture is read."""

    def __init__(
        self,
        prompts: Sequence[str | None],
        model: str | None,
        device: str,
        exclude: Sequence[str],
        **options: Unpack[Options],
    ) -> None:
        self.prompts, self.exclude, self.options = list(dict.fromkeys(prompts)), exclude, options
        self.refused: dict[str | None, CountlensError] = {}
        self.counters: dict[Counter, list[str | None]] = {}
        by_model: dict[str, list[str | None]] = {}
        for prompt in self.prompts:
            try:
                name = choose_model(prompt, exclude) if model is None else model
                by_model.setdefault(name, []).append(prompt)
            except CountlensError as error:
                self.refused[prompt] = error
        for name, asked in by_model.items():
            try:
                self._add(load(name, device), asked)
            except CountlensError as error:
                self.refused |= dict.fromkeys(asked, error)

    def _add(self, counter: Counter, prompts: list[str | None]) -> None:
        for prompt in prompts:
            try:
                counter.check([prompt], self.exclude, **self.options)
                self.counters.setdefault(counter, []).append(prompt)
            except CountlensError as error:
                self.refused[prompt] = error

    def count(self, source: Path) -> Counted:
        counts: dict[str | None, Count] = {}
        try:
            if isdir(source):
                raise PictureError(f"{source}: the folder holds no pictures, or cannot be read")
            picture = load_picture(source)
            for counter, prompts in self.counters.items():
                found = counter.count_loaded(
                    picture, str(source), prompts, self.exclude, **self.options
                )
                counts |= dict(zip(prompts, found, strict=True))
        except CountlensError as error:
            return Counted(source, [{"source": str(source), "error": str(error)}], error=error)
        records = [
            counts[prompt].to_dict()
            if prompt in counts
            else {"source": str(source), "prompt": prompt, "error": str(self.refused[prompt])}
            for prompt in self.prompts
        ]
        return Counted(source, records, [counts[p] for p in self.prompts if p in counts], picture)


def find_pictures(inputs: Sequence[Path]) -> Iterator[Path]:
    """Files as they are, and the pictures below folders. A folder without any stands for itself."""
    for path in inputs:
        found = list_files(path, OUTPUT_MARKER) if isdir(path) else []
        yield from [file for file in found if is_picture(file) or isdir(file)] or [path]
