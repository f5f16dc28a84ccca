"""The paper's loss, and the terms that let a network without a pretrained detector converge."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor
from torch.nn import functional as F

from countlens.config import Config
from countlens.models.w2net.matcher import PointTargets, distances
from countlens.models.w2net.network import PointOutput, Prediction
from countlens.models.w2net.selection import Proposals
from countlens.models.w2net.text import Text

Match = Callable[[Tensor, Tensor, PointTargets], tuple[Tensor, Tensor]]

_ALPHA, _GAMMA = 0.25, 2
_SIGMA_PER_SIZE = 1 / 6
_LEAST_SIGMA_CELLS = 0.5
_NEAR_CENTRE = 0.3  # cells with this much heat regress their object's box
_UNKNOWN_SIZE_CELLS = 2.0


class PointLoss(Config):
    """The weight of each term. The defaults are the paper's."""

    classification: NonNegativeFloat = 5.0
    location: NonNegativeFloat = 1.0
    box: NonNegativeFloat = 0.0
    dense: NonNegativeFloat = 0.0
    every_layer: bool = False
    # An unmatched query whose box overlaps a labelled one by more than this costs nothing.
    # Merging removes such duplicates, and a network takes long to learn to suppress them itself.
    forgiven_overlap: float | None = Field(None, gt=0, lt=1)

    def __call__(
        self, output: PointOutput, text: Text, targets: Sequence[PointTargets], match: Match
    ) -> dict[str, Tensor]:
        """Named, weighted sums over one picture's captions.

        The caller divides by the batch's number of matches. `ambiguous` and `contested` carry
        no gradient: their ratio is the paper's ambiguity rate.
        """
        terms: dict[str, Tensor] = defaultdict(
            lambda: text.features.new_zeros((), dtype=torch.float)
        )
        for prediction in output.layers if self.every_layer else output.layers[-1:]:
            labels = torch.zeros_like(prediction.logits)
            scored = text.present[:, None].expand_as(labels).clone()
            for row, truth in enumerate(targets):
                queries, matched = _match(prediction, row, text.targets[row], truth, match)
                labels[row, queries] = text.targets[row].float()
                if self.forgiven_overlap:
                    duplicates = (
                        _overlaps(prediction.boxes[row], truth) > self.forgiven_overlap
                    ).any(1)
                    scored[row, duplicates.index_fill(0, queries, False)] = False
                boxes, points = prediction.boxes[row, queries], truth.points[matched]
                terms["location"] += self.location * (boxes[:, :2] - points).abs().sum()
                if self.box:
                    terms["box"] += self.box * box_errors(boxes, points, truth.sizes[matched]).sum()
                if prediction is output.layers[-1] and len(truth.negatives):
                    centres = boxes[:, :2].detach()
                    nearer = distances(centres, truth.negatives).amin(1) < (centres - points).norm(
                        dim=1
                    )
                    terms["ambiguous"] += nearer.sum()
                    terms["contested"] += len(points)
            focal = focal_loss(prediction.logits[scored], labels[scored])
            terms["classification"] += self.classification * focal
        if self.dense and output.proposals is not None:
            for row, truth in enumerate(targets):
                terms["dense"] += self.dense * dense_loss(output.proposals, row, truth)
        return dict(terms)


@torch.no_grad()
def _match(
    prediction: Prediction, row: int, target_tokens: Tensor, truth: PointTargets, match: Match
) -> tuple[Tensor, Tensor]:
    scores = prediction.logits[row][:, target_tokens].sigmoid().mean(1)
    return match(scores, prediction.boxes[row, :, :2], truth)


@torch.no_grad()
def _overlaps(boxes: Tensor, truth: PointTargets) -> Tensor:
    """(Q, N) intersection over union; NaN for a label without a box."""
    centres, sizes = boxes[:, None].split(2, -1)
    reach = (sizes + truth.sizes) / 2 - (centres - truth.points).abs()
    shared = reach.minimum(sizes.minimum(truth.sizes)).relu().prod(-1)
    return shared / (sizes.prod(-1) + truth.sizes.prod(-1) - shared)


def focal_loss(logits: Tensor, labels: Tensor) -> Tensor:
    entropy = F.binary_cross_entropy_with_logits(logits, labels, reduction="none")
    balance = _ALPHA * labels + (1 - _ALPHA) * (1 - labels)
    return (balance * (labels - logits.sigmoid()).abs() ** _GAMMA * entropy).sum()


def box_errors(boxes: Tensor, points: Tensor, sizes: Tensor) -> Tensor:
    """(N,): errors of centre and size, relative to the labelled box; 0 where there is none."""
    boxed = (sizes > 0).all(1)
    sizes = sizes.where(boxed[:, None], 1.0)
    # The logarithm keeps a small object's far-off match from drowning all others.
    shift = ((boxes[:, :2] - points).abs() / sizes).log1p()
    return boxed * (2 * shift + (boxes[:, 2:] / sizes).log().abs()).mean(1)


def dense_loss(proposals: Proposals, row: int, truth: PointTargets) -> Tensor:
    """Query selection as a heat map: one peak for each object, and its box from cells near it."""
    logits, boxes = proposals.logits[row].flatten(), proposals.boxes[row].flatten(0, 1)
    scores = logits.sigmoid()
    as_background = scores.square() * F.softplus(logits)
    if not len(truth.points):
        return as_background.sum()
    height, width = proposals.logits.shape[1:]
    grid = logits.new_tensor([width, height])
    index = torch.arange(height * width, device=logits.device)
    cells = torch.stack([index % width, index // width], 1)
    peaks = (truth.points * grid).floor().minimum(grid - 1)
    sizes = truth.sizes.where(truth.sizes > 0, _UNKNOWN_SIZE_CELLS / grid)
    sigmas = (_SIGMA_PER_SIZE * sizes * grid).clamp_min(_LEAST_SIGMA_CELLS)
    heat, owners = (-0.5 * ((cells[:, None] - peaks) / sigmas).square().sum(-1)).exp().max(1)
    as_object = (1 - scores).square() * F.softplus(-logits)
    heat_loss = as_object.where(heat == 1, (1 - heat) ** 4 * as_background).sum()

    near = heat > _NEAR_CENTRE
    weights, owners = heat[near], owners[near]
    weights = weights / weights.new_zeros(len(peaks)).index_add(0, owners, weights)[owners]
    return (
        heat_loss + (weights * box_errors(boxes[near], truth.points[owners], sizes[owners])).sum()
    )
