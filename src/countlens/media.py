"""Pictures in: whatever a user has becomes an upright 8-bit RGB image, here and nowhere else."""

import io
import os
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pi_heif import register_heif_opener
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from countlens.errors import PictureError, one_line
from countlens.result import Pixels

register_heif_opener()
_filtering = threading.Lock()

Source = str | os.PathLike[str] | bytes | Image.Image | NDArray[Any]
Size = tuple[int, int]
Box = tuple[float, float, float, float]

# Only plain raster formats: Pillow hands some others, such as EPS, to an interpreter.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "HEIF", "BMP", "GIF")
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".tif", ".tiff", ".heic", ".heif", ".bmp", ".gif"}
)
_LARGE_JPEG_PIXELS = 4e6
_SECRETS = (
    r"(?s)^[^/]*/+(.*@)",  # a password may hold any character, so all up to the last @
    r"(?i)(?:pass\w*|pw|pwd|token|key|secret|auth\w*|sig\w*)=([^&]*)",
)


def source_name(source: Source) -> str | None:
    """An address loses its user and password, and any secret among its parameters."""
    if not isinstance(source, str | os.PathLike):
        return None
    if not is_address(source):
        return os.fspath(source)
    address = os.fspath(source)
    secret = [found.span(1) for pattern in _SECRETS for found in re.finditer(pattern, address)]
    kept = (c for n, c in enumerate(address) if not any(a <= n < b for a, b in secret))
    return "".join(kept)


def is_address(source: str | os.PathLike[str]) -> bool:
    """Also one with a slip in its slashes, which must not be quoted in full as a missing file."""
    return bool(
        re.match(r"(?i)\s*([a-z][a-z0-9+]+://|(rtsp|rtmp|http)s?(:/|//))", os.fspath(source))
    )


def load_picture(source: Source, name: str | None = None) -> Image.Image:
    """Decode a path, bytes, a PIL image or an (H, W, 3) RGB array, as a viewer would show it."""
    with _decoding(name or source_name(source) or "the picture"):
        if isinstance(source, np.ndarray):
            return _to_rgb(_from_array(source))
        if isinstance(source, Image.Image):
            return _to_rgb(ImageOps.exif_transpose(source))
        with _open(source) as image:
            ImageOps.exif_transpose(image, in_place=True)
            return _to_rgb(image)


def picture_size(path: Path) -> Size:
    """Width and height after EXIF rotation, from the header alone."""
    with _decoding(str(path)), _open(path) as image:
        return _upright_size(image)


def _upright_size(image: Image.Image) -> Size:
    # The base method, because a PNG's own decodes all pixels in search of a late EXIF block.
    orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
    # Pillow reports a TIFF's size as rotated already.
    turned = orientation in (5, 6, 7, 8) and image.format != "TIFF"
    return (image.height, image.width) if turned else image.size


def large_jpeg(source: str | os.PathLike[str] | bytes, name: str) -> tuple[bytes, Size] | None:
    """The content and upright size of a JPEG that may be worth decoding at reduced size."""
    with _decoding(name), _open(source) as image:
        if image.format not in ("JPEG", "MPO") or image.width * image.height < _LARGE_JPEG_PIXELS:
            return None
        content = source if isinstance(source, bytes) else Path(source).read_bytes()
        return content, _upright_size(image)


def load_reduced(jpeg: bytes, name: str, factor: int) -> Image.Image:
    """As `load_picture`, but shrunk by the decoder: `factor` is 1, 2, 4 or 8."""
    with _decoding(name), _open(jpeg) as image:
        image.draft(None, (max(1, image.width // factor), max(1, image.height // factor)))
        ImageOps.exif_transpose(image, in_place=True)
        return _to_rgb(image)


def thumbnail(path: Path, side: int) -> Pixels:
    """A (side, side) grey version, decoded at reduced size where the format allows."""
    with _decoding(str(path)), _open(path) as image:
        image.draft("RGB", (4 * side, 4 * side))
        small = load_picture(image).resize((side, side), Image.Resampling.BOX)
        return np.asarray(small.convert("L"))


def resized(picture: Image.Image, size_wh: Size, box: Box | None = None) -> Pixels:
    """(H, W, 3) pixels of the picture, or of a box in it, at a new size."""
    return np.array(picture.resize(size_wh, Image.Resampling.BILINEAR, box, reducing_gap=3.0))


def list_files(folder: Path, skip_marker: str | None = None) -> list[Path]:
    """The files below a folder in natural order, without hidden ones.

    Subfolders that hold a file named `skip_marker` are left out. One that cannot be read is
    listed itself, so that it is not passed over in silence.
    """
    found: list[Path] = []
    visited: set[Path] = set()
    walk = os.walk(folder, onerror=lambda e: found.append(Path(e.filename)), followlinks=True)
    for parent, subfolders, names in walk:
        real = Path(parent).resolve()
        if real in visited or (visited and skip_marker in names):
            subfolders.clear()
            continue
        visited.add(real)
        subfolders[:] = sorted(
            name for name in subfolders if not name.startswith((".", "__MACOSX"))
        )
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(found, key=_natural_order)


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def _natural_order(path: Path) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), str(path).lower()), str(path)


@contextmanager
def _decoding(name: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise PictureError(f"{name}: no such file; check the path") from None
    except UnidentifiedImageError:
        raise PictureError(
            f"{name}: not a picture, or its header is damaged; "
            "give a JPEG, PNG, WebP, TIFF, HEIC, BMP or GIF file"
        ) from None
    except Image.DecompressionBombError:
        limit = 2 * (Image.MAX_IMAGE_PIXELS or 0) // 10**6
        raise PictureError(f"{name}: more than {limit} megapixels; cut it into parts") from None
    except (IsADirectoryError, PermissionError) as error:
        raise PictureError(f"{name}: cannot be opened ({one_line(error)})") from None
    except EOFError:
        raise PictureError(f"{name}: the file is empty; copy or save it again") from None
    except (OSError, SyntaxError, ValueError, RuntimeError) as error:
        raise PictureError(
            f"{name}: damaged or cut short ({one_line(error)}); copy or save it again"
        ) from None


def _open(source: str | os.PathLike[str] | bytes) -> Image.Image:
    if not isinstance(source, str | os.PathLike | bytes):
        raise PictureError(
            f"a {type(source).__name__} is not a picture; "
            "give a path, bytes, a PIL image or an RGB array"
        )
    if not (source if isinstance(source, bytes) else Path(source).stat().st_size):
        raise EOFError
    # Warning filters belong to the whole process, so only one thread may change them at a time.
    with (
        _filtering,
        warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
    ):
        file = io.BytesIO(source) if isinstance(source, bytes) else Path(source)
        return Image.open(file, formats=_FORMATS)


def _from_array(array: NDArray[Any]) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))) or not array.size:
        raise PictureError(f"an array of shape {array.shape} is not a picture; give (H, W, 3) RGB")
    return Image.fromarray(to_bytes(array))


def to_bytes(values: NDArray[Any], white: int | None = None) -> Pixels:
    """Scale to 8 bits. `white` is the value that becomes 255."""
    if values.dtype == np.uint8:
        return values
    gain = 255 / (white or white_level(values))
    return np.rint((values.astype(np.float32) * gain).clip(0, 255)).astype(np.uint8)


def white_level(values: NDArray[Any]) -> int:
    """The top of the smallest usual range that holds the values: 1, or 8 to 16 bits."""
    # Resampled floats overshoot their range a little.
    slack = 0.25 if values.dtype.kind == "f" else 0
    ranges = [1] * (values.dtype.kind in "fb") + [2**bits - 1 for bits in (8, 10, 12, 14, 16)]
    lowest, top = values.min(), values.max()
    full = next((n for n in ranges if top <= (1 + slack) * n), None)
    if full is None or lowest < -slack * full:
        raise PictureError("pixel values must lie between 0 and 1, 255 or 65,535")
    if full > 255 and not (values % 257).any():  # 8 bits stored as 16, however dark
        return 65535
    return full


def _to_rgb(image: Image.Image) -> Image.Image:
    if not image.width or not image.height:
        raise PictureError("the picture has no pixels")
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(to_bytes(np.asarray(image)))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image.convert("RGB")
