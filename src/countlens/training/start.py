"""The network that a run starts from, and the task that trains it."""

from typing import Any

import torch

from countlens import checkpoint
from countlens.config import IIAOConfig, ModelInfo, Settings
from countlens.models.iiao.network import IIAO
from countlens.training.density_task import DensityTask, load_backbone
from countlens.training.recipe import Recipe
from countlens.training.sources import Order
from countlens.training.task import Task


def build_task(recipe: Recipe, order: Order, device: torch.device, bfloat16: bool, **custom: Any) -> Task:
    config = IIAOConfig().replace(**recipe.architecture)
    info = ModelInfo(description=recipe.description, architecture=config, settings=Settings().replace(**recipe.settings))
    network = IIAO(config)
    load_backbone(network, recipe.density.backbone_weights)
    return DensityTask(network, info, recipe, order, device)
