"""Multi-scale deformable attention, exact, as one weighted look-up.

Bilinear sampling is a weighted sum of four table rows, and attention a weighted sum of samples.
So a single `embedding_bag` does both, without ever storing the samples.
"""

import math
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from countlens.models.w2net.layers import Linear, as_numbers
from countlens.models.w2net.look_up import weighted_pairs

Shapes = list[tuple[int, int]]  # height and width of each level


class ValueTable(NamedTuple):
    """All levels, each inside a border of zeros: one cell before it and two after it."""

    rows: Tensor  # (P * padded cells * heads, C / heads)
    # For each of a head's L * K sampling points, of the level that it reads:
    widths: Tensor
    heights: Tensor
    row_steps: Tensor  # rows from one line of cells to the next
    origins: Tensor  # (P, 1, heads, L * K): the row of cell (0, 0)


class DeformableAttention(nn.Module):
    def __init__(self, width: int, heads: int, levels: int, points: int) -> None:
        super().__init__()
        self.heads, self.points = heads, points
        self.sampling_offsets = Linear(width, heads * levels * points * 2)
        self.attention_weights = Linear(width, heads * levels * points)
        self.value_proj = Linear(width, width)
        self.output_proj = Linear(width, width)
        # Each head starts by looking along a ray of its own, with equal weights.
        angles = torch.arange(heads) * (2 * math.pi / heads)
        rays = torch.stack([angles.cos(), angles.sin()], -1).view(heads, 1, 1, 2)
        steps = (torch.arange(points) + 0.5).view(1, 1, points, 1)
        self.sampling_offsets.bias.data = (rays * steps).repeat(1, levels, 1, 1).flatten()
        for parameter in (self.sampling_offsets.weight, *self.attention_weights.parameters()):
            nn.init.zeros_(parameter)

    def table(self, image: Tensor, shapes: Shapes) -> ValueTable:
        """`image`: (P, S, C), the levels' cells one after another."""
        levels = self.value_proj(image).float().split([h * w for h, w in shapes], 1)
        padded = [
            F.pad(level.unflatten(1, shape), (0, 0, 1, 2, 1, 2)).flatten(1, 2)
            for level, shape in zip(levels, shapes, strict=True)
        ]
        *starts, cells = accumulate((level.shape[1] for level in padded), initial=0)
        heights, widths, first_cells = (
            as_numbers(sizes, image).int()[:, None].expand(-1, self.points).flatten()
            for sizes in (*zip(*shapes, strict=True), starts)
        )
        whole: dict[str, Any] = {"dtype": torch.int32, "device": image.device}
        prompts = torch.arange(len(image), **whole).view(-1, 1, 1, 1)
        heads = torch.arange(self.heads, **whole)[:, None]
        return ValueTable(
            torch.cat(padded, 1).view(-1, image.shape[-1] // self.heads),
            widths.float(),
            heights.float(),
            (widths + 3) * self.heads,
            (prompts * cells + first_cells + widths + 4) * self.heads + heads,
        )

    def locate(self, queries: Tensor, references: Tensor, table: ValueTable) -> tuple[Tensor, ...]:
        """x and y in cells of each point's level, and its weight: each (P, Q, heads, L * K).

        `references` (P, Q, 2 or 4) are normalised points or boxes.
        """
        offsets = self.sampling_offsets(queries).float().unflatten(-1, (self.heads, -1, 2))
        weights = self.attention_weights(queries).float().unflatten(-1, (self.heads, -1))
        references = references[:, :, None, None]
        located = []
        for axis, sizes in enumerate((table.widths, table.heights)):
            offset = offsets[..., axis]
            if references.shape[-1] == 4:
                offset = offset * (references[..., 2 + axis] * (sizes * (0.5 / self.points)))
            located.append(offset + (references[..., axis] * sizes - 0.5))
        return *located, weights.softmax(-1)

    def forward(self, queries: Tensor, references: Tensor, table: ValueTable) -> Tensor:
        x, y, weights = self.locate(queries, references, table)
        # Whatever lies farther out reads the border's zeros.
        x, y = x.clamp_min(-1).minimum(table.widths), y.clamp_min(-1).minimum(table.heights)
        left, top = x.detach().floor(), y.detach().floor()
        across, lower = x - left, weights * (y - top)
        upper = weights - lower
        upper_right, lower_right = upper * across, lower * across
        corner_weights = torch.cat(
            [upper - upper_right, lower - lower_right, upper_right, lower_right], -1
        )
        first = table.origins + top.int() * table.row_steps + left.int() * self.heads
        # A NaN has no place. It reads any row, and its weight passes it on.
        lefts = torch.cat([first, first + table.row_steps], -1).flatten(0, 2)
        lefts = lefts.clamp(0, table.rows.shape[0] - self.heads - 1)
        sampled = weighted_pairs(table.rows, lefts, self.heads, corner_weights.flatten(0, 2))
        return self.output_proj(sampled.view(queries.shape))
