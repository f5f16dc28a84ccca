"""Counting rules: from each query's token scores to the objects that count."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from countlens.config import Rule
from countlens.models.w2net.captions import Caption
from countlens.result import Floats

# [CLS] and modifiers need only this share of the threshold: the paper's 0.25 beside its 0.35.
_LENIENCY = 5 / 7
_SAME_OBJECT_OVERLAP = 0.4
_ROWS_AT_ONCE = 256


class Found(NamedTuple):
    """Objects in pixels of the whole picture."""

    points_xy: Floats  # (N, 2)
    sizes_wh: Floats  # (N, 2)
    scores: Floats  # (N,)

    def where(self, chosen: NDArray[np.bool_] | NDArray[np.intp] | slice) -> Found:
        return Found(*(values[chosen] for values in self))

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*(np.concatenate(values) for values in zip(*parts, strict=True)))


def query_scores(scores: Floats, caption: Caption, rule: Rule) -> Floats:
    """(Q, T) -> (Q,): one score for each query, which passes a threshold just if the rule holds."""
    match rule:
        case "mean_token":
            return scores[:, caption.targets].mean(1)
        case "max_word":
            return scores[:, caption.words].max(1)
        case "every_token":
            return np.minimum(scores[:, caption.words].min(1), scores[:, 0] / _LENIENCY)
        case "class_word":
            of_class = scores[:, caption.class_mask].max(1)
            outscored = scores[:, caption.other_nouns].max(1, initial=0) > of_class
            of_modifiers = [scores[:, word].max(1) / _LENIENCY for word in caption.modifiers]
            return np.minimum.reduce([of_class, *of_modifiers]) * ~outscored


def overlaps(first: Found, second: Found) -> Floats:
    """(N, M) intersection over union."""
    sizes, others = first.sizes_wh[:, None], second.sizes_wh[None]
    apart = np.abs(first.points_xy[:, None] - second.points_xy[None])
    shared = np.minimum((sizes + others) / 2 - apart, np.minimum(sizes, others)).clip(0).prod(-1)
    return shared / (sizes.prod(-1) + others.prod(-1) - shared).clip(1e-12)


def merge_duplicates(found: Found, overlap: float | None) -> Found:
    """Best first, without those whose box overlaps a better one's by more than `overlap`."""
    found = found.where(np.argsort(-found.scores, kind="stable"))
    kept = np.ones(len(found.scores), bool)
    if overlap is None:
        return found
    for start in range(0, len(kept), _ROWS_AT_ONCE):
        rivals = overlaps(found.where(slice(start, start + _ROWS_AT_ONCE)), found) > overlap
        for index, row in enumerate(rivals, start):
            if kept[index]:
                kept[index + 1 :] &= ~row[index + 1 :]
    return found.where(kept)


def without(found: Found, rivals: Found, overlap: float = _SAME_OBJECT_OVERLAP) -> Found:
    """Drop the objects that `rivals` holds too, with a score at least as high."""
    kept = np.ones(len(found.scores), bool)
    for start in range(0, len(kept), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        same = overlaps(found.where(rows), rivals) > overlap
        kept[rows] = ~(same & (rivals.scores >= found.scores[rows, None])).any(1)
    return found.where(kept)


def union(first: Found, second: Found, overlap: float) -> Found:
    """The objects of two looks, best first; one that both saw counts once."""
    second = without(second, first, overlap)
    return merge_duplicates(Found.joined([without(first, second, overlap), second]), None)
