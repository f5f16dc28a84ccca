"""The frozen image backbone and text encoder, which transformers supplies."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub.utils import (
    are_progress_bars_disabled,
    disable_progress_bars,
    enable_progress_bars,
)
from torch import Tensor, nn

from countlens import checkpoint, hub
from countlens.config import Normalisation, W2NetConfig
from countlens.errors import ModelError, one_line
from countlens.models.pixels import Normalise
from countlens.models.w2net.captions import Caption, Captioner
from countlens.models.w2net.layers import Linear
from countlens.models.w2net.text import Text, batch_text, block_positions, same_block
from countlens.quiet import quiet_loggers
from countlens.result import Pixels

GROUNDING_DINO = "grounding-dino"

# The kinds of checkpoint that are understood, and the class that loads each.
_CLASSES = {
    GROUNDING_DINO: "GroundingDinoForObjectDetection",
    "dinov2": "Dinov2Model",
    "bert": "BertModel",
}
# Tensors that never run here, or that are no weights.
_UNUSED = ("swin.layernorm.", "pooler.", "position_ids", "relative_position_index", "cls.")
_SMALLEST_SWIN_SIDE = 128  # four levels of it need more than one cell each
_CACHED_CAPTIONS = 1024


class Encoders:
    """Not a torch module, so that no optimiser or checkpoint can pick up its weights."""

    def __init__(
        self,
        backbone: Any,
        text_encoder: nn.Module,
        captioner: Captioner,
        config: W2NetConfig,
        normalisation: Normalisation,
        device: torch.device,
    ) -> None:
        self.captioner, self.device = captioner, device
        self.backbone = backbone.to(device).eval().requires_grad_(False)
        self.text_encoder = text_encoder.to(device).eval().requires_grad_(False)
        self._layers = config.backbone_layers
        self._normalise = Normalise(normalisation).to(device)
        self.image_modules = [self._normalise, self.backbone]
        self.size_multiple: int = backbone.config.patch_size if self._layers else 1
        self.smallest_side = 4 * self.size_multiple if self._layers else _SMALLEST_SWIN_SIDE
        self._text_features = lru_cache(_CACHED_CAPTIONS)(self._encode_tokens)
        for module in backbone.modules():
            if type(module) is nn.Linear:
                module.__class__ = Linear

    @torch.no_grad()
    def encode_image(self, pixels: Pixels) -> list[Tensor]:
        """(H, W, 3) -> feature maps (1, C, h, w), finest first."""
        return self.feature_maps(torch.from_numpy(pixels)[None].to(self.device))

    def feature_maps(self, pixels: Tensor) -> list[Tensor]:
        """As `encode_image`, for (B, H, W, 3) on the device."""
        image = self._normalise(pixels)
        if not self._layers:
            # Swin would pad to whole patches itself, but in a branch that export cannot follow.
            patch = self.backbone.config.patch_size
            below, right = ((patch - side % patch) % patch for side in image.shape[2:])
            return list(self.backbone(nn.functional.pad(image, (0, right, 0, below))).feature_maps)
        # torch's fused attention gains nothing from bfloat16 on a CPU; plain products do.
        plain = torch.is_autocast_enabled("cpu")
        self.backbone.config._attn_implementation = "eager" if plain else "sdpa"
        hidden, kept = self.backbone.embeddings(image), []
        for number, layer in enumerate(self.backbone.encoder.layer[: max(self._layers)], 1):
            hidden = layer(hidden)
            if number in self._layers:
                kept.append(self.backbone.layernorm(hidden)[:, 1:])
        shape = [side // self.size_multiple for side in pixels.shape[1:3]]
        return [torch.cat(kept, -1).view(len(image), *shape, -1).permute(0, 3, 1, 2)]

    def encode_text(self, captions: list[Caption]) -> Text:
        return batch_text(captions, [self._text_features(c.ids, c.blocks) for c in captions])

    def _encode_tokens(self, ids: tuple[int, ...], blocks: tuple[int, ...]) -> Tensor:
        with (
            torch.inference_mode(False),  # training reuses what validation has cached
            torch.no_grad(),
            torch.autocast(self.device.type, enabled=False),
        ):
            tokens, numbers = torch.tensor([[ids], [blocks]], device=self.device)
            return self.token_features(tokens, numbers)[0]

    def token_features(self, ids: Tensor, blocks: Tensor) -> Tensor:
        """(P, T) each -> (P, T, C)."""
        # Additive, because BERT's eager attention would add a Boolean mask as 1 and 0.
        mask = ~same_block(blocks) * torch.finfo(torch.float32).min
        output = self.text_encoder(
            input_ids=ids,
            attention_mask=mask,
            token_type_ids=torch.zeros_like(ids),
            position_ids=block_positions(blocks),
        )
        return output.last_hidden_state


def load_encoders(
    config: W2NetConfig, normalisation: Normalisation, device: torch.device, beside: Path | None
) -> Encoders:
    folders = {
        part: hub.fetch_folder(part, hub.MODEL_FILES, beside)
        for part in (config.image_backbone, config.text_encoder)
    }
    models = {part: load_pretrained(folder) for part, folder in folders.items()}
    vocabulary = hub.find_vocabulary(folders[config.text_encoder], config.text_encoder)
    return Encoders(
        backbone_of(models[config.image_backbone]),
        text_encoder_of(models[config.text_encoder]),
        Captioner(vocabulary, config.max_tokens),
        config,
        normalisation,
        device,
    )


def backbone_of(model: Any) -> nn.Module:
    whole = model.config.model_type == GROUNDING_DINO
    return model.model.backbone.conv_encoder.model if whole else model


def text_encoder_of(model: Any) -> nn.Module:
    return model.model.text_backbone if model.config.model_type == GROUNDING_DINO else model


def load_pretrained(folder: Path) -> Any:
    """A transformers checkpoint, from safetensors only, with every tensor accounted for."""
    try:
        kind = json.loads((folder / hub.CONFIG).read_bytes()).get("model_type")
        if kind not in _CLASSES:
            raise ModelError(f"{folder}: a '{kind}' checkpoint, which countlens cannot use")
        with _silence():
            model, report = getattr(transformers, _CLASSES[kind]).from_pretrained(
                folder,
                dtype=torch.float32,
                use_safetensors=True,
                local_files_only=True,
                output_loading_info=True,
            )
    except ModelError:
        raise
    except Exception as error:  # transformers, safetensors and the config checks each have theirs
        raise ModelError(f"{folder}: cannot be loaded ({one_line(error)})") from error
    faults = {
        fault: {key for key in report[f"{fault}_keys"] if not any(u in key for u in _UNUSED)}
        for fault in ("missing", "unexpected")
    }
    checkpoint.refuse_faults(faults, folder)
    return model


@contextmanager
def _silence() -> Iterator[None]:
    switches = transformers.utils.logging
    # transformers' switch sets the hub client's too.
    had_bars, hub_had_none = switches.is_progress_bar_enabled(), are_progress_bars_disabled()
    switches.disable_progress_bar()
    try:
        with quiet_loggers(logging.CRITICAL, "transformers"):
            yield
    finally:
        if had_bars:
            switches.enable_progress_bar()
        (disable_progress_bars if hub_had_none else enable_progress_bars)()
