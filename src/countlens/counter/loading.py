"""Loading a counter, and choosing one for a prompt."""

import os
import threading
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.util import find_spec
from typing import Unpack

from countlens import checkpoint, phrases, vocabulary
from countlens.config import ModelInfo
from countlens.counter.base import Counter, Options, Prompt, as_list, prompt_text
from countlens.counter.density import DensityCounter
from countlens.counter.points import PointCounter
from countlens.errors import UsageError
from countlens.media import Source
from countlens.result import Count

HALF = "+half"  # after a device's name
_MODELS_KEPT = 4
_loading = threading.Lock()


def load(model: str | os.PathLike[str] = "crowd", device: str = "auto") -> Counter:
    """Load crowd, compact, open, a model folder or a hub id, to count with it many times."""
    name = checkpoint.model_name(model)
    folder = checkpoint.locate(name)
    density = checkpoint.method_of(folder) == "iiao"
    # torch is imported only below these two, so that whoever has an ONNX file never pays for it.
    if density and device in ("auto", "cpu") and (folder / checkpoint.ONNX).is_file():
        from countlens.backends.onnx_density import OnnxDensity

        info = checkpoint.read_info(folder)
        return DensityCounter(name, info, OnnxDensity(folder / checkpoint.ONNX))
    if checkpoint.is_exported(folder) and device in ("auto", "cpu"):
        from countlens.backends.onnx_points import OnnxPoints

        info = checkpoint.read_info(folder)
        return PointCounter(name, info, OnnxPoints(folder, info))

    if not (find_spec("torch") and find_spec("transformers")):
        raise UsageError(f"'{name}' needs torch and transformers here; install them, or export it")
    from countlens.backends.devices import has_fast_bfloat16, resolve_device
    from countlens.models.loading import load_iiao, load_w2net

    where, half = resolve_device(device.removesuffix(HALF)), device.endswith(HALF)
    if half and where.type == "cpu" and not has_fast_bfloat16(where):
        raise UsageError(f"this CPU has no half precision, and would crawl; leave out '{HALF}'")
    if density:
        from countlens.backends.torch_density import TorchDensity

        info = checkpoint.read_info(folder)
        return DensityCounter(name, info, TorchDensity(load_iiao(folder, info), where, half))

    from countlens.backends.torch_points import TorchPoints

    info, network, encoders = load_w2net(name, where)
    return PointCounter(name, info, TorchPoints(network, encoders, half=half))


def choose_model(prompt: Prompt, exclude: Sequence[str] = ()) -> str:
    """The built-in model for one prompt, whatever other prompts there are."""
    text = prompt_text(prompt)
    if text is None or (phrases.means_crowd(text) and not exclude):
        return "crowd"
    known = (vocabulary.known_phrase(compact_info(), phrase) for phrase in (text, *exclude))
    return "compact" if all(phrase and phrase.varied for phrase in known) else "open"


@cache
def compact_info() -> ModelInfo:
    return checkpoint.read_info(checkpoint.BUNDLED["compact"])


def count(
    image: Source,
    prompt: Prompt = None,
    *,
    model: str | os.PathLike[str] | None = None,
    device: str = "auto",
    exclude: str | Sequence[str] | None = None,
    **options: Unpack[Options],
) -> Count:
    """Count people, or what `prompt` describes. Models stay loaded between calls."""
    name = choose_model(prompt, as_list(exclude)) if model is None else checkpoint.model_name(model)
    # A folder may be trained again while this process runs.
    files = sorted(checkpoint.locate(name).resolve().iterdir())
    version = tuple((file, file.stat().st_mtime_ns) for file in files if file.is_file())
    with _loading:
        counter = _kept(name, device, version)
    return counter.count(image, prompt, exclude=exclude, **options)


@lru_cache(_MODELS_KEPT)
def _kept(name: str, device: str, version: object) -> Counter:
    return load(name, device)
