"""Uploads as files, so that they are opened exactly as the command line opens them."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

from fastapi import UploadFile

from countlens.errors import PictureError

_LONGEST_NAME = 255


def upload_name(upload: UploadFile) -> str:
    """Only ever shown, never opened."""
    return PureWindowsPath(upload.filename or "").name[-_LONGEST_NAME:] or "upload"


@contextmanager
def as_file(upload: UploadFile) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder, "upload")
        with path.open("wb") as file:
            shutil.copyfileobj(upload.file, file)
        try:
            yield path
        except PictureError as error:
            raise PictureError(str(error).replace(f"{path}: ", "")) from None
