"""The paper's loss, and the count-oriented terms that the bundled model adds to it."""

from typing import NamedTuple

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor
from torch.nn import functional as F

from countlens.config import Config
from countlens.models.iiao.network import DensityOutput

_POOL_SIZES = (2, 4, 8, 16)
_USUAL_COUNT = 25


class DensityTargets(NamedTuple):
    """Maps of shape (B, h, w)."""

    density: Tensor
    log_head_size: Tensor
    # How far each size can be trusted: 1 for a measured one, 0 for a mere upper bound.
    size_trust: Tensor


class DensityLoss(Config):
    """The weight of each term. The defaults are the paper's."""

    side: NonNegativeFloat = 1.5
    regional: bool = True  # RCLoss on the side maps; otherwise plain squared error
    window: PositiveInt = 27
    stride: PositiveInt = 23
    threshold: float = Field(0.95, ge=0, le=1)
    squared: NonNegativeFloat = 0.5
    poisson: NonNegativeFloat = 0.0
    pooled: NonNegativeFloat = 0.0
    head_size: NonNegativeFloat = 0.0
    # On the count of a crop that holds nobody, which would weigh little beside a crowd's errors.
    empty: NonNegativeFloat = 0.0
    # In `poisson` and `pooled`, a crop weighs less by this power of its count, so that dense
    # crops do not drown sparse ones.
    evenness: float = Field(0.0, ge=0, le=1)

    def __call__(self, output: DensityOutput, targets: DensityTargets) -> dict[str, Tensor]:
        """Named, weighted terms: each a sum over cells and a mean over pictures."""
        truth = targets.density
        terms = {}
        if self.side and output.side_maps:
            sides = [self._side_loss(side_map, truth) for side_map in output.side_maps]
            terms["side"] = self.side * torch.stack(sides).sum()
        if self.squared:
            terms["squared"] = self.squared * squared_error(output.density, truth)
        # The next two terms grow in proportion to the two maps, so scaling those weighs a crop.
        counts = truth.sum((1, 2), keepdim=True)
        weights = (2 * _USUAL_COUNT / (counts + _USUAL_COUNT)) ** self.evenness
        weighted = weights * output.density, weights * truth
        if self.poisson:
            terms["poisson"] = self.poisson * poisson_deviance(*weighted)
        if self.pooled:
            terms["pooled"] = self.pooled * pooled_count_error(*weighted)
        if self.empty:
            false_counts = output.density.sum((1, 2)) * (counts.flatten() == 0)
            terms["empty"] = self.empty * false_counts.mean()
        if self.head_size and output.log_head_size is not None:
            terms["head_size"] = self.head_size * head_size_error(output.log_head_size, targets)
        return terms

    def _side_loss(self, side_map: Tensor, truth: Tensor) -> Tensor:
        if self.regional:
            return rc_loss(side_map, truth, self.window, self.stride, self.threshold)
        return squared_error(side_map, truth)


def window_starts(length: int, window: int, stride: int) -> list[int]:
    """Starts of the windows along an axis; a last one ends at the border if cells remain."""
    last = max(0, length - window)
    return [*range(0, last, stride), last]


def rc_loss(
    side_map: Tensor, truth: Tensor, window: int = 27, stride: int = 23, threshold: float = 0.95
) -> Tensor:
    """Regional correlation loss: squared error, up to doubled near each window's worst cell."""
    errors = (side_map.float() - truth).abs()  # (B, h, w)
    for axis in (1, 2):
        length = errors.shape[axis]
        starts = torch.tensor(window_starts(length, window, stride))
        starts = starts.to(errors.device, non_blocking=True)
        errors = errors.unfold(axis, min(window, length), 1).index_select(axis, starts)
    worst = errors.detach().amax((-2, -1), keepdim=True)  # errors: (B, rows, columns, k, k)
    penalty = (errors > threshold * worst) * errors / worst.clamp_min(1e-12)
    return (errors.square() * (1 + penalty)).sum() / len(truth)


def squared_error(predicted: Tensor, truth: Tensor) -> Tensor:
    return (predicted - truth).square().sum() / len(truth)


def poisson_deviance(predicted: Tensor, truth: Tensor) -> Tensor:
    """The Poisson negative log-likelihood of each cell, less its least possible value."""
    log_ratio = torch.xlogy(truth, truth) - truth * (predicted + 1e-8).log()
    return (predicted - truth + log_ratio).sum() / len(truth)


def pooled_count_error(predicted: Tensor, truth: Tensor) -> Tensor:
    """Absolute count error in blocks of several sizes, which forgives small shifts of mass."""
    difference = (predicted - truth)[:, None]
    errors = [
        F.avg_pool2d(difference, size, ceil_mode=True, divisor_override=1).abs().sum()
        for size in _POOL_SIZES
    ]
    errors.append(difference.sum((1, 2, 3)).abs().sum())
    return torch.stack(errors).mean() / len(truth)


def head_size_error(log_head_size: Tensor, targets: DensityTargets) -> Tensor:
    """Absolute error in log size where there are heads; each picture weighs the same."""
    excess = log_head_size - targets.log_head_size
    errors = excess.relu() + targets.size_trust * (-excess).relu()
    weights = targets.density / targets.density.sum((1, 2), keepdim=True).clamp_min(1)
    return (weights * errors).sum() / len(errors)
