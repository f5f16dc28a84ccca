"""From a model folder to torch networks."""

from pathlib import Path
from typing import TYPE_CHECKING

import torch

from countlens import checkpoint, hub
from countlens.config import HubFile, IIAOConfig, ModelInfo, W2NetConfig
from countlens.errors import ModelError, UsageError
from countlens.models.iiao.network import IIAO
from countlens.models.w2net.captions import Captioner
from countlens.models.w2net.network import W2Net

if TYPE_CHECKING:
    from countlens.models.w2net.frozen import Encoders


def load_iiao(folder: Path, info: ModelInfo) -> IIAO:
    assert isinstance(info.architecture, IIAOConfig)
    with torch.random.fork_rng([]):  # building draws random weights, which is not the caller's wish
        network = IIAO(info.architecture, info.normalisation)
    weights = folder / checkpoint.WEIGHTS
    checkpoint.load_strictly(network, checkpoint.read_tensors(weights), weights)
    return network


def load_w2net(name: str, device: torch.device) -> tuple[ModelInfo, W2Net, Encoders]:
    """One of our model folders, or a Grounding DINO checkpoint as it is."""
    from countlens.models.w2net import frozen, grounding_dino  # transformers is slow to import

    folder = checkpoint.locate(name)
    if checkpoint.is_exported(folder):
        raise UsageError(
            f"{name}: an exported model only counts, on a CPU; use its source for this"
        )
    with torch.random.fork_rng([]):
        if (folder / checkpoint.INFO).is_file():
            info = checkpoint.read_info(folder)
            config = info.architecture
            assert isinstance(config, W2NetConfig)
            tensors = checkpoint.read_tensors(folder / checkpoint.WEIGHTS)
            encoders = frozen.load_encoders(config, info.normalisation, device, folder)
        else:
            model = frozen.load_pretrained(folder)
            if model.config.model_type != frozen.GROUNDING_DINO:
                raise ModelError(f"{name}: neither a countlens model nor Grounding DINO")
            origin = HubFile(name=checkpoint.lasting_name(name))
            info = grounding_dino.describe(model, origin)
            config = info.architecture
            assert isinstance(config, W2NetConfig)
            tensors = grounding_dino.trained_tensors(model, origin)
            captioner = Captioner(hub.find_vocabulary(folder, origin), config.max_tokens)
            parts = frozen.backbone_of(model), frozen.text_encoder_of(model)
            encoders = frozen.Encoders(*parts, captioner, config, info.normalisation, device)
        network = W2Net(config)
    checkpoint.load_strictly(network, tensors, folder / checkpoint.WEIGHTS)
    return info, network.to(device), encoders
