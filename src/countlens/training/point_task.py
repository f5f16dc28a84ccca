"""Training W2-Net."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from countlens import phrases, vocabulary
from countlens.backends.torch_points import TorchPoints
from countlens.config import ModelInfo, Phrase, Rule, Settings
from countlens.counter.points import PointCounter
from countlens.data import UNNAMED
from countlens.errors import DataError
from countlens.models.w2net.captions import Caption
from countlens.models.w2net.frozen import Encoders
from countlens.models.w2net.loss import Match
from countlens.models.w2net.matcher import PointTargets
from countlens.models.w2net.network import PointOutput, W2Net
from countlens.models.w2net.text import Text
from countlens.result import Floats
from countlens.scoring import MOST_GROUPS, Outcome, calibrate, grouped, predict, summarise
from countlens.training import fitting
from countlens.training.feature_cache import FeatureCache
from countlens.training.recipe import Recipe
from countlens.training.sources import Order, Part
from countlens.training.task import Validation
from countlens.training.views import View, Viewer

_RANGE_POWER = 0.5
_RULES_AFTER_TUNING: tuple[Rule, ...] = ("mean_token", "every_token", "class_word")

Loss = Callable[[PointOutput, Text, Sequence[PointTargets], Match], dict[str, Tensor]]


class Group(NamedTuple):
    """Views of one size, which run together."""

    pixels: Tensor  # (B, H, W, 3)
    owners: list[int]  # the picture of each caption
    captions: list[Caption]
    targets: list[tuple[Floats, ...]]

    @classmethod
    def of(cls, views: list[View]) -> Self:
        return cls(
            torch.from_numpy(np.stack([view.pixels for view in views])),
            [number for number, view in enumerate(views) for _ in view.captions],
            [caption for view in views for caption in view.captions],
            [target for view in views for target in view.targets],
        )


class PointTask:
    def __init__(
        self,
        info: ModelInfo,
        network: W2Net,
        encoders: Encoders,
        recipe: Recipe,
        order: Order,
        bfloat16: bool,
        loss: Loss | None = None,
        matcher: Match | None = None,
    ) -> None:
        self.network, self._encoders, self._order = network, encoders, order
        self._training, self._bfloat16 = recipe.points, bfloat16
        self._loss, self._matcher = loss or recipe.points.loss, matcher or recipe.points.matcher
        self._phrases = _phrases_of(order.parts, info)
        in_training = {label for p in order.parts for s in p.training for label in s.objects}
        trained = {label: p for label, p in self._phrases.items() if label in in_training}
        if not trained:
            raise DataError("the points have no labels; W2-Net needs the phrase to count by")
        for phrase in self._phrases.values():
            encoders.captioner(phrase)  # refuses a bad label before any time is spent
        self._info = info.replace(vocabulary=tuple(dict.fromkeys(trained.values())), calibration={})
        absent = {
            part.source.path: [
                trained[label]
                for other in order.parts
                if other.source.path in part.source.lacks
                for label in other.dataset.labels
                if label in trained
            ]
            for part in order.parts
        }
        self._viewer = Viewer(recipe.points, info.settings, trained, absent, encoders)
        self._deciding = [part for part in order.parts if part.source.varied] or order.parts
        config = network.config
        self._cache = FeatureCache(
            encoders.encode_image,
            f"{config.image_backbone.sha256} {config.backbone_layers} {info.normalisation}",
            encoders.device,
            recipe.points.cache_gigabytes,
        )

    def batch(self, step: int) -> list[Group]:
        shapes = [*product(self._training.crops, self._training.crops)]
        crop = shapes[step % len(shapes)] if shapes else None
        views = [
            self._viewer(part.source, sample, random, crop)
            for part, sample, random in self._order.draw(step)
        ]
        return [Group.of(views)] if crop else [Group.of([view]) for view in views]

    def losses(self, batch: list[Group]) -> Iterator[dict[str, Tensor]]:
        most = self.network.config.learned_queries or np.inf
        team, device = self._order.team, self._encoders.device
        found = sum(min(len(points), most) for group in batch for points, *_ in group.targets)
        # Gradients are averaged over the team.
        matches = max(1, team.total(found, device)) / team.size
        at_once = self._training.captions_at_once
        for pixels, owners, captions, arrays in batch:
            maps = [F.dropout2d(m, self._training.feature_dropout) for m in self._features(pixels)]
            targets = [PointTargets(*map(torch.from_numpy, fields)) for fields in arrays]
            for start in range(0, len(captions), at_once):
                rows, tokens = slice(start, start + at_once), self.network.neck(maps)
                if len(pixels) > 1:
                    own = torch.tensor(owners[rows]).to(device, non_blocking=True)
                    tokens = tokens._replace(features=tokens.features.index_select(0, own))
                text = self._encoders.encode_text(captions[rows])
                output = self.network(tokens, text, self._info.settings.queries)
                terms = self._loss(output, text, targets[rows], self._matcher)
                yield {
                    k: term / matches if term.requires_grad else term for k, term in terms.items()
                }

    @torch.no_grad()
    def _features(self, pixels: Tensor) -> list[Tensor]:
        if not self._training.crops:
            return self._cache.features(pixels[0].numpy(), self._bfloat16)
        return self._encoders.feature_maps(pixels.to(self._encoders.device, non_blocking=True))

    def validate(self, network: W2Net) -> Validation:
        backend = TorchPoints(network, self._encoders, self._cache.features)
        # Any phrase, because validation may hold some that training does not.
        info = self._info.replace(any_phrase=True, training={"running": True})
        counter = PointCounter("training", info, backend)
        settings = self._fit_rule(counter) if self._training.fit_rule else info.settings
        outcomes = self._predict(counter, settings, self._order.parts)
        by_phrase = grouped(outcomes, lambda outcome: outcome.count.prompt)
        each = {text: summarise(found) for text, found in by_phrase.items()}
        figures: dict[str, Any] = summarise(outcomes) | {
            "by": {"prompt": each} if 1 < len(each) <= MOST_GROUPS else {}
        }
        scored = {text: found["f1"] for text, found in each.items() if found["mean_true"]}
        varied = [scored[p.text] for p in self._info.vocabulary if p.varied and p.text in scored]
        error = {
            "f1": 1 - float(np.mean(varied or list(scored.values()) or figures["f1"])),
            "f1_paper": 1 - figures["f1_paper"],
            "mae": figures["mae"],
        }[self._training.keep_best]
        too_weak = {
            phrase.text
            for phrase in self._phrases.values()
            if scored.get(phrase.text, 0) < self._training.least_f1
        }
        calibration = {
            text: fitted
            for text, found in by_phrase.items()
            if text not in too_weak and (fitted := calibrate(found, _RANGE_POWER))
        }
        known = tuple(
            phrase.replace(validation_f1=scored.get(phrase.text))
            for phrase in self._info.vocabulary
            if phrase.text not in too_weak
        )
        fitted_info = self._info.replace(
            settings=settings, calibration=calibration, vocabulary=known
        )
        return Validation(error, figures, fitted_info)

    def _fit_rule(self, counter: PointCounter) -> Settings:
        own = self._info.settings
        # From scratch all target tokens learn alike, so the rules differ only after pretraining.
        rules = _RULES_AFTER_TUNING if self.network.config.learned_queries else (own.rule,)
        loose = {"threshold": fitting.LOWEST_THRESHOLD, "merge_overlap": None, "tile": "off"}
        rated: list[tuple[float, Settings]] = []
        for settings in (own.replace(rule=rule) for rule in rules):
            candidates = self._predict(counter, settings.replace(**loose), self._deciding)
            rated += fitting.rated_settings(candidates, settings)
        return max(rated, key=lambda pair: pair[0])[1]

    def _predict(
        self, counter: PointCounter, settings: Settings, parts: list[Part]
    ) -> list[Outcome]:
        return predict(
            counter,
            [sample for part in parts for sample in part.validation],
            lambda sample: [*sample.answers(self._phrases).items()],
            settings=settings,
        )


def _phrases_of(parts: list[Part], start: ModelInfo) -> dict[str, Phrase]:
    """Label -> phrase. A rewording of one that the starting model knows stays that phrase."""
    texts, by_text = {}, dict[str, Phrase]()
    for part in parts:
        for label in part.dataset.labels:
            annotated = part.dataset.phrases.get(label) or vocabulary.known_phrase(start, label)
            phrase = annotated or Phrase(text=phrases.clean(label))
            phrase = by_text.get(phrase.text, phrase)
            # No name, or a bare class number, means nothing outside its own set.
            old = [
                name
                for name, new in part.source.labels.items()
                if new == label and name != UNNAMED and not name.isdigit()
            ]
            labels = tuple(dict.fromkeys([*phrase.labels, *old]))
            by_text[phrase.text] = phrase.replace(
                labels=labels,
                validation_f1=None,
                photos=part.source.photos,
                varied=part.source.varied,
            )
            texts[label] = phrase.text
    return {label: by_text[text] for label, text in texts.items()}
