"""The dual-query decoder: a what-to-count (w2c) stream and a where-to-see (w2s) stream."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn

from countlens.config import W2NetConfig
from countlens.models.w2net.deformable import DeformableAttention, Shapes
from countlens.models.w2net.heads import BoxHead
from countlens.models.w2net.layers import MLP, Attention, FeedForward, sine_embedding


class Queries(NamedTuple):
    features: Tensor  # (P, Q, C)
    boxes: Tensor  # (P, Q, 4)


class Memory(NamedTuple):
    """The enhanced features that one stream reads."""

    image: Tensor  # (P, S, C)
    shapes: Shapes
    words: Tensor  # (P, T, C)
    present: Tensor  # (P, T)


class Stream(nn.Module):
    """One stream's attention to its own queries, to the text and to the image."""

    def __init__(self, config: W2NetConfig) -> None:
        super().__init__()
        width, heads = config.width, config.decoder_heads
        self.self_attention, self.text_attention = Attention(width, heads), Attention(width, heads)
        self.image_attention = DeformableAttention(
            width, heads, config.levels, config.decoder_points
        )
        self.self_norm, self.text_norm, self.image_norm = (
            nn.LayerNorm(width, config.norm_eps) for _ in range(3)
        )
        # Rivals for one object must find each other. From scratch that takes long to learn, so
        # each head starts with its own preference for near queries.
        self.log_locality = (
            None if config.learned_queries else nn.Parameter(torch.linspace(-1, 2, heads))
        )

    def forward(self, queries: Queries, positions: Tensor, memory: Memory) -> Tensor:
        features, boxes = queries
        placed = features + positions
        attended = self.self_attention(placed, placed, features, self._nearness(boxes.detach()))
        features = self.self_norm(features + attended)
        words, present = memory.words, memory.present[:, None, None]
        attended = self.text_attention(features + positions, words, words, present)
        features = self.text_norm(features + attended)
        table = self.image_attention.table(memory.image, memory.shapes)
        return self.image_norm(features + self.image_attention(features + positions, boxes, table))

    def _nearness(self, boxes: Tensor) -> Tensor | None:
        if self.log_locality is None:
            return None
        apart = (boxes[:, :, None, :2] - boxes[:, None, :, :2]).abs() / boxes[:, :, None, 2:]
        return -self.log_locality.exp()[:, None, None] * apart.sum(-1).clamp_max(8)[:, None]


def _exchange(config: W2NetConfig) -> nn.Sequential:
    """FFN5 or FFN6. It starts at zero, so an untrained second stream changes nothing."""
    mlp = MLP(config.width, 2 * config.width, config.width).starting_at_zero()
    return nn.Sequential(nn.LayerNorm(config.width, config.norm_eps), mlp)


class DecoderLayer(nn.Module):
    def __init__(self, config: W2NetConfig) -> None:
        super().__init__()
        self.w2c = Stream(config)
        self.feed_forward = FeedForward(config.width, config.decoder_hidden, config.norm_eps)
        if config.where_to_see:
            self.w2s = Stream(config)
            self.w2c_exchange, self.w2s_exchange = _exchange(config), _exchange(config)


class Decoder(nn.Module):
    def __init__(self, config: W2NetConfig) -> None:
        super().__init__()
        self.width = width = config.width
        self.layers = nn.ModuleList(DecoderLayer(config) for _ in range(config.decoder_layers))
        self.position_mlp = MLP(2 * width, width, width)
        self.norm = nn.LayerNorm(width, config.norm_eps)
        heads = 1 if config.shared_box_head else config.decoder_layers
        self.box_heads = nn.ModuleList(BoxHead(config) for _ in range(heads))
        if config.where_to_see:
            self.w2s_box_head = BoxHead(config)

    def forward(
        self, w2c: Queries, w2s: Queries | None, memory: Memory, attribute: Tensor
    ) -> Iterator[Queries]:
        """After each layer, the w2c queries as they are read out: normalised, with their boxes."""
        attribute_memory = memory._replace(words=memory.words * attribute[..., None])
        for number, layer in enumerate(self.layers):
            assert isinstance(layer, DecoderLayer)
            features = layer.feed_forward(layer.w2c(w2c, self._positions(w2c), memory))
            if w2s is not None:
                seen = layer.feed_forward(layer.w2s(w2s, self._positions(w2s), attribute_memory))
                features = features + layer.w2c_exchange(features + seen)
                seen = seen + layer.w2s_exchange(seen)
                # Never detached: no loss names these boxes, so nothing else would train the head.
                w2s = Queries(seen, self.w2s_box_head.move(w2s.boxes, seen))
            head = self.box_heads[number % len(self.box_heads)]
            assert isinstance(head, BoxHead)
            normalised = self.norm(features)
            yield Queries(normalised, head.move(w2c.boxes, normalised))
            with torch.no_grad():
                moved = head.move(w2c.boxes, features)
            w2c = Queries(features, moved)

    def _positions(self, queries: Queries) -> Tensor:
        x, y, sizes = queries.boxes.split([1, 1, 2], -1)
        return self.position_mlp(sine_embedding(torch.cat([y, x, sizes], -1), self.width // 2))
