"""What each input is, and opening it as that."""

import os
import struct
from collections.abc import Iterable, Sequence
from os.path import isdir
from pathlib import Path

from PIL import Image, TiffImagePlugin

from countlens import media
from countlens.errors import PictureError, UsageError, require_extra
from countlens.pictures import LargeJpeg, Photo, Picture

OUTPUT_MARKER = ".countlens-output"

_VIDEO_SUFFIXES = frozenset(
    {
        *(".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv"),
        *(".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".ogv", ".mxf", ".dav", ".h264", ".h265"),
    }
)
# ModelPixelScale and ModelTransformation: either puts a TIFF on a map.
_GEOTIFF_TAGS = {33550, 34264}


def find_inputs(paths: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """Files as they are, and what lies below folders. A folder without any stands for itself."""
    found: dict[str, Path] = {}
    for path in map(Path, paths):
        files = media.list_files(path, OUTPUT_MARKER) if isdir(path) else []
        for file in [f for f in files if media.is_picture(f) or is_video(f) or isdir(f)] or [path]:
            found.setdefault(identity(file), file)
    return list(found.values())


def find_stream(inputs: Sequence[str | os.PathLike[str]]) -> str | None:
    """The address among the inputs, if there is one."""
    for address in (os.fspath(item) for item in inputs if media.is_address(item)):
        name = media.source_name(address)
        scheme, _, rest = address.strip().partition("://")
        if scheme.lower() not in ("rtsp", "rtsps"):
            raise UsageError(f"{name}: a stream's address starts with rtsp://; download any other")
        if len(inputs) > 1:
            raise UsageError(f"{name}: a stream never ends, so it must be the only input")
        return f"{scheme.lower()}://{rest}"
    return None


def identity(path: Path) -> str:
    """The same for every spelling of a path. A link to a file is an input of its own."""
    return os.path.normcase(Path(os.path.realpath(path.parent), path.name))


def is_video(path: Path) -> bool:
    return path.suffix.lower() in _VIDEO_SUFFIXES and not isdir(path)


def is_mosaic(path: Path) -> bool:
    """From the tags alone: Pillow cannot open most mosaics, and rasterio may not be installed."""
    try:
        with path.open("rb") as file:
            header = file.read(16)
            tags = TiffImagePlugin.ImageFileDirectory_v2(
                header if header[2:3] == b"+" else header[:8]
            )
            file.seek(tags.next)
            tags.load(file)
    except OSError, SyntaxError, ValueError, OverflowError, struct.error:
        return False
    return not _GEOTIFF_TAGS.isdisjoint(tags)


def open_picture(source: media.Source, name: str | None = None) -> Picture:
    """`name` stands for the source in errors."""
    name = name or media.source_name(source) or "the picture"
    if isinstance(source, str | os.PathLike):
        if media.is_address(source) or is_video(Path(source)):
            raise UsageError(f"{name}: not a picture; count videos and streams with count_all")
        if isdir(source):
            raise PictureError(f"{name}: the folder holds no pictures, or cannot be read")
        if is_mosaic(Path(source)):
            require_extra("mosaic", "rasterio")
            from countlens.mosaic import Mosaic

            return Mosaic(Path(source))
    if isinstance(source, str | os.PathLike | bytes) and (jpeg := media.large_jpeg(source, name)):
        return LargeJpeg(jpeg[0], name, jpeg[1])
    return Photo(media.load_picture(source, name))


def as_picture(picture: Picture | Image.Image) -> Picture:
    return Photo(picture) if isinstance(picture, Image.Image) else picture
