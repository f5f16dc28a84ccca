"""Counting by phrase: one scored point for each object."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from countlens import tiling, vocabulary
from countlens.backends import PointBackend
from countlens.config import ModelInfo, Settings
from countlens.counter import rules
from countlens.counter.base import Counter, Prompt
from countlens.counter.rules import Found
from countlens.errors import ModelError, PictureError
from countlens.media import resized
from countlens.models.w2net.captions import Caption
from countlens.tiling import Window

_MOST_PIXELS_AT_ONCE = 12e6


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
        picture: Image.Image,
        prompts: Sequence[Prompt],
        exclude: Sequence[str],
        settings: Settings,
    ) -> list[tuple[str, dict[str, Any]]]:
        asked = [vocabulary.resolve(self.name, self.info, p) for p in (*prompts, *exclude)]
        captions = [self.backend.caption(phrase) for phrase in asked]
        scale = tiling.working_scale(picture.size, settings)
        everything = self._look(picture, Window(0, 0, *picture.size), scale, captions, settings)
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
                "scale": scale,
                "class_name": caption.class_name,
                "attribute": caption.attribute,
            }
            results.append((phrase.text, fields))
        return results

    def _look(
        self,
        picture: Image.Image,
        window: Window,
        scale: float,
        captions: list[Caption],
        settings: Settings,
    ) -> list[Found]:
        """One pass of the network over a window."""
        extent = (window.right - window.left, window.bottom - window.top)
        size = tiling.working_size(
            extent, scale, self.backend.size_multiple, self.backend.smallest_side
        )
        if size[0] * size[1] > _MOST_PIXELS_AT_ONCE:
            raise PictureError(f"{size[0]} x {size[1]} is too large to count; give a smaller scale")
        answers = self.backend.run(resized(picture, size, window), captions, settings.queries)
        everything = []
        for caption, (token_scores, boxes) in zip(captions, answers, strict=True):
            if not (np.isfinite(token_scores).all() and np.isfinite(boxes).all()):
                raise ModelError(f"'{self.name}' gave scores that are no numbers; it is damaged")
            scores = rules.query_scores(token_scores, caption, settings.rule)
            found = Found(
                boxes[:, :2].clip(0, 1) * extent + window[:2], boxes[:, 2:] * extent, scores
            )
            found = found.where(scores > settings.threshold)
            everything.append(rules.merge_duplicates(found, settings.merge_overlap))
        return everything
