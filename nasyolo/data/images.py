"""Reading image files."""

import struct
import threading
import warnings
from contextlib import nullcontext, suppress
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image

from nasyolo.errors import InputError
from nasyolo.files import require_file

SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp"}
QUARTER_TURNS = (5, 6, 7, 8)
MOST_PIXELS, MOST_BYTES = 120_000_000, 400 << 20
# Larger images are decoded one at a time, however many threads are at work.
LARGE_PIXELS = 16_000_000

_large = threading.Lock()


def upright_size(path: Path) -> tuple[int, int]:
    """Height and width after EXIF rotation, from the header alone."""
    require_file(path, MOST_BYTES)
    too_large = InputError(f"{path}: an image may have at most {MOST_PIXELS // 10**6} megapixels. Cut it into tiles.")
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            width, height = image.size
            turned = image.format != "TIFF" and _orientation(image) in QUARTER_TURNS  # TIFFs arrive upright
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, ValueError, SyntaxError) as error:
        raise InputError(f"{path}: this image cannot be read ({error}). Replace or remove it.") from None
    if width * height > MOST_PIXELS:
        raise too_large
    return (width, height) if turned else (height, width)


def _orientation(image: Image.Image) -> object:
    with suppress(struct.error, SyntaxError):  # a damaged tag, which the decoder passes over too
        # The base method reads the header only, where PNG's would decode the image.
        return Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    return None


def read_rgb(path: Path) -> np.ndarray:
    """Only for an image whose size has been read, and so is within the limits."""
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
    if pixels is None:
        raise InputError(f"{path}: this image is damaged. Replace or remove it.")
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB, pixels)


def room_for(height: int, width: int) -> threading.Lock | nullcontext[None]:
    """To be held while an image of that size is in memory."""
    return _large if height * width > LARGE_PIXELS else nullcontext()
