"""Weighted sums of table rows: the inner step of deformable attention."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F


def weighted_pairs(rows: Tensor, firsts: Tensor, step: int, weights: Tensor) -> Tensor:
    """`rows` (R, C) and `firsts` (N, K) -> (N, C).

    `weights` (N, 2K) are for the rows `firsts`, and then for those `step` further on.
    """
    if torch.compiler.is_exporting():  # export/look_up.py says what ONNX does in its place
        neighbours = torch.arange(rows.shape[0] - step)[:, None] + torch.tensor([0, step])
        pairs = F.embedding(neighbours, rows).flatten(1)
        interleave = torch.eye(weights.shape[1]).unflatten(1, (2, -1)).mT.flatten(1)
        return torch.onnx.ops.symbolic(
            "countlens::WeightedPairs",
            (pairs, firsts, weights, interleave),
            dtype=rows.dtype,
            shape=(firsts.shape[0], rows.shape[1]),
            version=1,
        )
    return _weighted_rows(rows, torch.cat([firsts, firsts + step], 1), weights)


def _weighted_rows(rows: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
    if not (rows.is_cpu and rows.requires_grad):
        return F.embedding_bag(indices, rows, mode="sum", per_sample_weights=weights)
    sums = _weighted_rows(rows.detach(), indices, weights)
    return _RowGradient.apply(sums, rows, indices, weights.detach())


class _RowGradient(torch.autograd.Function):
    """Passes `sums` on, and gives `rows` their gradient as one sparse product.

    torch would sort all indices first, which takes several times as long on a CPU.
    """

    @staticmethod
    def forward(ctx: Any, sums: Tensor, rows: Tensor, indices: Tensor, weights: Tensor) -> Tensor:
        ctx.save_for_backward(indices, weights)
        ctx.row_count = len(rows)
        return sums.view_as(sums)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        from scipy.sparse import csc_array

        indices, weights = ctx.saved_tensors
        starts = torch.arange(0, indices.numel() + 1, indices.shape[1], dtype=indices.dtype)
        entries = tuple(part.flatten().numpy() for part in (weights, indices, starts))
        spread = csc_array(entries, shape=(ctx.row_count, len(indices)))
        return gradient, torch.from_numpy(spread @ gradient.numpy()), None, None
