"""A model as one self-contained folder, for machines without a network."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from countlens import checkpoint, hub
from countlens.config import HubFile, W2NetConfig
from countlens.files import replacing, require_empty


def fetch_model(name: str, out: Path) -> None:
    require_empty(out)
    folder = checkpoint.locate(name)
    if not (folder / checkpoint.INFO).is_file():
        _copy(_frozen_files(HubFile(name=checkpoint.lasting_name(name)), None, True), out)
        return
    if not checkpoint.is_exported(folder):
        copy_frozen_parts(checkpoint.read_info(folder).architecture, folder, out)
    _copy(filter(Path.is_file, (folder / filename for filename in checkpoint.OWN_FILES)), out)


def copy_frozen_parts(config: object, beside: Path, out: Path) -> None:
    if isinstance(config, W2NetConfig):
        for part in {config.image_backbone, config.text_encoder}:
            files = _frozen_files(part, beside, part == config.text_encoder)
            _copy(files, out / hub.FROZEN_FOLDER / hub.folder_name(part))


def _frozen_files(part: HubFile, beside: Path | None, with_vocabulary: bool) -> list[Path]:
    folder = hub.fetch_folder(part, hub.MODEL_FILES, beside)
    vocabulary = [hub.find_vocabulary(folder, part)] if with_vocabulary else []
    return vocabulary + [folder / filename for filename in hub.MODEL_FILES]


def _copy(files: Iterable[Path], folder: Path) -> None:
    for file in files:
        with replacing(folder / file.name) as scratch:
            shutil.copyfile(file, scratch)
