"""`export`: a model as ONNX graphs, in a folder that counts without torch."""

import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import torch

from countlens import checkpoint, tiling
from countlens.config import ModelInfo, Settings
from countlens.errors import UsageError, require_extra
from countlens.export.density import export_density
from countlens.files import replacing, require_empty, require_writable
from countlens.media import is_picture, list_files, load_picture, resized
from countlens.models.loading import load_iiao, load_w2net
from countlens.result import Pixels
from countlens.scenes import draw_crowd

_MOST_PICTURES = 48
_LARGEST_SIDE = 640  # of a square with as many pixels; calibration keeps every layer's values
# Width, height and head size. Odd and even sizes, since backbones pad them differently.
_DRAWN_SCENES = ((331, 250, 12), (256, 448, 24), (389, 301, 8), (420, 224, 48))


def export_model(
    model: str | os.PathLike[str], out: Path, int8: bool = False, pictures: Path | None = None
) -> str:
    """Writes nothing unless the graphs agree with the model on `pictures`. Says how closely."""
    require_extra("train", "onnxscript")
    require_empty(out)
    require_writable(out)
    name = checkpoint.model_name(model)
    folder = checkpoint.locate(name)
    samples = _read_pictures(pictures) if pictures else _draw_pictures()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        if checkpoint.method_of(folder) == "iiao":
            info = checkpoint.read_info(folder)
            network = load_iiao(folder, info)
            agreement = export_density(network, scratch / checkpoint.ONNX, samples, int8)
            shutil.copyfile(folder / checkpoint.WEIGHTS, scratch / checkpoint.WEIGHTS)
        else:
            from countlens.export.points import export_points  # transformers is slow to import

            info, w2net, encoders = load_w2net(name, torch.device("cpu"))
            agreement = export_points(info, w2net, encoders, scratch, samples, int8)
        _publish(scratch, info, out)
    return agreement


def _publish(scratch: Path, info: ModelInfo, out: Path) -> None:
    for file in scratch.iterdir():
        with replacing(out / file.name) as target:
            shutil.move(file, target)
    checkpoint.write_info(out, info)  # last, since it makes the folder a model


def _draw_pictures() -> list[Pixels]:
    return [
        np.array(draw_crowd(8000 // head**2 + 3, (width, height), seed, head).picture)
        for seed, (width, height, head) in enumerate(_DRAWN_SCENES)
    ]


def _read_pictures(folder: Path) -> list[Pixels]:
    paths = list(filter(is_picture, list_files(folder))) if folder.is_dir() else []
    if len(paths) < 2:
        raise UsageError(f"{folder}: give a folder with at least two pictures")
    limit, samples = Settings(resize="limit", side=_LARGEST_SIDE), []
    for picture in map(load_picture, paths[:: -(-len(paths) // _MOST_PICTURES)]):
        size = tiling.working_size(picture.size, tiling.working_scale(picture.size, limit))
        samples.append(resized(picture, size))
    return samples
