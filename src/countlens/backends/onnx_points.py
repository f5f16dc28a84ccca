"""An exported W2-Net on ONNX Runtime, without torch."""

import math
from functools import lru_cache
from pathlib import Path

import numpy as np

from countlens import checkpoint
from countlens.backends import QueryScores, capacity
from countlens.backends.onnx_session import open_graph
from countlens.config import ModelInfo, Phrase, W2NetConfig
from countlens.errors import UsageError
from countlens.models.w2net.captions import Caption, Captioner
from countlens.result import Floats, Pixels

_CACHED_CAPTIONS = 1024


class OnnxPoints:
    def __init__(self, folder: Path, info: ModelInfo) -> None:
        assert isinstance(info.architecture, W2NetConfig)
        self._config, self._queries = info.architecture, info.settings.queries
        self._captioner = Captioner(folder / checkpoint.TOKENIZER, self._config.max_tokens)
        self._image = open_graph(folder / checkpoint.IMAGE_GRAPH, "pixels")
        self._text = open_graph(folder / checkpoint.TEXT_GRAPH, "ids")
        self._network = open_graph(folder / checkpoint.QUERY_GRAPH, "words")
        facts = self._image.get_modelmeta().custom_metadata_map
        self.size_multiple = int(facts["size_multiple"])
        self.smallest_side = int(facts["smallest_side"])
        self._words = lru_cache(_CACHED_CAPTIONS)(self._encode_tokens)

    def caption(self, phrase: Phrase) -> Caption:
        return self._captioner(phrase)

    def run(
        self, pixels: Pixels, captions: list[Caption], queries: int | None
    ) -> list[QueryScores]:
        learned = self._config.learned_queries
        if (queries or learned) != (self._queries or learned):
            raise UsageError("an exported model's number of queries is fixed; use its source")
        maps = self._image.run(None, {"pixels": pixels[None]})
        answers = []
        for caption in captions:
            inputs = {
                "words": self._words(caption.ids, caption.blocks),
                "blocks": np.array([caption.blocks]),
                "attribute": caption.attribute_mask[None],
                "targets": caption.targets[None],
                **{f"level_{number}": level for number, level in enumerate(maps)},
            }
            scores, boxes = (values[0] for values in self._network.run(None, inputs))
            most = capacity(self._config, len(scores), math.prod(maps[0].shape[2:]))
            answers.append(QueryScores(scores, boxes, most))
        return answers

    def _encode_tokens(self, ids: tuple[int, ...], blocks: tuple[int, ...]) -> Floats:
        return self._text.run(None, {"ids": np.array([ids]), "blocks": np.array([blocks])})[0]
