"""Files from the Hugging Face hub or from a folder. What is cached makes no network call."""

from pathlib import Path

from countlens.config import HubFile
from countlens.errors import ModelError, UnknownModelError
from countlens.files import sha256

WEIGHTS = "model.safetensors"
CONFIG = "config.json"
MODEL_FILES = (WEIGHTS, CONFIG)
FROZEN_FOLDER = "frozen"
_VOCABULARY_FILES = ("tokenizer.json", "vocab.txt")


def download(name: str, filename: str, revision: str | None = None) -> Path | None:
    """One file of a hub model; None if that model has no such file."""
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(name, filename, revision=revision)
        if cached is not None:  # a path, or the cache's note that the file does not exist
            return Path(cached) if isinstance(cached, str) else None
        return Path(hf_hub_download(name, filename, revision=revision))
    except errors.RemoteEntryNotFoundError:
        return None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise UnknownModelError(
            f"unknown model '{name}': neither a folder nor a public model on huggingface.co; "
            "run 'countlens models' for the built-in ones"
        ) from None
    except Exception as error:  # the hub client passes on its HTTP library's many errors
        raise ModelError(
            f"cannot download '{name}' from huggingface.co ({type(error).__name__}); check the "
            "name and the connection, or copy a folder made elsewhere by 'countlens models fetch'"
        ) from error


def fetch_folder(part: HubFile, filenames: tuple[str, ...], beside: Path | None = None) -> Path:
    """The folder that holds these files of `part`, its weights checked against their hash.

    A self-contained model folder, `beside`, has its own copy.
    """
    copies = [beside / FROZEN_FOLDER / folder_name(part)] if beside else []
    folder = next((path for path in [*copies, Path(part.name)] if path.is_dir()), None)
    if folder is None:
        paths = [download(part.name, filename, part.revision) for filename in filenames]
        folder = next((path.parent for path in paths if path), Path(part.name))
    for filename in filenames:
        if not (folder / filename).is_file():
            raise ModelError(f"{part.name}: {filename} is missing; download or save it again")
    if part.sha256 and sha256(folder / WEIGHTS) != part.sha256:
        raise ModelError(
            f"{folder / WEIGHTS}: not the weights of '{part.name}' that the model was trained "
            "with (their hash differs); delete the file and download it again"
        )
    return folder


def find_vocabulary(folder: Path, part: HubFile) -> Path:
    """The tokenizer's file for a text encoder whose weights are in `folder`."""
    for filename in _VOCABULARY_FILES:
        if (folder / filename).is_file():
            return folder / filename
    for filename in () if Path(part.name).is_dir() else _VOCABULARY_FILES:
        if path := download(part.name, filename, part.revision):
            return path
    raise ModelError(f"{part.name}: has no tokenizer.json or vocab.txt; save its tokenizer there")


def folder_name(part: HubFile) -> str:
    return part.name.replace("\\", "/").rstrip("/").rsplit("/", 1)[-1]
