"""From a query's features to its logits and its box."""

import math

import torch
from torch import Tensor, nn

from countlens.config import W2NetConfig
from countlens.models.w2net.layers import MLP

_PRIOR_LOGIT = -4.6  # a score of 1%
_SIZE_LIMITS = (1e-3, 2.0)


class Similarity(nn.Module):
    """The dot product of a query and a text token; from scratch, scaled and with a prior."""

    def __init__(self, config: W2NetConfig) -> None:
        super().__init__()
        self.bias = None if config.learned_queries else nn.Parameter(torch.tensor(_PRIOR_LOGIT))

    def forward(self, queries: Tensor, words: Tensor, present: Tensor) -> Tensor:
        """(P, Q, T), minus infinity on padding."""
        with torch.autocast(queries.device.type, enabled=False):
            logits = queries.float() @ words.float().mT
        if self.bias is not None:
            logits = logits / math.sqrt(words.shape[-1]) + self.bias
        return logits.masked_fill(~present[:, None], -math.inf)


class BoxHead(MLP):
    """Moves normalised boxes (cx, cy, w, h)."""

    def __init__(self, config: W2NetConfig) -> None:
        super().__init__(config.width, config.width, config.width, 4)
        self.relative = not config.learned_queries
        self.starting_at_zero()

    def move(self, boxes: Tensor, queries: Tensor, eps: float | None = 1e-5) -> Tensor:
        change = self(queries).float()
        if not self.relative:
            return (boxes.logit(eps) + change).sigmoid()
        # In units of the box, so that a step means the same anywhere in any shape of picture.
        centres, sizes = boxes.split(2, -1)
        grown = (sizes * change[..., 2:].clamp(-4, 4).exp()).clamp(*_SIZE_LIMITS)
        return torch.cat([centres + change[..., :2] * sizes / 2, grown], -1)
