"""Files from the Hugging Face hub or from a folder. What is cached makes no network call."""

import logging
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from countlens.config import HubFile
from countlens.errors import ModelError, UnknownModelError
from countlens.files import sha256
from countlens.quiet import SHOW_DOWNLOADS, quiet_loggers

WEIGHTS = "model.safetensors"
CONFIG = "config.json"
MODEL_FILES = (WEIGHTS, CONFIG)
FROZEN_FOLDER = "frozen"
_VOCABULARY_FILES = ("tokenizer.json", "vocab.txt")


def download(name: str, filename: str, revision: str | None = None) -> Path | None:
    """One file of a hub model; None if that model has no such file."""
    import huggingface_hub as client
    from huggingface_hub import errors
    from huggingface_hub.utils import tqdm

    try:
        cached = client.try_to_load_from_cache(name, filename, revision=revision)
        if cached is not None:  # a path, or the cache's note that the file does not exist
            return Path(cached) if isinstance(cached, str) else None
        bar: Any = partial(tqdm, disable=not SHOW_DOWNLOADS.get(), leave=False)
        with quiet_loggers(logging.ERROR, "huggingface_hub"):
            # Fails at once without a network; the download itself would retry for half a minute.
            with suppress(errors.HfHubHTTPError):
                client.get_hf_file_metadata(client.hf_hub_url(name, filename, revision=revision))
            return Path(client.hf_hub_download(name, filename, revision=revision, tqdm_class=bar))
    except errors.RemoteEntryNotFoundError:
        return None
    except errors.RepositoryNotFoundError, errors.HFValidationError:
        raise UnknownModelError(
            f"unknown model '{name}': neither a folder nor a public model on huggingface.co; "
            "run 'countlens models' for the built-in ones"
        ) from None
    except Exception as error:  # the hub client passes on its HTTP library's many errors
        raise ModelError(
            f"cannot download '{name}' from huggingface.co; check the "
            "name and the connection, or copy a folder made elsewhere by 'countlens models fetch'"
        ) from error


def fetch_folder(part: HubFile, filenames: tuple[str, ...], beside: Path | None = None) -> Path:
    """The folder that holds these files of `part`, its weights checked against their hash.

    A self-contained model folder, `beside`, has its own copy.
    """
    copies = [beside / FROZEN_FOLDER / folder_name(part)] if beside else []
    local = next((path for path in [*copies, Path(part.name)] if path.is_dir()), None)
    # The newest first, since that is what mirrors serve and caches hold.
    for revision in dict.fromkeys([None] if local else [None, part.revision]):
        paths = [
            local / filename if local else download(part.name, filename, revision)
            for filename in filenames
        ]
        for filename, path in zip(filenames, paths, strict=True):
            if path is None or not path.is_file():
                raise ModelError(f"{part.name}: {filename} is missing; download or save it again")
            folder = path.parent
        if part.sha256 is None or sha256(folder / WEIGHTS) == part.sha256:
            return folder
    raise ModelError(
        f"{folder / WEIGHTS}: not the weights of '{part.name}' that the model was trained with "
        "(their hash differs); delete the file and download it again"
    )


def find_vocabulary(folder: Path, part: HubFile) -> Path:
    """The tokenizer's file for a text encoder whose weights are in `folder`."""
    for filename in _VOCABULARY_FILES:
        if (folder / filename).is_file():
            return folder / filename
    for filename in () if Path(part.name).is_dir() else _VOCABULARY_FILES:
        if path := download(part.name, filename):
            return path
    raise ModelError(f"{part.name}: has no tokenizer.json or vocab.txt; save its tokenizer there")


def folder_name(part: HubFile) -> str:
    return part.name.replace("\\", "/").rstrip("/").rsplit("/", 1)[-1]
