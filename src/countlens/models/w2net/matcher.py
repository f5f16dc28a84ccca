"""Subclass Separable Matching (SSM): Hungarian matching that other subclasses' points repel."""

from typing import Literal, NamedTuple

import torch
from pydantic import NonNegativeFloat
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from countlens.config import Config

_EPSILON = 1e-6


class PointTargets(NamedTuple):
    """One expression in one picture, in normalised coordinates."""

    points: Tensor  # (N, 2)
    sizes: Tensor  # (N, 2); NaN without a box
    negatives: Tensor  # (M, 2): the points of the picture's other expressions


def distances(first: Tensor, second: Tensor, norm: int = 2) -> Tensor:
    return torch.cdist(first, second, norm, compute_mode="donot_use_mm_for_euclid_dist")


class Matcher(Config):
    """The defaults are the paper's."""

    class_weight: NonNegativeFloat = 5.0
    point_weight: NonNegativeFloat = 1.0
    repulsion_weight: NonNegativeFloat = 0.2
    repulsion: Literal["exponential", "hinge", "normalised", "inverse", "off"] = "exponential"

    def __call__(
        self, scores: Tensor, points: Tensor, targets: PointTargets
    ) -> tuple[Tensor, Tensor]:
        """`scores` (Q,), `points` (Q, 2) -> the indices of matched queries and of their targets."""
        # A diverged network must reach the loss, which reports it.
        cost = self.cost(scores, points, targets).nan_to_num(1e9)
        queries, matched = linear_sum_assignment(cost.numpy())
        return torch.from_numpy(queries), torch.from_numpy(matched)

    def cost(self, scores: Tensor, points: Tensor, targets: PointTargets) -> Tensor:
        """(Q, N)."""
        cost_class = (1 - scores)[:, None]
        cost_point = distances(points, targets.points, 1)
        cost_repulsion = self._repulsion(points, targets)
        return (
            self.class_weight * cost_class
            + self.point_weight * cost_point
            + self.repulsion_weight * cost_repulsion
        )

    def _repulsion(self, points: Tensor, targets: PointTargets) -> Tensor | float:
        if self.repulsion == "off" or not len(targets.negatives):
            return 0.0
        to_positive = distances(points, targets.points).clamp_min(_EPSILON)
        to_negative = distances(points, targets.negatives).amin(1, keepdim=True)
        match self.repulsion:
            case "exponential":
                return (-to_negative / to_positive).exp()
            case "hinge":
                return (1 - to_negative / to_positive).relu()
            case "normalised":
                return to_positive / (to_positive + to_negative)
            case "inverse":
                return 1 / (to_negative + _EPSILON)
