"""Query selection: the image tokens that fit the text best become the decoder's first boxes."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from countlens.config import W2NetConfig
from countlens.models.w2net.enhancer import ImageTokens
from countlens.models.w2net.heads import BoxHead, Similarity
from countlens.models.w2net.layers import Linear, as_numbers
from countlens.models.w2net.text import Text

_ANCHOR_CELLS = 3.0
_PROMISING_LOGIT = -2.0
_SPARE_QUERIES = 48
_MOST_QUERIES = 1500


class Proposals(NamedTuple):
    """Every cell of the finest level, for the dense loss."""

    logits: Tensor  # (P, h, w)
    boxes: Tensor  # (P, h, w, 4)


class Selection(nn.Module):
    def __init__(self, config: W2NetConfig) -> None:
        super().__init__()
        self.projection = Linear(config.width, config.width)
        self.norm = nn.LayerNorm(config.width, config.norm_eps)
        self.similarity = Similarity(config)
        self.box_head = BoxHead(config)

    def as_grounding_dino(
        self, image: Tensor, words: Tensor, tokens: ImageTokens, text: Text, number: int
    ) -> Tensor:
        """(P, Q, 4) boxes, from all levels, ranked by each token's best word."""
        sizes = [image.new_full((h * w, 2), 0.05 * 2**n) for n, (h, w) in enumerate(tokens.shapes)]
        anchors = torch.cat([tokens.centres[0], torch.cat(sizes)], -1)
        valid = ((anchors > 0.01) & (anchors < 0.99)).all(-1, keepdim=True)
        features = self.norm(self.projection(image * valid))
        best = self.similarity(features, words, text.present).amax(-1)
        chosen = best.topk(min(number, best.shape[1])).indices
        anchors = anchors.where(valid, 1.0)[chosen]
        return self.box_head.move(anchors, _picked(features, chosen), eps=None)

    def with_content(
        self, image: Tensor, words: Tensor, tokens: ImageTokens, text: Text, number: int | None
    ) -> tuple[Tensor, Tensor, Proposals]:
        """Features (P, Q, C) and boxes (P, Q, 4), of the finest level, ranked by the phrase.

        Without `number`, every promising cell gets a query.
        """
        height, width = shape = tokens.shapes[0]
        cells = height * width
        features = self.norm(self.projection(image[:, :cells]).float())
        shares = (text.targets / text.targets.sum(1, keepdim=True))[..., None]
        phrase = (words * shares).sum(1, keepdim=True)
        logits = self.similarity(features, phrase, text.present[:, :1])[..., 0]
        sizes = (_ANCHOR_CELLS / as_numbers((width, height), image)).expand(1, cells, 2)
        boxes = self.box_head.move(torch.cat([tokens.centres[:, :cells], sizes], -1), features)
        if number is None:
            promising = torch.sym_int((logits > _PROMISING_LOGIT).sum(1).max().item())
            torch._check(promising >= 0)  # for export, which cannot see the data
            number = min(promising + _SPARE_QUERIES, _MOST_QUERIES)
        chosen = logits.topk(min(number, cells)).indices
        proposals = Proposals(logits.unflatten(1, shape), boxes.unflatten(1, shape))
        return _picked(features, chosen), _picked(boxes, chosen), proposals


def _picked(values: Tensor, chosen: Tensor) -> Tensor:
    """(P, S, C) and (P, Q) -> (P, Q, C). `take_along_dim` would fix S in an exported graph."""
    return values.gather(1, chosen[..., None].expand(-1, -1, values.shape[-1]))
