"""Reads image files."""

import struct
import threading
import warnings
from contextlib import nullcontext, suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageSequence
from PIL.TiffImagePlugin import TiffImageFile

from nasyolo.utils.errors import InputError
from nasyolo.utils.files import require_file

SUFFIXES = {".jpg", ".jpeg", ".jfif", ".mpo", ".png", ".bmp", ".tif", ".tiff", ".webp", ".avif", ".jp2", ".pgm", ".ppm"}
# Formats that cannot be read. A labelled image in one of them is an error, so that it is not silently lost.
OTHER_SUFFIXES = {".heic", ".heif", ".jxl", ".gif", ".dng", ".cr2", ".nef", ".arw", ".exr", ".pfm", ".dcm", ".npy"}
QUARTER_TURNS = (5, 6, 7, 8)
MAX_PIXELS, MAX_BYTES = 120_000_000, 400 << 20
ONLY_RGB = "nasyolo takes only grey or RGB images. Save the one or three bands that you need in that form."
# TIFF's code for an extra band that is not alpha, and the most pages that are counted.
UNSPECIFIED_SAMPLE, MAX_PAGES = 0, 1000
# Larger images are decoded one at a time, however many threads are at work.
LARGE_PIXELS = 16_000_000

_large_image_lock = threading.Lock()


class Header(NamedTuple):
    height: int  # after EXIF rotation
    width: int
    orientation: object  # the EXIF tag
    is_deep: bool  # grey, with more than 8 bits


def read_header(path: Path) -> Header:
    require_file(path, MAX_BYTES)
    too_large = InputError(f"{path}: an image may have at most {MAX_PIXELS // 10**6} megapixels. Cut it into tiles.")
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            (width, height), orientation, is_deep = image.size, _orientation(image), image.mode[0] in "IF"
            turned = image.format != "TIFF" and orientation in QUARTER_TURNS  # TIFFs arrive upright
            bands = _bands(image) if isinstance(image, TiffImageFile) else 1
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, ValueError, SyntaxError, TypeError) as error:
        raise InputError(f"{path}: this image cannot be read ({error}). Replace or remove it.") from None
    if width * height > MAX_PIXELS:
        raise too_large
    if bands > 1:
        raise InputError(f"{path}: this TIFF has {bands} channels or pages. {ONLY_RGB}")
    return Header(*((width, height) if turned else (height, width)), orientation, is_deep)


def unknown_format(image: Path) -> str:
    return f"{image} has labels, but nasyolo cannot read {image.suffix} files. Convert it to JPEG or PNG."


def _bands(image: TiffImageFile) -> int:
    """Return the number of bands or pages, which is 1 for an ordinary image. Previews do not count."""
    if UNSPECIFIED_SAMPLE in image.tag_v2.get(ExifTags.Base.ExtraSamples, ()):
        return int(image.tag_v2[ExifTags.Base.SamplesPerPixel])
    size = image.size
    return sum(page.size == size for page in islice(ImageSequence.Iterator(image), MAX_PAGES))


def _orientation(image: Image.Image) -> object:
    with suppress(struct.error, SyntaxError):  # a damaged tag, which the decoder skips too
        # The base class reads only the header. PNG's override would decode the image.
        return Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    return None


def read_rgb(path: Path) -> np.ndarray:
    """Decode an image to 8-bit RGB. Read its header first, because that checks the size limits."""
    pixels = _decode(path, cv2.IMREAD_ANYCOLOR)
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB if pixels.ndim == 2 else cv2.COLOR_BGR2RGB)


def read_preview(path: Path) -> np.ndarray:
    """Decode an image to RGB of any size. A JPEG is decoded at a quarter of its size, which is much faster."""
    if path.suffix.lower() not in (".jpg", ".jpeg"):
        return read_rgb(path)
    return cv2.cvtColor(_decode(path, cv2.IMREAD_REDUCED_COLOR_4), cv2.COLOR_BGR2RGB)


def _decode(path: Path, flags: int) -> np.ndarray:
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), flags | cv2.IMREAD_ANYDEPTH)
    if pixels is None:
        raise InputError(f"{path}: this image is damaged. Replace or remove it.")
    return pixels if pixels.dtype == np.uint8 else _stretch(pixels)


def _stretch(pixels: np.ndarray) -> np.ndarray:
    """Convert to 8 bits. Thermal cameras use a narrow band of values, so the image's band is stretched to 0-255."""
    values = pixels.astype(np.float32)
    # Dead pixels, and the values that stand for no data, must not set the band.
    smooth = cv2.medianBlur(values, 3)
    limits = np.iinfo(pixels.dtype) if pixels.dtype.kind in "iu" else np.finfo(np.float32)
    measured = smooth[(smooth > limits.min) & (smooth < limits.max)]
    if not measured.size or measured.min() == measured.max():
        measured = np.nan_to_num(values)
    low, high = float(measured.min()), float(measured.max())
    if pixels.dtype == np.uint16 and high - low > limits.max / 2:  # an ordinary picture
        low, high = 0, float(limits.max)
    return np.nan_to_num((values.clip(low, high) - low) * (255 / (high - low or 1))).round().astype(np.uint8)


def large_image_lock(height: int, width: int) -> threading.Lock | nullcontext[None]:
    """Return a lock to hold while an image of this size is in memory."""
    return _large_image_lock if height * width > LARGE_PIXELS else nullcontext()
