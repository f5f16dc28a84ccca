"""The paper's loss, and the terms that let a network without a pretrained detector converge."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from countlens.config import Config
from countlens.models.w2net.layers import as_numbers
from countlens.models.w2net.matcher import PointTargets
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
        """Named, weighted sums over the captions. `targets` lie on the CPU, where matching runs.

        The caller divides by the batch's number of matches. `ambiguous` and `contested` carry
        no gradient: their ratio is the paper's ambiguity rate.
        """
        truth = _padded(targets, text.features.device)
        terms: dict[str, Tensor] = defaultdict(lambda: truth.points.new_zeros(()))
        for prediction in output.layers if self.every_layer else output.layers[-1:]:
            rows, queries, matched = _match(prediction, text.targets, targets, match)
            taken = torch.zeros_like(prediction.logits[..., 0], dtype=torch.bool)
            taken[rows, queries] = taken.new_ones(())
            scored = text.present[:, None]
            if self.forgiven_overlap:
                duplicates = (_overlaps(prediction.boxes, truth) > self.forgiven_overlap).any(-1)
                scored = scored & (taken | ~duplicates)[..., None]
            labels = (taken[..., None] & text.targets[:, None]).float()
            focal = focal_loss(prediction.logits.where(scored, 0.0), labels)
            terms["classification"] += self.classification * (focal * scored).sum()
            boxes, points = prediction.boxes[rows, queries], truth.points[rows, matched]
            terms["location"] += self.location * (boxes[:, :2] - points).abs().sum()
            if self.box:
                sizes = truth.sizes[rows, matched]
                terms["box"] += self.box * box_errors(boxes, points, sizes).sum()
        if any(len(target.negatives) for target in targets):
            centres = boxes[:, :2].detach()
            to_others = (centres[:, None] - truth.negatives[rows]).norm(dim=-1)
            nearer = to_others < (centres - points).norm(dim=-1, keepdim=True)
            terms["ambiguous"] += nearer.any(1).sum()
            terms["contested"] += to_others[:, 0].isfinite().sum()
        if self.dense and output.proposals is not None:
            terms["dense"] = self.dense * _dense_loss(output.proposals, truth)
        return dict(terms)


def _padded(targets: Sequence[PointTargets], device: torch.device) -> PointTargets:
    """All captions' targets as (P, N, 2) each, N at least 1, filled up with NaN."""
    spare = torch.full((1, 2), torch.nan)
    padded = (
        pad_sequence([*values, spare], batch_first=True, padding_value=torch.nan)[:-1]
        for values in zip(*targets, strict=True)
    )
    return PointTargets(*(values.to(device, non_blocking=True) for values in padded))


@torch.no_grad()
def _match(
    prediction: Prediction, target_tokens: Tensor, targets: Sequence[PointTargets], match: Match
) -> Tensor:
    """(3, matches): the numbers of each one's caption, query and target."""
    tokens = target_tokens[:, None]
    scores = (prediction.logits.sigmoid() * tokens).sum(-1) / tokens.sum(-1)
    found = [torch.empty(3, 0, dtype=torch.long)]
    rows = zip(scores.cpu(), prediction.boxes[..., :2].cpu(), targets, strict=True)
    for row, (row_scores, points, truth) in enumerate(rows):
        if len(truth.points):
            queries, matched = match(row_scores, points, truth)
            found.append(torch.stack([torch.full_like(queries, row), queries, matched]))
    return torch.cat(found, 1).to(scores.device, non_blocking=True)


@torch.no_grad()
def _overlaps(boxes: Tensor, truth: PointTargets) -> Tensor:
    """(P, Q, N) intersection over union; NaN for a label without a box."""
    centres, sizes = boxes[:, :, None].split(2, -1)
    points, true_sizes = truth.points[:, None], truth.sizes[:, None]
    reach = (sizes + true_sizes) / 2 - (centres - points).abs()
    shared = reach.minimum(sizes.minimum(true_sizes)).relu().prod(-1)
    return shared / (sizes.prod(-1) + true_sizes.prod(-1) - shared)


def focal_loss(logits: Tensor, labels: Tensor) -> Tensor:
    entropy = F.binary_cross_entropy_with_logits(logits, labels, reduction="none")
    balance = _ALPHA * labels + (1 - _ALPHA) * (1 - labels)
    return balance * (labels - logits.sigmoid()).abs() ** _GAMMA * entropy


def box_errors(boxes: Tensor, points: Tensor, sizes: Tensor) -> Tensor:
    """Each box's errors of centre and size, relative to the labelled one; 0 where there is none."""
    boxed = (sizes > 0).all(-1)
    sizes = sizes.where(boxed[..., None], 1.0)
    # The logarithm keeps a small object's far-off match from drowning all others.
    shift = ((boxes[..., :2] - points).abs() / sizes).log1p()
    return boxed * (2 * shift + (boxes[..., 2:] / sizes).log().abs()).mean(-1)


def _dense_loss(proposals: Proposals, truth: PointTargets) -> Tensor:
    """Query selection as a heat map: one peak for each object, and its box from cells near it."""
    logits, boxes = proposals.logits.flatten(1), proposals.boxes.flatten(1, 2)
    height, width = proposals.logits.shape[1:]
    grid = as_numbers((width, height), logits)
    index = torch.arange(height * width, device=logits.device)
    cells = torch.stack([index % width, index // width], 1)[:, None]  # (S, 1, 2)
    peaks = (truth.points * grid).floor().minimum(grid - 1)[:, None]  # (P, 1, N, 2)
    sizes = truth.sizes.where(truth.sizes > 0, _UNKNOWN_SIZE_CELLS / grid)
    sigmas = (_SIGMA_PER_SIZE * sizes * grid).clamp_min(_LEAST_SIGMA_CELLS)[:, None]
    heat, owners = (-0.5 * ((cells - peaks) / sigmas).square().sum(-1)).exp().nan_to_num().max(-1)
    scores = logits.sigmoid()
    as_object = (1 - scores).square() * F.softplus(-logits)
    as_background = (1 - heat) ** 4 * scores.square() * F.softplus(logits)

    weights = heat * (heat > _NEAR_CENTRE)
    totals = torch.zeros_like(sizes[..., 0]).scatter_add(1, owners, weights)
    weights = weights / totals.gather(1, owners).clamp_min(_NEAR_CENTRE)
    owned = (v.take_along_dim(owners[..., None], 1) for v in (truth.points.nan_to_num(), sizes))
    return (as_object.where(heat == 1, as_background) + weights * box_errors(boxes, *owned)).sum()
