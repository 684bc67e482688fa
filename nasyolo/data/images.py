"""Reading image files."""

from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image

from nasyolo.errors import InputError

QUARTER_TURNS = (5, 6, 7, 8)


def upright_size(path: Path) -> tuple[int, int]:
    """Height and width after EXIF rotation, from the header alone."""
    try:
        with Image.open(path) as image:
            width, height = image.size
            # The base method reads the header only, where PNG's would decode the image. TIFFs arrive upright.
            turned = (
                image.format != "TIFF" and Image.Image.getexif(image).get(ExifTags.Base.Orientation) in QUARTER_TURNS
            )
    except FileNotFoundError:
        raise InputError(f"{path}: this image is listed, but does not exist.") from None
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: this image cannot be read ({error}). Replace or remove it.") from None
    return (width, height) if turned else (height, width)


def read_rgb(path: Path) -> np.ndarray:
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
    if pixels is None:
        raise InputError(f"{path}: this image is damaged. Replace or remove it.")
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
