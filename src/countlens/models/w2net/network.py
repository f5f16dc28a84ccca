"""W2-Net's trained part: all that follows the frozen image backbone and text encoder."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from countlens.config import W2NetConfig
from countlens.models.w2net.decoder import Decoder, Memory, Queries
from countlens.models.w2net.enhancer import EnhancerLayer, ImageTokens, Neck
from countlens.models.w2net.heads import Similarity
from countlens.models.w2net.selection import Proposals, Selection
from countlens.models.w2net.text import Text


class Prediction(NamedTuple):
    logits: Tensor  # (P, Q, T)
    boxes: Tensor  # (P, Q, 4): normalised cx, cy, w, h


class PointOutput(NamedTuple):
    layers: list[Prediction]  # the last is the answer
    proposals: Proposals | None


class W2Net(nn.Module):
    def __init__(self, config: W2NetConfig) -> None:
        super().__init__()
        self.config = config
        self.neck = Neck(config)
        self.text_projection = nn.Linear(config.text_channels, config.width)
        self.enhancer = nn.ModuleList(EnhancerLayer(config) for _ in range(config.encoder_layers))
        self.selection = Selection(config)
        self.decoder = Decoder(config)
        self.similarity = Similarity(config)
        if config.learned_queries:
            self.w2c_queries = nn.Parameter(torch.randn(config.learned_queries, config.width))
            if config.where_to_see:
                self.w2s_queries = nn.Parameter(self.w2c_queries.detach().clone())

    def forward(self, tokens: ImageTokens, text: Text, queries: int | None = None) -> PointOutput:
        """One picture, `tokens = self.neck(feature_maps)`, with P captions."""
        image, words = tokens.features, self.text_projection(text.features).float()
        for layer in self.enhancer:
            image, words = layer(image, words, tokens, text)
        w2c, w2s, proposals = self._first_queries(image, words, tokens, text, queries)
        memory = Memory(image, tokens.shapes, words, text.present)
        layers = [
            Prediction(self.similarity(features, words, text.present), boxes)
            for features, boxes in self.decoder(w2c, w2s, memory, text.attribute)
        ]
        return PointOutput(layers, proposals)

    def _first_queries(
        self, image: Tensor, words: Tensor, tokens: ImageTokens, text: Text, number: int | None
    ) -> tuple[Queries, Queries | None, Proposals | None]:
        learned, dual = self.config.learned_queries, self.config.where_to_see
        if not learned:
            features, boxes, proposals = self.selection.with_content(
                image, words, tokens, text, number
            )
            first = Queries(features, boxes.detach())
            return first, first if dual else None, proposals
        with torch.no_grad():
            number = min(number or learned, learned)
            boxes = self.selection.as_grounding_dino(image, words, tokens, text, number)

        def start(embeddings: Tensor) -> Queries:
            return Queries(embeddings[: boxes.shape[1]].expand(len(boxes), -1, -1), boxes)

        return start(self.w2c_queries), start(self.w2s_queries) if dual else None, None


def with_where_to_see(tensors: dict[str, Tensor], network: W2Net) -> dict[str, Tensor]:
    """A one-stream network's tensors, plus a second stream that starts as a copy of the first."""
    grown = dict(tensors)
    for name, fresh in network.state_dict().items():
        if name not in tensors and ("w2s" in name or "_exchange" in name):
            twin = name.replace("w2s_box_head", "box_heads.0").replace("w2s", "w2c")
            grown[name] = fresh if "_exchange" in name else tensors.get(twin, fresh).clone()
    return grown
