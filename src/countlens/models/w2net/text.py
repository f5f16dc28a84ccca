"""A batch of captions as padded tensors."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from countlens.models.w2net.captions import Caption


class Text(NamedTuple):
    """P captions of up to T tokens."""

    features: Tensor  # (P, T, C), from the frozen text encoder
    present: Tensor  # (P, T); false on padding
    blocks: Tensor  # (P, T)
    attribute: Tensor  # (P, T)
    targets: Tensor  # (P, T)


def batch_text(captions: Sequence[Caption], features: Sequence[Tensor]) -> Text:
    def padded(rows: Sequence[object], fill: int = 0) -> Tensor:
        tensors = [torch.as_tensor(row) for row in rows]
        whole = pad_sequence(tensors, batch_first=True, padding_value=fill)
        return whole.to(features[0].device, non_blocking=True)

    blocks = padded([caption.blocks for caption in captions], -1)
    return Text(
        padded(features),
        blocks >= 0,
        blocks,
        padded([caption.attribute_mask for caption in captions]),
        padded([caption.targets for caption in captions]),
    )


def same_block(blocks: Tensor) -> Tensor:
    """(P, T) -> (P, 1, T, T): which tokens may attend to which."""
    return blocks[:, None, :, None] == blocks[:, None, None, :]


def block_positions(blocks: Tensor) -> Tensor:
    """(P, T): each token's position within its block."""
    return same_block(blocks)[:, 0].tril(-1).sum(-1)
