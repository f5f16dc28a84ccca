"""Counting by phrase: one scored point for each object."""

from collections.abc import Sequence
from typing import Any

from countlens import vocabulary
from countlens.backends import PointBackend
from countlens.config import ModelInfo, Settings
from countlens.counter import rules
from countlens.counter.base import Counter, Prompt
from countlens.counter.search import Search
from countlens.pictures import Picture


class PointCounter(Counter):
    def __init__(self, name: str, info: ModelInfo, backend: PointBackend) -> None:
        super().__init__(name, info)
        self.backend = backend

    def _check(
        self, prompts: Sequence[Prompt], exclude: Sequence[str], settings: Settings
    ) -> Settings:
        for prompt in (*prompts, *exclude):
            phrase = vocabulary.resolve(self.name, self.info, prompt)
            self.backend.caption(phrase)
            # A paper's baseline must answer whatever its data set asks.
            if not (self.info.training or settings.protocol):
                vocabulary.refuse_negation(self.name, phrase.text)
        return settings

    def _count(
        self,
        picture: Picture,
        prompts: Sequence[Prompt],
        exclude: Sequence[str],
        settings: Settings,
    ) -> list[tuple[str, dict[str, Any]]]:
        asked = [vocabulary.resolve(self.name, self.info, p) for p in (*prompts, *exclude)]
        captions = [self.backend.caption(phrase) for phrase in asked]
        search = Search(self.backend, picture, settings, self._turn)
        everything = search.find(captions)
        results = []
        for phrase, caption, found in zip(
            asked[: len(prompts)], captions, everything, strict=False
        ):
            for excluded in everything[len(prompts) :]:
                found = rules.without(found, excluded)
            fields = {
                "count": len(found.scores),
                "points": found.points_xy,
                "sizes": found.sizes_wh,
                "scores": found.scores,
                "scale": search.scale,
                "class_name": caption.class_name,
                "attribute": caption.attribute,
            }
            results.append((phrase.text, fields))
        return results
