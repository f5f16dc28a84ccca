"""The image side's input projections, and the feature enhancer that mixes image and text."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from countlens.config import W2NetConfig
from countlens.models.w2net.deformable import DeformableAttention, Shapes
from countlens.models.w2net.fusion import Fusion
from countlens.models.w2net.layers import Attention, FeedForward, sine_embedding
from countlens.models.w2net.text import Text, block_positions, same_block

# This many tokens' intermediate values fit a CPU's cache.
_TOKENS_AT_ONCE = 1024


class ImageTokens(NamedTuple):
    """One picture before it meets any text, so all its prompts share this."""

    features: Tensor  # (1, S, C); for a batch of crops, one row for each caption
    positions: Tensor  # (1, S, C)
    centres: Tensor  # (1, S, 2), normalised x, y
    shapes: Shapes


class Neck(nn.Module):
    def __init__(self, config: W2NetConfig) -> None:
        super().__init__()
        self.config = config
        width, given = config.width, config.image_channels
        convolutions = [nn.Conv2d(channels, width, 1) for channels in given]
        # Stacked transformer layers are too wide for a 3 x 3 convolution to be cheap.
        channels = width if config.backbone_layers else given[-1]
        for _ in range(len(given), config.levels):
            convolutions.append(nn.Conv2d(channels, width, 3, stride=2, padding=1))
            channels = width
        self.projections = nn.ModuleList(
            nn.Sequential(convolution, nn.GroupNorm(32, width)) for convolution in convolutions
        )
        self.level_embedding = nn.Parameter(torch.randn(config.levels, width))

    def forward(self, feature_maps: Sequence[Tensor]) -> ImageTokens:
        """`feature_maps`: (B, C, h, w) each, from the frozen backbone."""
        levels = [self.projections[n](maps) for n, maps in enumerate(feature_maps)]
        coarsest = levels[-1] if self.config.backbone_layers else feature_maps[-1]
        for number in range(len(levels), self.config.levels):
            coarsest = self.projections[number](coarsest)
            levels.append(coarsest)
        shapes = [(level.shape[2], level.shape[3]) for level in levels]
        positions, centres = zip(
            *map(self._places, shapes, self.level_embedding, strict=True), strict=True
        )
        features = torch.cat([level.flatten(2).mT for level in levels], 1).float()
        return ImageTokens(features, torch.cat(positions)[None], torch.cat(centres)[None], shapes)

    def _places(self, shape: tuple[int, int], level_embedding: Tensor) -> tuple[Tensor, Tensor]:
        def grid(rows: Tensor, columns: Tensor) -> Tensor:
            return torch.cat(torch.broadcast_tensors(rows[:, None], columns[None]), -1).flatten(
                0, 1
            )

        counts = [torch.arange(1, n + 1, device=level_embedding.device)[:, None] for n in shape]
        half, temperature = self.config.width // 2, self.config.position_temperature
        sines = [sine_embedding(count / (count[-1] + 1e-6), half, temperature) for count in counts]
        centres_yx = grid(*((count - 0.5) / count[-1] for count in counts))
        return grid(*sines) + level_embedding, centres_yx.flip(-1)


class EnhancerLayer(nn.Module):
    def __init__(self, config: W2NetConfig) -> None:
        super().__init__()
        width, eps = config.width, config.norm_eps
        self.fusion = Fusion(config)
        self.text_attention = Attention(width, config.encoder_heads // 2)
        self.text_norm = nn.LayerNorm(width, eps)
        self.text_feed_forward = FeedForward(width, config.encoder_hidden // 2, eps)
        self.image_attention = DeformableAttention(
            width, config.encoder_heads, config.levels, config.encoder_points
        )
        self.image_norm = nn.LayerNorm(width, eps)
        self.image_feed_forward = FeedForward(width, config.encoder_hidden, eps)

    def forward(
        self, image: Tensor, words: Tensor, tokens: ImageTokens, text: Text
    ) -> tuple[Tensor, Tensor]:
        image, words = self.fusion(image, words, text.present)

        placed = words + sine_embedding(block_positions(text.blocks)[..., None], words.shape[-1])
        attended = self.text_attention(placed, placed, words, same_block(text.blocks))
        words = self.text_feed_forward(self.text_norm(words + attended))

        table = self.image_attention.table(image, tokens.shapes)
        # In training every chunk would add a gradient as large as the whole table.
        chunked = image.is_cpu and not (image.requires_grad or torch.compiler.is_exporting())
        chunks = (
            whole.split(_TOKENS_AT_ONCE, 1) if chunked else [whole]
            for whole in (image, tokens.positions, tokens.centres)
        )
        parts = []
        for part, positions, centres in zip(*chunks, strict=True):
            attended = self.image_attention(part + positions, centres, table)
            parts.append(self.image_feed_forward(self.image_norm(part + attended)))
        return torch.cat(parts, 1), words
