"""Where torch runs."""

from contextlib import AbstractContextManager, nullcontext

import torch

from countlens.errors import UsageError, one_line


def resolve_device(name: str) -> torch.device:
    """A device that works; "auto" is a CUDA or Apple GPU if there is one, else the CPU."""
    if name == "auto":
        gpus = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
        return next((resolve_device(gpu) for gpu in gpus if gpus[gpu]), torch.device("cpu"))
    try:
        torch.zeros(1, device=name).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise UsageError(f"device '{name}' cannot be used ({one_line(error)}); try cpu") from None
    return torch.device(name)


def precision(device: torch.device, half: bool) -> AbstractContextManager[object]:
    """Half is float16 on a GPU and bfloat16 on a CPU."""
    return torch.autocast(device.type) if half else nullcontext()


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported()
    capabilities = torch.cpu.get_capabilities() if device.type == "cpu" else {}
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))
