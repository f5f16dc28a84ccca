"""Two-way attention between image and text, exact, with the work moved to the few text tokens.

The plain form projects every image token three times to a wider space and once back. Matrix
products associate, so each of those projections can be applied on the text side instead.
"""

import math

import torch
from torch import Tensor, nn

from countlens.config import W2NetConfig


class Fusion(nn.Module):
    def __init__(self, config: W2NetConfig) -> None:
        super().__init__()
        width, inner = config.width, config.encoder_hidden // 2
        self.heads = config.encoder_heads // 2
        self.image_norm, self.text_norm = (nn.LayerNorm(width, config.norm_eps) for _ in range(2))
        self.image_query, self.text_key = nn.Linear(width, inner), nn.Linear(width, inner)
        self.image_value, self.text_value = nn.Linear(width, inner), nn.Linear(width, inner)
        self.image_out, self.text_out = nn.Linear(inner, width), nn.Linear(inner, width)
        self.image_gain, self.text_gain = (nn.Parameter(torch.ones(width)) for _ in range(2))

    def forward(self, image: Tensor, text: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        """`image` (P or 1, S, C), `text` (P, T, C), `present` (P, T)."""
        image, text = self.image_norm(image).expand(len(text), -1, -1), self.text_norm(text)
        by_head = (self.heads, -1)
        keys = self.text_key(text).unflatten(-1, by_head)  # (P, T, heads, D)
        keys = keys / math.sqrt(keys.shape[-1])
        folded_keys = torch.einsum(
            "pthd,hdc->phtc", keys, self.image_query.weight.unflatten(0, by_head)
        )
        key_bias = torch.einsum("pthd,hd->pht", keys, self.image_query.bias.view(by_head))
        scores = folded_keys.flatten(1, 2) @ image.mT  # (P, heads * T, S)

        # The key bias is the same for all image tokens, so this softmax does not need it.
        pooled = (scores.softmax(-1) @ image).unflatten(1, by_head)  # (P, heads, T, C)
        seen = torch.einsum("phtc,hdc->pthd", pooled, self.image_value.weight.unflatten(0, by_head))
        text_change = self.text_out(seen.flatten(2) + self.image_value.bias)

        key_bias = key_bias.masked_fill(~present[:, None], -math.inf)
        shares = (scores.unflatten(1, by_head) + key_bias[..., None]).softmax(2)
        values = self.text_value(text).unflatten(-1, by_head)
        folded_values = torch.einsum(
            "pthd,chd->phtc", values, self.image_out.weight.unflatten(1, by_head)
        )
        # Each head's shares sum to 1, so the output bias can ride on the values.
        folded_values = self.image_gain * (folded_values + self.image_out.bias / self.heads)
        image_change = shares.flatten(1, 2).mT @ folded_values.flatten(1, 2)
        return image + image_change, text + self.text_gain * text_change
