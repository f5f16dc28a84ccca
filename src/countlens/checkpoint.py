"""Model folders: finding one by name, and reading and writing what it holds."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from countlens import hub
from countlens.config import FORMAT_VERSION, ModelInfo
from countlens.errors import ModelError, UnknownModelError, one_line
from countlens.files import replacing, write_text

if TYPE_CHECKING:
    from torch import Tensor, nn

INFO = "countlens.json"
WEIGHTS = hub.WEIGHTS
ONNX = "model.onnx"
# An exported W2-Net. The graphs are for the picture, for the caption, and for the two together.
IMAGE_GRAPH, TEXT_GRAPH, QUERY_GRAPH = "image.onnx", "text.onnx", "queries.onnx"
TOKENIZER = "tokenizer.json"
HISTORY = "training/history.json"
OWN_FILES = (WEIGHTS, ONNX, IMAGE_GRAPH, TEXT_GRAPH, QUERY_GRAPH, TOKENIZER, INFO)

BUNDLED = {name: Path(__file__).parent / "bundled" / name for name in ("crowd", "compact")}
OPEN_MODEL = "IDEA-Research/grounding-dino-tiny"


def model_name(model: str | os.PathLike[str]) -> str:
    """A path is never a built-in name, even if its folder is called "crowd"."""
    if not isinstance(model, str | os.PathLike):
        raise UnknownModelError(f"a model is a name or a folder, not a {type(model).__name__}")
    name = os.fspath(model)
    return f"./{name}" if name is not model and name in (*BUNDLED, "open") else name


def locate(name: str) -> Path:
    """The folder of a built-in model, a folder on disk or a hub id."""
    if name in BUNDLED:
        return BUNDLED[name]
    if name == "open":
        return _from_hub(OPEN_MODEL)
    folder = _expanded(name)
    if (folder / INFO).is_file() or (folder / hub.CONFIG).is_file():
        return folder
    if folder.exists():
        raise UnknownModelError(f"{name}: not a model folder; give the folder that holds {INFO}")
    if name.count("/") != 1 or name.startswith((".", "/", "~")) or folder.parent.is_dir():
        raise UnknownModelError(
            f"unknown model '{name}': use crowd, compact, open, a model folder or a hub id"
        )
    return _from_hub(name)


def lasting_name(name: str) -> str:
    """A name for a model that still holds in another working directory."""
    if name == "open":
        return OPEN_MODEL
    folder = _expanded(name)
    return str(folder.resolve()) if name not in BUNDLED and folder.is_dir() else name


def _expanded(name: str) -> Path:
    try:
        folder = Path(name).expanduser()
        folder.exists()
    except (OSError, RuntimeError) as error:
        raise UnknownModelError(f"unknown model '{name[:80]}' ({one_line(error)})") from None
    return folder


def _from_hub(name: str) -> Path:
    # transformers' file first: asking a cached Grounding DINO for ours could reach the network.
    if config := hub.download(name, hub.CONFIG):
        hub.download(name, WEIGHTS)
        return config.parent
    if info := hub.download(name, INFO):
        for filename in OWN_FILES:
            hub.download(name, filename)
        return info.parent
    raise ModelError(f"{name}: neither a countlens model nor a Grounding DINO checkpoint")


def read_info(folder: Path) -> ModelInfo:
    path = folder / INFO
    try:
        stored = json.loads(path.read_bytes())
        if stored["format_version"] > FORMAT_VERSION:
            raise ModelError(f"{path}: written by a newer countlens; upgrade to open it")
        return ModelInfo.model_validate(stored)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ModelError(f"{path}: not a valid model description ({one_line(error)})") from None


def method_of(folder: Path) -> str:
    return read_info(folder).architecture.method if (folder / INFO).is_file() else "w2net"


def is_exported(folder: Path) -> bool:
    return (folder / QUERY_GRAPH).is_file()


def write_info(folder: Path, info: ModelInfo) -> None:
    write_text(folder / INFO, info.model_dump_json(indent=1) + "\n")


def read_tensors(path: Path) -> dict[str, Tensor]:
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    try:
        return load_file(path)
    except (OSError, SafetensorError) as error:
        raise ModelError(
            f"{path}: the weights cannot be read ({one_line(error)}); copy the model again"
        ) from None


def load_strictly(network: nn.Module, tensors: Mapping[str, Tensor], origin: object) -> None:
    """Load every tensor, or none: nothing may be missing, left over, misshapen or not finite."""
    expected = network.state_dict()
    shared = expected.keys() & tensors.keys()
    faults = {
        "missing": expected.keys() - shared,
        "unexpected": tensors.keys() - shared,
        "of the wrong shape": {k for k in shared if expected[k].shape != tensors[k].shape},
        "not finite": {k for k in shared if not tensors[k].isfinite().all()},
    }
    refuse_faults(faults, origin)
    network.load_state_dict(tensors)


def refuse_faults(tensor_names: Mapping[str, set[str]], origin: object) -> None:
    found = [
        f"{len(names)} {fault} ({', '.join(sorted(names)[:3])})"
        for fault, names in tensor_names.items()
        if names
    ]
    if found:
        raise ModelError(f"{origin}: the tensors do not fit the model: {'; '.join(found)}")


def write_model(folder: Path, info: ModelInfo, tensors: Mapping[str, Tensor]) -> None:
    from safetensors.torch import save

    with replacing(folder / WEIGHTS) as scratch:
        scratch.write_bytes(save({k: v.detach().cpu().contiguous() for k, v in tensors.items()}))
        (folder / ONNX).unlink(missing_ok=True)  # it was made from the weights that now go
    write_info(folder, info)
